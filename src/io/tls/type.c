/* The TLS transport as a Python object. */
#include "io/tls/tls.h"

#include "io/flow.h"
#include "io/stream.h"
#include "io/tls/layer.h"
#include "io/transport_type.h"
#include "io/write_methods.h"
#include "support/calls.h"

enum { WRITE_HIGH_WATER = 512 * 1024, READ_HIGH_WATER = 256 * 1024 };

PyTypeObject *TlsType;

static void
tls_discard_buffer(Transport *transport)
{
    write_queue_clear(&((Tls *)transport)->backlog);
}

static int
tls_find_extra(Transport *transport, PyObject *name, PyObject **value)
{
    int found = transport_find_extra(transport, name, value);
    if (found == 0) {
        CALL_BELOW((Tls *)transport, found, below->ops->find_extra(below, name, value));
    }
    return found;
}

static const TransportOps tls_ops = {
    .high_water = WRITE_HIGH_WATER,
    .write = tls_write,
    .buffer_size = tls_buffer_size,
    .discard_buffer = tls_discard_buffer,
    .update_reading = tls_update_reading,
    .close = tls_close,
    .abort = tls_abort,
    .find_extra = tls_find_extra,
    .receive = tls_receive,
    .note_eof = tls_note_eof,
    .note_lost = tls_note_lost,
};

