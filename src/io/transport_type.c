#include "io/transport_type.h"

#include "cpython/subclass.h"
#include "io/batch.h"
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

static PyObject *
Transport_get_extra_info(Transport *self, PyObject *const *args, Py_ssize_t nargs,
                         PyObject *kwnames)
{
    /* asyncio's plain transports inherit this method, so programs patch it on a base class. A
     * wrapper ends in the original, which reads `_extra`. */
    if (patched(FAST_EXTRA_INFO) && self->fd >= 0) {
        return call_inherited((PyObject *)Py_TYPE(self)->tp_base, STR(get_extra_info),
                              (PyObject *)self, args, nargs, kwnames);
    }
    static const Signature signature = {"get_extra_info", {&STR(name), &STR(default_)}, 2, 1, 2};
    PyObject *values[2], *value;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0) {
        return NULL;
    }
    /* What the program does to the socket must come after its writes so far. */
    if (values[0] == STR(socket) && batch_send_held(self) < 0) {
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

/* Private attributes of asyncio's transports that asyncio itself, and some libraries, read. */

static PyObject *
get_sock(Transport *self, void *unused)
{
    if (batch_send_held(self) < 0) {
        return NULL;
    }
    bool has_none = transport_is_released(self) || !transport_has_socket(self);
    return has_none ? Py_NewRef(Py_None) : transport_socket(self);
}
LOCKED_METHOD(get_sock)

static PyObject *
get_extra(Transport *self, void *unused)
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
LOCKED_METHOD(get_extra)

static PyObject *
get_buffer_size(Transport *self, void *unused)
{
    return PyLong_FromSize_t(self->ops->buffer_size(self));
}
LOCKED_METHOD(get_buffer_size)

static PyObject *
has_reached(PyObject *self, void *stage)
{
    return PyBool_FromLong(shared_load(((Transport *)self)->stage) >= *(TransportStage *)stage);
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
        shared_store(self->stage, closing ? TRANSPORT_CLOSING : TRANSPORT_OPEN);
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
    {"_closing", has_reached, set_closing, .closure = &(TransportStage){TRANSPORT_CLOSING}},
    {"_is_lost", has_reached, .closure = &(TransportStage){TRANSPORT_LOST}},
    {"_is_released", has_reached, .closure = &(TransportStage){TRANSPORT_RELEASED}},
    {.name = "_sock", .get = (getter)get_sock_locked},
    {.name = "_extra", .get = (getter)get_extra_locked},
    {.name = "_buffer_size", .get = (getter)get_buffer_size_locked},
    {.name = "__dict__", .get = PyObject_GenericGetDict, .set = PyObject_GenericSetDict},
    {0},
};

static PyMemberDef common_members[] = {
    {"max_size", T_PYSSIZET, offsetof(Transport, max_size), 0, NULL},
    {"_accepted_by", T_OBJECT, offsetof(Transport, server), READONLY, NULL},
    {"_loop", T_OBJECT, offsetof(Transport, loop), READONLY, NULL},
    {"_sock_fd", T_INT, offsetof(Transport, fd), READONLY, NULL},
    {"_paused", T_BOOL, offsetof(Transport, reading_paused), 0, NULL},
    {"_protocol_paused", T_BOOL, offsetof(Transport, writing_paused), 0, NULL},
    {"_high_water", T_PYSSIZET, offsetof(Transport, high_water), 0, NULL},
    {"_low_water", T_PYSSIZET, offsetof(Transport, low_water), 0, NULL},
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
    PyObject *bases =
        PyTuple_Pack(kind->interface ? 3 : 2, state.TransportBase, kind->bases, kind->interface);
    PyTypeObject *type = bases ? subclass_create(&spec, bases, TRANSPORT_BASE_SLOTS) : NULL;
    Py_XDECREF(bases);
    if (type != NULL && add_kind_attributes(type, kind) < 0) {
        Py_CLEAR(type);
    }
    return type;
}
