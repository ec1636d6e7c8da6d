/* The Python side that all transports share: their common methods, attributes and lifetime. */
#pragma once

#include "io/transport.h"

/* pause_reading(), resume_reading() and is_reading(). */
extern PyMethodDef transport_reading_methods[];

typedef struct {
    const char *name;
    int size;
    PyObject *bases, *interface; /* asyncio's classes; the second may be NULL */
    PyMethodDef *methods[4];     /* tables besides the common one; later ones win */
    const char *sendfile_mode;   /* for a kind that sendfile() and start_tls() accept */
    /* For a kind with references of its own. They end with the defaults below. */
    traverseproc traverse;
    inquiry clear;
} TransportKind;

PyTypeObject *transport_create_type(const TransportKind *kind);
int transport_traverse(PyObject *self, visitproc visit, void *arg);
int transport_clear(PyObject *self);

/* `transport.get_extra_info(name)`: 1 and a new reference, 0 if there is none, or -1. */
int transport_find_extra(Transport *self, PyObject *name, PyObject **value);
