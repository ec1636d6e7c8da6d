#include "io/transport_type.h"

#include "cpython/subclass.h"
#include "io/batch.h"
#include "loop/scratch.h"
#include "support/calls.h"

static PyObject *
Transport_get_protocol(Transport *self, PyObject *unused)
{
    return Py_NewRef(self->protocol);
}
LOCKED_METHOD(Transport_get_protocol)

static PyObject *
Transport_set_protocol(Transport *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    static const Signature signature = {"set_protocol", {&STR(protocol)}, 1, 1, 1};
    PyObject *protocol;
    if (parse_arguments(&signature, args, nargs, kwnames, &protocol) < 0) {
        return NULL;
    }
    return none_or_error(transport_set_protocol(self, protocol));
}
LOCKED_KEYWORD_METHOD(Transport_set_protocol)

static PyObject *
Transport_is_closing(PyObject *self, PyObject *unused)
{
    return PyBool_FromLong(transport_is_closing((Transport *)self));
}

static PyObject *
Transport_close(Transport *self, PyObject *unused)
{
    return none_or_error(batch_send_held(self) < 0 ? -1 : self->ops->close(self));
}
LOCKED_METHOD(Transport_close)

/* abort(), and the _force_close(exception) that asyncio's own TLS calls. */
static PyObject *
Transport_abort(Transport *self, PyObject *exception)
{
    return none_or_error(transport_send_held_and_abort(self, null_if_none(exception)));
}
LOCKED_METHOD(Transport_abort)

static int
add_socket_to_extra(Transport *self, PyObject **value)
{
    PyObject *socket = transport_socket(self);
    *value = socket == NULL ? NULL : call_function(state.TransportSocket, socket);
    Py_XDECREF(socket);
    PyObject *extra = *value == NULL ? NULL : PyDict_New();
    if (extra != NULL && self->extra == NULL) {
        self->extra = Py_NewRef(extra);
    }
    Py_XDECREF(extra);
    if (extra == NULL || PyDict_SetItem(self->extra, STR(socket), *value) < 0) {
        Py_CLEAR(*value);
        return -1;
    }
    return 1;
}

int
transport_find_extra(Transport *self, PyObject *name, PyObject **value)
{
    *value = self->extra == NULL ? NULL : Py_XNewRef(PyDict_GetItemWithError(self->extra, name));
    if (*value != NULL || PyErr_Occurred()) {
        return *value != NULL ? 1 : -1;
    }
    if (self->sockname == NULL || !PyUnicode_Check(name)) {
        return PyObject_Hash(name) == -1 ? -1 : 0;
    }
    if (PyUnicode_Compare(name, STR(peername)) == 0) {
        *value = Py_XNewRef(self->peername);
    } else if (PyUnicode_Compare(name, STR(sockname)) == 0) {
        *value = Py_NewRef(self->sockname);
    } else if (PyUnicode_Compare(name, STR(socket)) == 0) {
        return add_socket_to_extra(self, value);
    }
    return *value != NULL;
}

/* asyncio's plain transports inherit this method, so programs patch it on a base class. A wrapper
 * ends in the original, which reads `_extra`. */
static PyObject *
call_patched_extra_info(Transport *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    PyObject *base =
        call_function((PyObject *)&PySuper_Type, (PyObject *)Py_TYPE(self), (PyObject *)self);
    PyObject *method = base == NULL ? NULL : PyObject_GetAttr(base, STR(get_extra_info));
    PyObject *result = method ? PyObject_Vectorcall(method, args, (size_t)nargs, kwnames) : NULL;
    Py_XDECREF(method);
    Py_XDECREF(base);
    return result;
}

static PyObject *
Transport_get_extra_info(Transport *self, PyObject *const *args, Py_ssize_t nargs,
                         PyObject *kwnames)
{
    if (patched(FAST_EXTRA_INFO) && self->fd >= 0) {
        return call_patched_extra_info(self, args, nargs, kwnames);
    }
    static const Signature signature = {"get_extra_info", {&STR(name), &STR(default_)}, 2, 1, 2};
    PyObject *values[2], *value;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0) {
        return NULL;
    }
    return self->ops->find_extra(self, values[0], &value) == 0 ? new_ref_or_none(values[1]) : value;
}
LOCKED_KEYWORD_METHOD(Transport_get_extra_info)

