/* The interned names that only accelerate() uses. */
#pragma once

// clang-format off
#define ACCELERATE_NAMES(X)                                                                        \
    X(_aborting) X(_base_error) X(_cancel_message) X(_cancel_on_enter) X(_cancel_requested)        \
    X(_cancelling) X(_children) X(_entered) X(_errors) X(_exiting) X(_finished) X(_get_loop)       \
    X(_getters) X(_is_shutdown) X(_locked) X(_log_destroy_pending) X(_make_cancelled_error)        \
    X(_maxsize) X(_on_completed_fut) X(_on_task_done) X(_parent_cancel_requested) X(_parent_task)  \
    X(_putters) X(_queue) X(_state) X(_task) X(_tasks) X(_timeout_handler) X(_unfinished_tasks)    \
    X(_value) X(_waiters) X(_wake_up_first) X(_wake_up_next) X(_wakeup_next) X(_when) X(cancelled) \
    X(cancelling) X(clear) X(empty) X(full) X(remove) X(return_exceptions)
// clang-format on