static PyObject *
Loop_open_tls(PyObject *loop, PyObject *args)
{
    PyObject *below, *protocol, *waiter, *timing, *extra, *ssl_object, *inner, *incoming, *outgoing;
    int announces;
    if (!PyArg_ParseTuple(args, "OOOpOO!OOOO", &below, &protocol, &waiter, &announces, &timing,
                          &PyDict_Type, &extra, &ssl_object, &inner, &incoming, &outgoing)) {
        return NULL;
    }
    if (!Py_IS_TYPE(below, StreamType) && !Py_IS_TYPE(below, TlsType)) {
        return PyErr_Format(PyExc_TypeError, "transport %R is not supported by start_tls()", below);
    }
    Transport *lower = (Transport *)below;
    /* It shares that context, or the layers would take turns in two. */
    PyObject *variables = Py_XNewRef(lower->context);
    Tls *self = (Tls *)transport_new(TlsType, &tls_ops, lower->loop, protocol, variables);
    Py_XDECREF(variables);
    if (self == NULL) {
        return NULL;
    }
    self->waiter = Py_XNewRef(null_if_none(waiter));
    self->announces = announces;
    self->base.may_hold_writes = true;
    self->timing = Py_NewRef(timing);
    self->read_high_water = READ_HIGH_WATER;
    self->read_low_water = READ_HIGH_WATER / 4;
    self->base.extra = Py_NewRef(extra);
    tls_session_init(&self->session, ssl_object, null_if_none(inner), incoming, outgoing);
    int status;
    WITH_OBJECT_LOCKED(below, status = tls_start(self, lower));
    if (status < 0) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

PyMethodDef tls_loop_methods[] = {
    {"_open_tls", Loop_open_tls, METH_VARARGS, NULL},
    {0},
};

static PyObject *
Tls_is_closing(Tls *self, PyObject *unused)
{
    PyObject *below = Py_XNewRef(transport_is_closing(&self->base) ? NULL : self->below);
    PyObject *closing = below == NULL ? Py_NewRef(Py_True) : call_method(STR(is_closing), below);
    Py_XDECREF(below);
    return closing;
}
LOCKED_METHOD(Tls_is_closing)

/* Unlike a plain transport's, these two take no notice of closing. */
static PyObject *
Tls_pause_reading(Tls *self, PyObject *unused)
{
    self->base.reading_paused = true;
    return Py_NewRef(Py_None);
}
LOCKED_METHOD(Tls_pause_reading)

static PyObject *
Tls_resume_reading(Tls *self, PyObject *unused)
{
    bool has_work = self->base.reading_paused && self->phase != TLS_FINISHED;
    self->base.reading_paused = false;
    return none_or_error(has_work ? tls_schedule_progress(self) : 0);
}
LOCKED_METHOD(Tls_resume_reading)

/* Input that a paused protocol has still not asked for is given to it, rather than lost. */
static PyObject *
Tls_stop_waiting(Tls *self, PyObject *unused)
{
    self->peer_eof = true;
    self->base.reading_paused &= self->phase != TLS_LAST_READ;
    return none_or_error(tls_make_progress(self));
}
LOCKED_METHOD(Tls_stop_waiting)

static PyObject *
Tls_get_unsent_size(Tls *self, PyObject *unused)
{
    return PyLong_FromSize_t(tls_unsent_size(self));
}
LOCKED_METHOD(Tls_get_unsent_size)

static PyObject *
Tls_set_read_limits(Tls *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    if (flow_parse_limits("set_read_buffer_limits", args, nargs, kwnames, READ_HIGH_WATER,
                          &self->read_high_water, &self->read_low_water) < 0) {
        return NULL;
    }
    return none_or_error(tls_limit_input(self));
}
LOCKED_KEYWORD_METHOD(Tls_set_read_limits)

static PyObject *
Tls_get_read_limits(Tls *self, PyObject *unused)
{
    return Py_BuildValue("nn", self->read_low_water, self->read_high_water);
}
LOCKED_METHOD(Tls_get_read_limits)

static PyObject *
Tls_get_read_size(Tls *self, PyObject *unused)
{
    return PyLong_FromSize_t(tls_buffers_input_size(&self->session.buffers));
}
LOCKED_METHOD(Tls_get_read_size)

/* aioev/_loop/tls.py adds a few. write_eof() is the base class's, which raises as asyncio's does.
 */
static PyMethodDef tls_methods[] = {
    {"is_closing", Tls_is_closing_locked, METH_NOARGS, "is_closing($self, /)\n--\n\n"},
    {"pause_reading", Tls_pause_reading_locked, METH_NOARGS, "pause_reading($self, /)\n--\n\n"},
    {"resume_reading", Tls_resume_reading_locked, METH_NOARGS, "resume_reading($self, /)\n--\n\n"},
    {"set_read_buffer_limits", AS_METHOD(Tls_set_read_limits_locked), METH_FASTCALL | METH_KEYWORDS,
     "set_read_buffer_limits($self, /, high=None, low=None)\n--\n\n"},
    {"get_read_buffer_limits", Tls_get_read_limits_locked, METH_NOARGS,
     "get_read_buffer_limits($self, /)\n--\n\n"},
    {"get_read_buffer_size", Tls_get_read_size_locked, METH_NOARGS,
     "get_read_buffer_size($self, /)\n--\n\n"},
    {"_stop_waiting", Tls_stop_waiting_locked, METH_NOARGS, NULL},
    {"_get_unsent_size", Tls_get_unsent_size_locked, METH_NOARGS, NULL},
    {0},
};

static int
Tls_traverse(PyObject *object, visitproc visit, void *arg)
{
    Tls *self = (Tls *)object;
    Py_VISIT(self->below);
    Py_VISIT(self->waiter);
    Py_VISIT(self->timing);
    int status = tls_session_traverse(&self->session, visit, arg);
    return status != 0 ? status : transport_traverse(object, visit, arg);
}

static int
Tls_clear(PyObject *object)
{
    Tls *self = (Tls *)object;
    self->phase = TLS_FINISHED;
    Py_CLEAR(self->below);
    Py_CLEAR(self->waiter);
    Py_CLEAR(self->timing);
    tls_session_clear(&self->session);
    return transport_clear(object);
}

int
tls_init_type(void)
{
    TlsType = transport_create_type(&(TransportKind){
        .name = "aioev._core.SslTransport",
        .size = sizeof(Tls),
        .bases = state.FlowControlMixin,
        .methods = {flow_methods, write_methods, tls_methods},
        .sendfile_mode = "FALLBACK", /* or the file would go out unencrypted */
        .traverse = Tls_traverse,
        .clear = Tls_clear,
    });
    return TlsType == NULL ? -1 : tls_session_init_module();
}