static PyMethodDef common_methods[] = {
    {"get_protocol", Transport_get_protocol_locked, METH_NOARGS, "get_protocol($self, /)\n--\n\n"},
    {"set_protocol", AS_METHOD(Transport_set_protocol_locked), METH_FASTCALL | METH_KEYWORDS,
     "set_protocol($self, /, protocol)\n--\n\n"},
    {"get_extra_info", AS_METHOD(Transport_get_extra_info_locked), METH_FASTCALL | METH_KEYWORDS,
     "get_extra_info($self, /, name, default=None)\n--\n\n"},
    {"is_closing", Transport_is_closing, METH_NOARGS, "is_closing($self, /)\n--\n\n"},
    {"close", Transport_close_locked, METH_NOARGS, "close($self, /)\n--\n\n"},
    {"abort", Transport_abort_locked, METH_NOARGS, "abort($self, /)\n--\n\n"},
    {"_force_close", Transport_abort_locked, METH_O, NULL},
    {0},
};

static PyObject *
Transport_is_reading(Transport *self, PyObject *unused)
{
    return PyBool_FromLong(!transport_is_closing(self) && !self->reading_paused);
}
LOCKED_METHOD(Transport_is_reading)

static PyObject *
Transport_pause_reading(Transport *self, PyObject *unused)
{
    return none_or_error(transport_pause_reading(self, true));
}
LOCKED_METHOD(Transport_pause_reading)

static PyObject *
Transport_resume_reading(Transport *self, PyObject *unused)
{
    return none_or_error(transport_pause_reading(self, false));
}
LOCKED_METHOD(Transport_resume_reading)

PyMethodDef transport_reading_methods[] = {
    {"is_reading", Transport_is_reading_locked, METH_NOARGS, "is_reading($self, /)\n--\n\n"},
    {"pause_reading", Transport_pause_reading_locked, METH_NOARGS,
     "pause_reading($self, /)\n--\n\n"},
    {"resume_reading", Transport_resume_reading_locked, METH_NOARGS,
     "resume_reading($self, /)\n--\n\n"},
    {0},
};

static PyObject *
describe(Transport *self)
{
    const char *name = class_name(Py_TYPE(self));
    const char *status = transport_is_released(self)  ? " closed"
                         : transport_is_closing(self) ? " closing"
                                                      : "";
    if (self->fd < 0) {
        return PyUnicode_FromFormat("<%s%s>", name, status);
    }
    if (transport_is_released(self) || !self->loop->open) {
        bool is_open_pipe = !transport_has_socket(self) && !transport_is_released(self);
        return PyUnicode_FromFormat("<%s%s fd=%d%s>", name, status, self->fd,
                                    is_open_pipe ? " open" : "");
    }
    size_t buffered = self->ops->buffer_size(self);
    return PyUnicode_FromFormat("<%s%s fd=%d read=%s write=<%s, bufsize=%zu>>", name, status,
                                self->fd,
                                self->first_read_turn != NOT_WATCHING ? "polling" : "idle",
                                buffered > 0 ? "polling" : "idle", buffered);
}

static PyObject *
Transport_repr(PyObject *self)
{
    PyObject *text;
    WITH_OBJECT_LOCKED(self, text = describe((Transport *)self));
    return text;
}

/* Private attributes of asyncio's transports that asyncio itself, and some libraries, read. */

static PyObject *
read_sock(Transport *self)
{
    return (transport_is_released(self) || self->sockname == NULL) ? Py_NewRef(Py_None)
                                                                   : transport_socket(self);
}

static PyObject *
get_sock(PyObject *self, void *unused)
{
    PyObject *socket;
    WITH_OBJECT_LOCKED(self, socket = read_sock((Transport *)self));
    return socket;
}

