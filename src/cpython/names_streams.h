#pragma once
// clang-format off
#define STREAM_IMPORTS(X) \
    X(BufferedProtocol, "asyncio", "BufferedProtocol")                                             \
    X(DatagramTransport, "asyncio", "DatagramTransport")                                           \
    X(FlowControlMixin, "asyncio.transports", "_FlowControlMixin")                                 \
    X(ReadTransport, "asyncio", "ReadTransport")                                                   \
    X(SendfileMode, "asyncio.constants", "_SendfileMode")                                          \
    X(StreamReader, "asyncio", "StreamReader")                                                     \
    X(StreamReaderProtocol, "asyncio", "StreamReaderProtocol")                                     \
    X(TransportSocket, "asyncio.trsock", "TransportSocket")                                        \
    X(logger, "asyncio.log", "logger")                                                             \
    X(os, "os", NULL)                                                                              \
    X(raw_socket, "_socket", "socket")                                                             \
    X(socket, "aioev._originals", "PlainSocket")

#define STREAM_NAMES(X) \
    /* transports and protocols */                                                                 \
    X(_closed) X(_io_refs) X(_attach) X(_detach) X(addr) X(buffer_updated) X(close) X(connection_lost) X(get_extra_info)  \
    X(connection_made) X(data_received) X(datagram_received) X(eof_received)               \
    X(error_received) X(get_buffer) X(high) X(is_closing) X(list_of_data) X(low) X(pause_writing)      \
    X(peername) X(pipe) X(protocol) X(recv) X(recv_into) X(resume_writing) X(send) X(sendto)       \
    X(detach) X(sendmsg) X(socket) X(sockname)                                                                           \
    /* streams */                                                                                  \
    X(_buffer) X(_eof) X(_limit) X(_stream_reader_wr) X(_waiter)
// clang-format on
