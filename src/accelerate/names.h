/* Every name that the helpers take from asyncio, its private ones included. */
#pragma once

#include "cpython/state.h"

/* X(field, path): looked up by the first accelerate(). */
#define HELPER_OBJECTS(X)                                                                          \
    X(Event, "asyncio.locks:Event")                                                                \
    X(Lock, "asyncio.locks:Lock")                                                                  \
    X(Queue, "asyncio.queues:Queue")                                                               \
    X(Semaphore, "asyncio.locks:Semaphore")                                                        \
    X(StreamReader, "asyncio.streams:StreamReader")                                                \
    X(StreamWriter, "asyncio.streams:StreamWriter")                                                \
    X(TaskGroup, "asyncio.taskgroups:TaskGroup")                                                   \
    X(Timeout, "asyncio.timeouts:Timeout")                                                         \
    X(current_task, "asyncio.tasks:current_task")                                                  \
    X(deque, "_collections:deque")                                                                 \
    X(deque_append, "_collections:deque.append")                                                   \
    X(deque_popleft, "_collections:deque.popleft")                                                 \
    X(get_running_loop, "_asyncio:_get_running_loop")                                              \
    X(timeout_created, "asyncio.timeouts:_State.CREATED")                                          \
    X(timeout_entered, "asyncio.timeouts:_State.ENTERED")                                          \
    X(timeout_exited, "asyncio.timeouts:_State.EXITED")                                            \
    X(timeouts_namespace, "asyncio.timeouts:__dict__")

/* X(name): interned. Those that the core uses too are in ../names.h. */
// clang-format off
#define HELPER_STRINGS(X)                                                                          \
    /* coroutines, futures and tasks */                                                            \
    X(_cancel_message) X(_log_destroy_pending) X(_make_cancelled_error) X(cancelled) X(cancelling) \
    X(__asyncio_running_event_loop__) /* on 3.11 */                                                \
    /* gather */                                                                                   \
    X(_GatheringFuture) X(_cancel_requested) X(_children) X(return_exceptions)                     \
    /* TaskGroup */                                                                                \
    X(_aborting) X(_base_error) X(_cancel_on_enter) X(_entered) X(_errors) X(_exiting)             \
    X(_on_completed_fut) X(_on_task_done) X(_parent_cancel_requested) X(_parent_task) X(_tasks)    \
    /* Timeout */                                                                                  \
    X(Timeout) X(_cancelling) X(_state) X(_task) X(_timeout_handler) X(_when)                      \
    /* Queue */                                                                                    \
    X(_finished) X(_getters) X(_is_shutdown) X(_maxsize) X(_putters) X(_queue)                     \
    X(_unfinished_tasks) X(_wakeup_next) X(clear) X(empty) X(full)                                 \
    /* locks */                                                                                    \
    X(_get_loop) X(_locked) X(_value) X(_waiters) X(_wake_up_first) X(_wake_up_next) X(remove)     \
    /* streams */                                                                                  \
    X(_connection_lost) X(_exception) X(_maybe_resume_transport) X(_paused) X(_protocol)           \
    X(_reader) X(_transport)
// clang-format on

typedef struct {
#define X(field, path) PyObject *field;
    HELPER_OBJECTS(X)
#undef X
    struct {
#define X(name) PyObject *name;
        HELPER_STRINGS(X) // NOLINT(bugprone-reserved-identifier): the names are asyncio's
#undef X
    } str;
} Borrowed;

extern Borrowed borrowed;

#define NAME(name) (borrowed.str.name)

int borrowed_init(void);