static PyObject *
read_extra(Transport *self)
{
    PyObject *names[] = {STR(socket), STR(sockname), STR(peername)};
    for (size_t i = 0; self->sockname != NULL && i < sizeof names / sizeof *names; i++) {
        PyObject *value;
        int found = transport_find_extra(self, names[i], &value);
        if (found > 0) {
            found = PyDict_SetItem(self->extra, names[i], value);
            Py_DECREF(value);
        }
        if (found < 0) {
            return NULL;
        }
    }
    return self->extra == NULL ? PyDict_New() : Py_NewRef(self->extra);
}

static PyObject *
get_extra(PyObject *self, void *unused)
{
    PyObject *extra;
    WITH_OBJECT_LOCKED(self, extra = read_extra((Transport *)self));
    return extra;
}

static PyObject *
get_protocol(PyObject *self, void *unused)
{
    return Transport_get_protocol_locked(self, NULL);
}

static int
set_protocol(PyObject *self, PyObject *protocol, void *unused)
{
    protocol = protocol == NULL ? Py_None : protocol;
    return discard_result(Transport_set_protocol_locked(self, &protocol, 1, NULL));
}

static PyObject *
get_max_size(PyObject *self, void *unused)
{
    return PyLong_FromSsize_t(((Transport *)self)->max_size);
}

static int
set_max_size(PyObject *self, PyObject *value, void *unused)
{
    Py_ssize_t size = value == NULL ? SCRATCH_SIZE : PyNumber_AsSsize_t(value, NULL);
    if (size <= 0) {
        if (!PyErr_Occurred()) {
            PyErr_SetString(PyExc_ValueError, "max_size must be positive");
        }
        return -1;
    }
    ((Transport *)self)->max_size = size;
    return 0;
}

static PyObject *
get_closing(PyObject *self, void *unused)
{
    return Transport_is_closing(self, NULL);
}

/* Libraries set the flag to take the socket over, since the loop then lets others watch it.
 * Clearing it is the one way back to an earlier stage. */
static int
mark_closing(Transport *self, bool closing)
{
    if (batch_send_held(self) < 0) {
        return -1;
    }
    if (!transport_is_lost(self)) {
        self->stage = closing ? TRANSPORT_CLOSING : TRANSPORT_OPEN;
        if (transport_has_socket(self)) {
            (closing ? poller_unclaim : poller_claim)(self->loop, self->fd, (PyObject *)self);
        }
    }
    return 0;
}

static int
set_closing(PyObject *self, PyObject *value, void *unused)
{
    int status = value == NULL ? 0 : PyObject_IsTrue(value);
    if (status >= 0) {
        WITH_OBJECT_LOCKED(self, status = mark_closing((Transport *)self, status));
    }
    return status;
}

static PyGetSetDef common_getsets[] = {
    {.name = "max_size", .get = get_max_size, .set = set_max_size},
    {.name = "_closing", .get = get_closing, .set = set_closing},
    {.name = "_sock", .get = get_sock},
    {.name = "_extra", .get = get_extra},
    {.name = "_protocol", .get = get_protocol, .set = set_protocol},
    {.name = "__dict__", .get = PyObject_GenericGetDict, .set = PyObject_GenericSetDict},
    {0},
};

static PyMemberDef common_members[] = {
    {"_loop", T_OBJECT, offsetof(Transport, loop), READONLY, NULL},
    {"_sock_fd", T_INT, offsetof(Transport, fd), READONLY, NULL},
    {"_paused", T_BOOL, offsetof(Transport, reading_paused), READONLY, NULL},
    {"_protocol_paused", T_BOOL, offsetof(Transport, writing_paused), READONLY, NULL},
    {"_high_water", T_PYSSIZET, offsetof(Transport, high_water), READONLY, NULL},
    {"_low_water", T_PYSSIZET, offsetof(Transport, low_water), READONLY, NULL},
    {"__dictoffset__", T_PYSSIZET, offsetof(Transport, dict), READONLY, NULL},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(Transport, weak_references), READONLY, NULL},
    {0},
};

static void
Transport_finalize(PyObject *object)
{
    Transport *self = (Transport *)object;
    if (transport_is_released(self) || self->fd < 0) {
        return;
    }
    PyObject *exception = PyErr_GetRaisedException();
    if (PyErr_ResourceWarning(object, 1, "unclosed transport %R", object) < 0) {
        PyErr_WriteUnraisable(object);
    }
    if (!self->loop->open) {
        Py_CLEAR(self->server); /* Its waiters could not be woken. */
    }
    int status;
    WITH_OBJECT_LOCKED(self, status = transport_release(self));
    if (status < 0) {
        PyErr_WriteUnraisable(object);
    }
    PyErr_SetRaisedException(exception);
}

