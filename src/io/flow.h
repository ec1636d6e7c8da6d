/* Back-pressure on writing: the water marks, pause_writing() and resume_writing(). */
#pragma once

#include "io/transport.h"

extern PyMethodDef flow_methods[];

/* The buffer has grown, or shrunk. These tell the protocol if that crossed a water mark. */
int flow_note_growth(Transport *transport);
int flow_note_progress(Transport *transport);

/* Read the (high=None, low=None) of a set_..._buffer_limits() call. */
int flow_parse_limits(const char *method, PyObject *const *args, Py_ssize_t nargs,
                      PyObject *kwnames, Py_ssize_t default_high, Py_ssize_t *high,
                      Py_ssize_t *low);
