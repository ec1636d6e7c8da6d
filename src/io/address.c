#include "io/address.h"

#include "support/platform.h"

#include <arpa/inet.h>

/* inet_ntop() goes through sprintf(), which costs more than the rest of an address. */
static PyObject *
format_ipv4(const struct in_addr *host)
{
    char text[INET_ADDRSTRLEN];
    char *end = text;
    const unsigned char *bytes = (const unsigned char *)host;
    for (int i = 0; i < 4; i++) {
        for (int unit = bytes[i] >= 100 ? 100 : bytes[i] >= 10 ? 10 : 1; unit > 0; unit /= 10) {
            *end++ = (char)('0' + (bytes[i] / unit % 10));
        }
        *end++ = '.';
    }
    return PyUnicode_DecodeASCII(text, end - text - 1, NULL);
}

static PyObject *
ipv4_to_object(const struct sockaddr_in *address)
{
    PyObject *host = format_ipv4(&address->sin_addr);
    PyObject *port = host == NULL ? NULL : PyLong_FromLong(ntohs(address->sin_port));
    PyObject *pair = port == NULL ? NULL : PyTuple_Pack(2, host, port);
    Py_XDECREF(host);
    Py_XDECREF(port);
    if (pair != NULL) {
        PyObject_GC_UnTrack(pair); /* It can be in no cycle, as the collector would find out. */
    }
    return pair;
}

static PyObject *
ipv6_to_object(const struct sockaddr_in6 *address)
{
    char host[INET6_ADDRSTRLEN];
    inet_ntop(AF_INET6, &address->sin6_addr, host, sizeof host);
    return Py_BuildValue("siII", host, ntohs(address->sin6_port), ntohl(address->sin6_flowinfo),
                         address->sin6_scope_id);
}

static PyObject *
unix_to_object(const Address *address)
{
    const char *path = address->local.sun_path;
    size_t size =
        Py_MIN(address->length, sizeof address->local) - offsetof(struct sockaddr_un, sun_path);
    if (platform_is_abstract_path(path, size)) {
        return PyBytes_FromStringAndSize(path, (Py_ssize_t)size);
    }
    return PyUnicode_DecodeFSDefaultAndSize(path, (Py_ssize_t)strnlen(path, size));
}

PyObject *
address_to_object(const Address *address)
{
    switch (address->length < offsetof(struct sockaddr, sa_data) ? AF_UNSPEC
                                                                 : address->any.sa_family) {
    case AF_INET:
        return ipv4_to_object(&address->ipv4);
    case AF_INET6:
        return ipv6_to_object(&address->ipv6);
    case AF_UNIX:
        return unix_to_object(address);
    default:
        return Py_NewRef(Py_None);
    }
}

static bool
read_field(PyObject *tuple, Py_ssize_t index, long most, long *value)
{
    *value = 0;
    if (index >= PyTuple_GET_SIZE(tuple)) {
        return true;
    }
    PyObject *item = PyTuple_GET_ITEM(tuple, index);
    int overflow;
    *value = PyLong_CheckExact(item) ? PyLong_AsLongAndOverflow(item, &overflow) : -1;
    return *value >= 0 && *value <= most;
}

bool
address_parse(int family, PyObject *object, Address *address)
{
    if (family == AF_UNIX || !PyTuple_CheckExact(object) || PyTuple_GET_SIZE(object) < 2 ||
        PyTuple_GET_SIZE(object) > (family == AF_INET ? 2 : 4)) {
        return false;
    }
    PyObject *name = PyTuple_GET_ITEM(object, 0);
    long port, flow, scope;
    if (!PyUnicode_CheckExact(name) || !PyUnicode_IS_ASCII(name) ||
        !read_field(object, 1, 0xffff, &port) || !read_field(object, 2, 0xfffff, &flow) ||
        !read_field(object, 3, INT32_MAX, &scope)) {
        return false;
    }
    const char *host = PyUnicode_DATA(name);
    if (strlen(host) != (size_t)PyUnicode_GET_LENGTH(name)) {
        return false;
    }
    if (family == AF_INET) {
        address->ipv4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        address->length = platform_finish_address(&address->any, sizeof address->ipv4);
        return inet_pton(AF_INET, host, &address->ipv4.sin_addr) == 1;
    }
    address->ipv6 = (struct sockaddr_in6){.sin6_family = AF_INET6,
                                          .sin6_port = htons(port),
                                          .sin6_flowinfo = htonl(flow),
                                          .sin6_scope_id = scope};
    address->length = platform_finish_address(&address->any, sizeof address->ipv6);
    return inet_pton(AF_INET6, host, &address->ipv6.sin6_addr) == 1;
}
