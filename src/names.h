/* Every name that the extension takes from Python, asyncio's private ones included. */
#pragma once

/* X(field, module, attribute): looked up once, at import. */
#define IMPORTED_NAMES(X)                                                                          \
    X(BaseEventLoop, "asyncio", "BaseEventLoop")                                                   \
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
    X(TransportSocket, "asyncio.trsock", "TransportSocket")                                        \
    X(asyncio_c, "_asyncio", NULL)                                                                 \
    X(constants, "asyncio.constants", NULL)                                                        \
    X(extract_stack, "asyncio.format_helpers", "extract_stack")                                    \
    X(family_ipv4, "socket", "AF_INET")                                                            \
    X(family_ipv6, "socket", "AF_INET6")                                                           \
    X(gaierror, "_socket", "gaierror")                                                             \
    X(futures_namespace, "asyncio.futures", "__dict__")                                            \
    X(tasks_namespace, "asyncio.tasks", "__dict__")                                                \
    X(logger, "asyncio.log", "logger")                                                             \
    X(raw_socket, "_socket", "socket")                                                             \
    X(set_result_unless_cancelled, "asyncio.futures", "_set_result_unless_cancelled")              \
    X(socket, "aioev._plain_socket", "PlainSocket")                                                \
    X(time_namespace, "time", "__dict__")                                                          \
    X(type_datagram, "socket", "SOCK_DGRAM")                                                       \
    X(type_packets, "socket", "SOCK_SEQPACKET")                                                    \
    X(type_raw, "socket", "SOCK_RAW")                                                              \
    X(type_stream, "socket", "SOCK_STREAM")                                                        \
    NAMES_SINCE_3_12(X)                                                                            \
    TASK_REGISTRY_NAMES(X)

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
    X(get_running_loop, "_asyncio", "_get_running_loop")                                           \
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
    X(_check_callback) X(_check_running) X(_check_thread) X(_ensure_fd_no_transport) X(_report_callback_error)       \
    X(_report_slow_callback) X(_run) X(_run_once) X(_task_factory) X(_cancelled) X(_transports) X(call_at)          \
    X(call_exception_handler) X(call_later) X(call_soon) X(call_soon_threadsafe) X(callback)       \
    X(context) X(create_future) X(create_task) X(delay) X(fd) X(get_debug) X(monotonic)            \
    X(run_forever) X(time) X(when)                                                      \
    /* futures and tasks */                                                                        \
    X(Future) X(Task) X(_asyncio_future_blocking) X(_callbacks) X(_loop) X(add_done_callback) X(cancel)              \
    X(done) X(eager_start) X(exception) X(get_loop) X(loop) X(msg) X(name) X(result) X(set_exception)           \
    X(set_result) X(throw)                                                                         \
    /* transports and protocols */                                                                 \
    X(_closed) X(_io_refs) X(_attach) X(_detach) X(addr) X(buffer_updated) X(close) X(connection_lost) X(get_extra_info)  \
    X(connect) X(getblocking) X(connection_made) X(data) X(data_received) X(datagram_received) X(eof_received)               \
    X(error_received) X(fileno) X(get_buffer) X(high) X(is_closing) X(list_of_data) X(low) X(pause_writing)      \
    X(peername) X(pipe) X(protocol) X(recv) X(recv_into) X(resume_writing) X(send) X(sendto)       \
    X(socket) X(sockname) X(_check_socket)                                                                          \
    /* TLS */                                                                                      \
    X(_on_timeout) X(_sslobj) X(cipher) X(compression) X(do_handshake) X(getpeercert) X(peercert) X(pending)      \
    X(read) X(ssl_object) X(sslcontext) X(unwrap) X(write)                                         \
    /* streams */                                                                                  \
    X(_buffer) X(_eof) X(_limit) X(_stream_reader_wr) X(_waiter) X(feed_data)
// clang-format on
