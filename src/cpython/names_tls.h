#pragma once
// clang-format off
#define TLS_IMPORTS(X) \
    X(family_ipv4, "socket", "AF_INET")                                                            \
    X(family_ipv6, "socket", "AF_INET6")                                                           \
    X(gaierror, "_socket", "gaierror")                                                             \
    X(type_datagram, "socket", "SOCK_DGRAM")                                                       \
    X(type_packets, "socket", "SOCK_SEQPACKET")                                                    \
    X(type_raw, "socket", "SOCK_RAW")                                                              \
    X(type_stream, "socket", "SOCK_STREAM")

#define TLS_NAMES(X) \
    /* TLS */                                                                                      \
    X(_on_timeout) X(_sslobj) X(cipher) X(compression) X(do_handshake) X(getpeercert) X(peercert) X(pending)      \
    X(read) X(ssl_object) X(sslcontext) X(unwrap) X(write)                                         \
    X(_msg_callback) X(keylog_filename) X(getblocking) X(_check_socket)
// clang-format on
