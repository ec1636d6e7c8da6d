/* Socket addresses to and from the objects of Python's socket module: IPv4, IPv6 and Unix. */
#pragma once

#include "cpython/state.h"

#include <netinet/in.h>
#include <sys/un.h>

typedef struct {
    union {
        struct sockaddr any;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
        struct sockaddr_un local;
    };
    socklen_t length;
} Address;

/* Prepare an address for the kernel to fill, and return the place for its length. */
static inline socklen_t *
address_room(Address *address)
{
    address->length = sizeof address->local;
    return &address->length;
}

static inline bool
address_family_is_known(long family)
{
    return family == AF_INET || family == AF_INET6 || family == AF_UNIX;
}

PyObject *address_to_object(const Address *address);

/* What `get_name`, getsockname or getpeername, says of `fd`; None if it fails. */
#define address_of(fd, get_name, address)                                                          \
    (get_name(fd, &(address)->any, address_room(address)) < 0 ? Py_NewRef(Py_None)                 \
                                                              : address_to_object(address))

/* Read a numeric (host, port). False, with no exception, leaves anything else to Python. */
bool address_parse(int family, PyObject *object, Address *address);
