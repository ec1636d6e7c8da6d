/* Every name that the extension takes from Python, asyncio's private ones included. */
#pragma once

#include "cpython/names_accelerate.h"
#include "cpython/names_profiler.h"
#include "cpython/names_streams.h"
#include "cpython/names_tls.h"

/* X(field, module, attribute): looked up once, at import. */
#define IMPORTED_NAMES(X)                                                                          \
    X(CancelledError, "asyncio", "CancelledError")                                                 \
    X(GatheringFuture, "asyncio.tasks", "_GatheringFuture")                                        \
    X(InvalidStateError, "asyncio", "InvalidStateError")                                           \
    X(SelectorEventLoop, "asyncio", "SelectorEventLoop")                                           \
    X(StockFuture, "_asyncio", "Future")                                                           \
    X(StockHandle, "asyncio", "Handle")                                                            \
    X(StockTask, "_asyncio", "Task")                                                               \
    X(StockTimerHandle, "asyncio", "TimerHandle")                                                  \
    X(asyncio_c, "_asyncio", NULL)                                                                 \
    X(current_task, "asyncio", "current_task")                                                     \
    X(deque, "_collections", "deque")                                                              \
    X(get_running_loop, "_asyncio", "_get_running_loop")                                           \
    X(extract_stack, "asyncio.format_helpers", "extract_stack")                                    \
    X(tasks_namespace, "asyncio.tasks", "__dict__")                                                \
    X(set_result_unless_cancelled, "asyncio.futures", "_set_result_unless_cancelled")              \
    PROFILER_IMPORTS(X)                                                                            \
    STREAM_IMPORTS(X) TLS_IMPORTS(X) NAMES_SINCE_3_12(X) TASK_REGISTRY_NAMES(X)

#if PYTHON_3_12
#define NAMES_SINCE_3_12(X) X(eager_task_factory, "asyncio", "eager_task_factory")
#else
#define NAMES_SINCE_3_12(X)
#endif

#if PYTHON_3_14
#define TASK_REGISTRY_NAMES(X)                                                                     \
    X(StockThreadSafeHandle, "asyncio.events", "_ThreadSafeHandle")                                \
    X(add_awaited_by, "_asyncio", "future_add_to_awaited_by")                                      \
    X(discard_awaited_by, "_asyncio", "future_discard_from_awaited_by")                            \
    X(enter_task, "_asyncio", "_enter_task")                                                       \
    X(leave_task, "_asyncio", "_leave_task")                                                       \
    X(set_running_loop, "_asyncio", "_set_running_loop")                                           \
    X(swap_current_task, "_asyncio", "_swap_current_task")                                         \
    X(unregister_task, "_asyncio", "_unregister_task")
#elif PYTHON_3_12
#define TASK_REGISTRY_NAMES(X)                                                                     \
    X(current_tasks, "_asyncio", "_current_tasks")                                                 \
    X(enter_task, "_asyncio", "_enter_task")                                                       \
    X(leave_task, "_asyncio", "_leave_task")                                                       \
    X(scheduled_tasks, "_asyncio", "_scheduled_tasks")                                             \
    X(eager_tasks, "_asyncio", "_eager_tasks")                                                     \
    X(swap_current_task, "_asyncio", "_swap_current_task")
#else
#define TASK_REGISTRY_NAMES(X)                                                                     \
    X(current_tasks, "_asyncio", "_current_tasks")                                                 \
    X(enter_task, "_asyncio", "_enter_task")                                                       \
    X(leave_task, "_asyncio", "_leave_task")                                                       \
    X(scheduled_tasks, "_asyncio", "_all_tasks")
#endif

/* X(name): interned, for attributes, methods, keywords and keys. */
// clang-format off
#define INTERNED_NAMES(X)                                                                          \
    ACCELERATE_NAMES(X)                                                                            \
    /* loops and handles */                                                                        \
    X(_check_callback) X(_check_running) X(_check_thread) X(_ensure_fd_no_transport) X(_report_callback_error)       \
    X(_report_slow_callback) X(_run) X(_run_once) X(_task_factory) X(_cancelled) X(_transports) X(call_at)          \
    X(call_exception_handler) X(call_later) X(call_soon) X(call_soon_threadsafe) X(callback)       \
    X(context) X(create_future) X(create_task) X(delay) X(fd) X(get_debug) X(monotonic)            \
    X(_note_run_start) X(_note_run_end) X(run_forever) X(time) X(when)                                                      \
    X(_has_foreign_timers) X(_note_replaced_turn) X(_put_off) X(_timer_handle_cancelled)           \
    X(add_reader) X(add_writer) X(remove_reader) X(remove_writer)                                  \
    /* futures and tasks */                                                                        \
    X(Future) X(Task) X(_asyncio_future_blocking) X(_callbacks) X(_loop) X(add_done_callback) X(cancel)              \
    X(done) X(eager_start) X(exception) X(get_loop) X(loop) X(msg) X(name) X(result) X(set_exception)           \
    X(set_result) X(throw)                                                                         \
    PROFILER_NAMES(X)                                                                              \
    X(data) X(fileno) STREAM_NAMES(X) TLS_NAMES(X)
// clang-format on
