/* Every name that the extension takes from Python, asyncio's private ones included. */
#pragma once

#include "cpython/names_accelerate.h"
#include "cpython/names_profiler.h"

/* X(field, module, attribute): looked up once, at import. */
#define IMPORTED_NAMES(X)                                                                          \
    X(BufferedProtocol, "asyncio", "BufferedProtocol")                                             \
    X(CancelledError, "asyncio", "CancelledError")                                                 \
    X(DatagramTransport, "asyncio", "DatagramTransport")                                           \
    X(FlowControlMixin, "asyncio.transports", "_FlowControlMixin")                                 \
    X(GatheringFuture, "asyncio.tasks", "_GatheringFuture")                                        \
    X(InvalidStateError, "asyncio", "InvalidStateError")                                           \
    X(ReadTransport, "asyncio", "ReadTransport")                                                   \
    X(SelectorEventLoop, "asyncio", "SelectorEventLoop")                                           \
    X(SendfileMode, "asyncio.constants", "_SendfileMode")                                          \
    X(StockFuture, "_asyncio", "Future")                                                           \
    X(StockHandle, "asyncio", "Handle")                                                            \
    X(StockTask, "_asyncio", "Task")                                                               \
    X(StockTimerHandle, "asyncio", "TimerHandle")                                                  \
    X(StreamReader, "asyncio", "StreamReader")                                                     \
    X(StreamReaderProtocol, "asyncio", "StreamReaderProtocol")                                     \
    X(TransportBase, "aioev._transport", "TransportBase")                                          \
    X(TransportSocket, "asyncio.trsock", "TransportSocket")                                        \
    X(asyncio_c, "_asyncio", NULL)                                                                 \
    X(current_task, "asyncio", "current_task")                                                     \
    X(deque, "_collections", "deque")                                                              \
    X(extract_stack, "asyncio.format_helpers", "extract_stack")                                    \
    X(family_ipv4, "socket", "AF_INET")                                                            \
    X(family_ipv6, "socket", "AF_INET6")                                                           \
    X(flow_defaults, "asyncio.sslproto", "add_flowcontrol_defaults")                               \
    X(gaierror, "_socket", "gaierror")                                                             \
    X(get_running_loop, "_asyncio", "_get_running_loop")                                           \
    X(logger, "asyncio.log", "logger")                                                             \
    X(no_protocol, "aioev._transport", "NO_PROTOCOL")                                              \
    X(os, "os", NULL)                                                                              \
    X(raw_socket, "_socket", "socket")                                                             \
    X(set_result_unless_cancelled, "asyncio.futures", "_set_result_unless_cancelled")              \
    X(socket, "aioev._originals", "PlainSocket")                                                   \
    X(type_datagram, "socket", "SOCK_DGRAM")                                                       \
    X(type_packets, "socket", "SOCK_SEQPACKET")                                                    \
    X(type_raw, "socket", "SOCK_RAW")                                                              \
    X(type_stream, "socket", "SOCK_STREAM")                                                        \
    PROFILER_IMPORTS(X)                                                                            \
    NAMES_SINCE_3_12(X) TASK_REGISTRY_NAMES(X)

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
    /* loops and handles */                                                                        \
    X(_cancelled) X(_check_callback) X(_check_running) X(_check_thread) X(_ensure_fd_no_transport) \
    X(_has_foreign_timers) X(_note_replaced_turn) X(_note_run_end) X(_note_run_start) X(_put_off)  \
    X(_report_callback_error) X(_report_slow_callback) X(_run) X(_run_once)                        \
    X(_timer_handle_cancelled) X(_transports) X(call_at) X(call_exception_handler) X(call_later)   \
    X(call_soon) X(call_soon_threadsafe) X(callback) X(context) X(create_future) X(create_task)    \
    X(delay) X(fd) X(get_debug) X(run_forever) X(time) X(when)                                     \
    X(add_reader) X(add_writer) X(remove_reader) X(remove_writer) X(_write_to_self)                \
    /* futures and tasks */                                                                        \
    X(_asyncio_future_blocking) X(_callbacks) X(_loop) X(add_done_callback) X(cancel) X(done)      \
    X(eager_start) X(exception) X(get_loop) X(loop) X(msg) X(name) X(result) X(set_exception)      \
    X(set_result) X(throw)                                                                         \
    /* transports and protocols */                                                                 \
    X(_attach) X(_closed) X(_detach) X(_io_refs) X(addr) X(buffer_updated) X(close)                \
    X(connection_lost) X(connection_made) X(data) X(data_received) X(datagram_received) X(detach)  \
    X(eof_received) X(error_received) X(fileno) X(get_buffer) X(get_extra_info) X(high)            \
    X(is_closing) X(list_of_data) X(low) X(pause_writing) X(peername) X(protocol) X(_sockets)      \
    X(recv) X(recv_into) X(resume_writing) X(send) X(socket) X(sockname)                           \
    /* streams */                                                                                  \
    X(_buffer) X(_eof) X(_limit) X(_stream_reader_wr) X(_waiter)                                   \
    /* TLS */                                                                                      \
    X(_check_socket) X(_msg_callback) X(_on_timeout) X(begin_handshake) X(begin_shutdown)          \
    X(do_handshake) X(end_handshake) X(getblocking) X(keylog_filename) X(linger) X(pending)        \
    X(read) X(stop_timer) X(unwrap) X(write) X(is_peer_deaf)                                       \
    ACCELERATE_NAMES(X) PROFILER_NAMES(X)
// clang-format on