int
transport_traverse(PyObject *object, visitproc visit, void *arg)
{
    Transport *self = (Transport *)object;
    PyObject *references[] = {(PyObject *)Py_TYPE(self),
                              (PyObject *)self->loop,
                              self->protocol,
                              self->context,
                              self->server,
                              self->file,
                              self->extra,
                              self->dict};
    for (size_t i = 0; i < sizeof references / sizeof *references; i++) {
        Py_VISIT(references[i]);
    }
    return slots_traverse(object, self->base_slots, TRANSPORT_BASE_SLOTS, visit, arg);
}

/* The finalizer has run, so the descriptor is closed. The loop stays to the end. */
int
transport_clear(PyObject *object)
{
    Transport *self = (Transport *)object;
    transport_advance(self, TRANSPORT_RELEASED);
    write_queue_clear(&self->held);
    self->delivery = DELIVER_BYTES;
    self->ops->discard_buffer(self);
    Py_SETREF(self->protocol, Py_NewRef(Py_None));
    Py_CLEAR(self->context);
    Py_CLEAR(self->server);
    Py_CLEAR(self->file);
    Py_CLEAR(self->extra);
    Py_CLEAR(self->dict);
    slots_clear(object, self->base_slots, TRANSPORT_BASE_SLOTS);
    return 0;
}

static void
Transport_dealloc(Transport *self)
{
    if (!transport_is_released(self) && PyObject_CallFinalizerFromDealloc((PyObject *)self) < 0) {
        return;
    }
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    Py_TRASHCAN_BEGIN(self, Transport_dealloc);
    clear_weak_references((PyObject *)self);
    poller_unclaim(self->loop, self->fd, (PyObject *)self);
    type->tp_clear((PyObject *)self);
    Py_DECREF(self->protocol);
    Py_XDECREF(self->sockname);
    Py_XDECREF(self->peername);
    Py_DECREF(self->loop);
    type->tp_free(self);
    Py_DECREF(type);
    Py_TRASHCAN_END;
}

static int
add_kind_attributes(PyTypeObject *type, const TransportKind *kind)
{
    for (size_t i = 0; i < sizeof kind->methods / sizeof *kind->methods; i++) {
        if (kind->methods[i] != NULL && subclass_add_methods(type, kind->methods[i]) < 0) {
            return -1;
        }
    }
    if (kind->sendfile_mode == NULL) {
        return 0;
    }
    PyObject *mode = PyObject_GetAttrString(state.SendfileMode, kind->sendfile_mode);
    bool failed = mode == NULL ||
                  PyObject_SetAttrString((PyObject *)type, "_sendfile_compatible", mode) < 0 ||
                  PyObject_SetAttrString((PyObject *)type, "_start_tls_compatible", Py_True) < 0;
    Py_XDECREF(mode);
    return failed ? -1 : 0;
}

PyTypeObject *
transport_create_type(const TransportKind *kind)
{
    PyType_Slot slots[] = {
        {Py_tp_dealloc, Transport_dealloc},
        {Py_tp_finalize, Transport_finalize},
        {Py_tp_traverse, kind->traverse != NULL ? kind->traverse : transport_traverse},
        {Py_tp_clear, kind->clear != NULL ? kind->clear : transport_clear},
        {Py_tp_repr, Transport_repr},
        {Py_tp_methods, common_methods},
        {Py_tp_members, common_members},
        {Py_tp_getset, common_getsets},
        {0},
    };
    PyType_Spec spec = {
        .name = kind->name,
        .basicsize = kind->size,
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
        .slots = slots,
    };
    PyTypeObject *type = subclass_create(&spec, kind->bases, TRANSPORT_BASE_SLOTS);
    if (type != NULL && add_kind_attributes(type, kind) < 0) {
        Py_CLEAR(type);
    }
    return type;
}
