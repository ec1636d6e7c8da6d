#include "io/datagram.h"

#include "io/address.h"
#include "io/flow.h"
#include "io/transport_type.h"
#include "io/write_methods.h"
#include "loop/scratch.h"
#include "support/calls.h"

enum {
    /* From 3.13 a queued datagram counts its header too, so that empty ones fill the buffer. */
    COUNTED_HEADER = PYTHON_3_13 ? 8 : 0,
};

typedef struct Queued {
    struct Queued *next;
    PyObject *data; /* bytes */
    PyObject *address;
} Queued;

typedef struct {
    Transport base;
    PyObject *remote; /* the only address it may send to; or NULL */
    Queued *first, *last;
    size_t queued_size;
    PyObject *last_sender; /* and its raw form, so that a steady exchange converts neither */
    Address last_sender_address;
} Datagram;

PyTypeObject *DatagramType;

/* An OSError goes to the protocol, and the endpoint lives on. */
static int
handle_error(Transport *transport, const char *message)
{
    if (!PyErr_ExceptionMatches(PyExc_OSError)) {
        return transport_fail(transport, message);
    }
    PyObject *error = PyErr_GetRaisedException();
    PyObject *outer = except_begin(error);
    int status = discard_result(transport_call(transport, STR(error_received), error));
    except_end(outer);
    Py_DECREF(error);
    return status;
}

static PyObject *
sender_object(Datagram *self, const Address *sender)
{
    Address *last = &self->last_sender_address;
    if (self->last_sender == NULL || sender->length != last->length ||
        memcmp(&sender->any, &last->any, Py_MIN(sender->length, sizeof sender->local)) != 0) {
        PyObject *object = address_to_object(sender);
        if (object == NULL) {
            return NULL;
        }
        *last = *sender;
        Py_XSETREF(self->last_sender, object);
    }
    return Py_NewRef(self->last_sender);
}

/* These two return 1 with the datagram and its sender, 0 if there is none, or -1.
 * The caller releases both in any case. */

static int
receive_directly(Datagram *self, size_t most, PyObject **data, PyObject **address)
{
    Transport *transport = &self->base;
    char *buffer = scratch_take(transport->loop);
    if (buffer == NULL) {
        return -1;
    }
    Address sender;
    ssize_t size = recvfrom(transport_descriptor(transport), buffer, most, MSG_DONTWAIT,
                            &sender.any, address_room(&sender));
    *data = size < 0 ? NULL : PyBytes_FromStringAndSize(buffer, size);
    scratch_give_back(transport->loop, buffer);
    if (size < 0) {
        return status_of(raise_errno_unless_would_block());
    }
    *address = *data == NULL ? NULL : sender_object(self, &sender);
    return *address == NULL ? -1 : 1;
}

static COLD int
receive_through_python(Transport *self, PyObject **data, PyObject **address)
{
    PyObject *pair = transport_call_socket(self, "recvfrom", Py_BuildValue("(n)", self->max_size));
    if (pair == NULL) {
        return forgive_would_block() ? 0 : -1;
    }
    *data = PySequence_GetItem(pair, 0);
    *address = *data == NULL ? NULL : PySequence_GetItem(pair, 1);
    Py_DECREF(pair);
    return *address == NULL ? -1 : 1;
}

/* One datagram a turn, as in asyncio. Libraries keep a short backlog, and rely on that pace. */
static int
read_ready(Datagram *self)
{
    Transport *transport = &self->base;
    PyObject *data = NULL, *address = NULL;
    size_t most = (size_t)shared_load(transport->max_size);
    int status =
        unlikely(most > SCRATCH_SIZE || transport_socket_is_patched(transport, FAST_RECEIVE))
            ? receive_through_python(transport, &data, &address)
            : receive_directly(self, most, &data, &address);
    if (status < 0) {
        status = handle_error(transport, "Fatal read error on datagram transport");
    } else if (status > 0) {
        shared_add(transport->loop->stats.bytes_read,
                   PyBytes_Check(data) ? PyBytes_GET_SIZE(data) : 0);
        PyObject *protocol = Py_NewRef(transport->protocol);
        status = discard_result(call_method(STR(datagram_received), protocol, data, address));
        Py_DECREF(protocol);
    }
    Py_XDECREF(address);
    Py_XDECREF(data);
    return status;
}
TRANSPORT_READ_JOB(read_ready, "datagram_received");

/* Whether `*target` is what the socket module would make of `address`. Names, Unix paths and
 * mistakes are left to that. */
static bool
find_target(Datagram *self, PyObject *address, Address *target)
{
    if (address == self->last_sender && PyTuple_CheckExact(address)) {
        *target = self->last_sender_address;
        return true;
    }
    return address_parse(self->base.family, address, target);
}

/* Returns 1 if the datagram was sent, 0 if the socket is full, or -1. */
static int
send_one(Datagram *self, PyObject *data, const Part *part, PyObject *address)
{
    Transport *transport = &self->base;
    /* As in asyncio, a socket whose peer has a name ignores the address. The peer of a socket pair
     * has the empty one, and gets only what has no address. */
    PyObject *peer = transport->peername;
    bool is_unnamed = PyUnicode_Check(peer) && PyUnicode_GET_LENGTH(peer) == 0;
    bool is_for_peer = is_unnamed ? address == Py_None : peer != Py_None;
    Address target = {.length = 0};
    int status = 1;
    /* Of the two methods, only sendto() raises an audit event. */
    if (transport_socket_is_patched(transport, FAST_SEND) ||
        (!is_for_peer && (audit_hooks_exist() || !find_target(self, address, &target)))) {
        PyObject *arguments = PyTuple_Pack(is_for_peer ? 1 : 2, data, address);
        if (discard_result(
                transport_call_socket(transport, is_for_peer ? "send" : "sendto", arguments)) < 0) {
            status = forgive_would_block() ? 0 : -1;
        }
    } else if (sendto(transport_descriptor(transport), part->data, part->size, PLATFORM_SEND_FLAGS,
                      is_for_peer ? NULL : &target.any, target.length) < 0) {
        status = raise_errno_unless_would_block();
    }
    shared_add(transport->loop->stats.bytes_written, status > 0 ? part->size : 0);
    return status;
}

static void
drop_first(Datagram *self)
{
    Queued first = *self->first;
    PyMem_Free(self->first);
    self->first = first.next;
    self->queued_size -= (size_t)PyBytes_GET_SIZE(first.data) + COUNTED_HEADER;
    Py_DECREF(first.data);
    Py_DECREF(first.address);
}

static void
discard_buffer(Transport *transport)
{
    Datagram *self = (Datagram *)transport;
    while (self->first != NULL) {
        drop_first(self);
    }
}

static int
write_ready(Datagram *self, PyObject *unused)
{
    Transport *transport = &self->base;
    int status = 1;
    while (status > 0 && self->first != NULL) {
        PyObject *data = Py_NewRef(self->first->data), *address = Py_NewRef(self->first->address);
        Part part = {PyBytes_AS_STRING(data), (size_t)PyBytes_GET_SIZE(data), data};
        status = send_one(self, data, &part, address);
        if (status != 0 && self->first != NULL) {
            drop_first(self);
        }
        Py_DECREF(data);
        Py_DECREF(address);
    }
    if (status < 0) { /* The next turn goes on from there. */
        return handle_error(transport, "Fatal write error on datagram transport");
    }
    if (!transport_is_lost(transport) && flow_note_progress(transport) < 0) {
        return -1;
    }
    return self->first != NULL ? 0 : transport_note_drained(transport);
}
TRANSPORT_JOB(write_ready, "resume_writing");

static int
enqueue(Datagram *self, const Part *part, PyObject *address)
{
    if (self->first == NULL && transport_watch_writing(&self->base, true) < 0) {
        return -1;
    }
    PyObject *data = PyBytes_FromStringAndSize(part->data, (Py_ssize_t)part->size);
    Queued *queued = data == NULL ? NULL : PyMem_Malloc(sizeof(Queued));
    if (queued == NULL) {
        Py_XDECREF(data);
        PyErr_NoMemory();
        return -1;
    }
    *queued = (Queued){NULL, data, Py_NewRef(address)};
    *(self->first == NULL ? &self->first : &self->last->next) = queued;
    self->last = queued;
    self->queued_size += part->size + COUNTED_HEADER;
    return flow_note_growth(&self->base);
}

static int
send_or_enqueue(Datagram *self, PyObject *data, const Part *part, PyObject *address)
{
    if (!PYTHON_3_13 && part->size == 0) {
        return 0;
    }
    if (self->remote != NULL) {
        int allowed =
            address == Py_None ? 1 : PyObject_RichCompareBool(address, self->remote, Py_EQ);
        if (allowed == 0) {
            PyErr_Format(PyExc_ValueError, "Invalid address: must be None or %S", self->remote);
        }
        if (allowed <= 0) {
            return -1;
        }
        address = self->remote;
    }
    /* asyncio still sends from an unconnected endpoint between close() and connection_lost(). */
    if (transport_is_lost(&self->base) &&
        (self->remote != NULL || transport_is_released(&self->base))) {
        return transport_drop_write(&self->base, "socket.send() raised exception.");
    }
    int sent = self->first == NULL ? send_one(self, data, part, address) : 0;
    if (sent < 0) {
        return handle_error(&self->base, "Fatal write error on datagram transport");
    }
    return (sent || transport_is_lost(&self->base)) ? 0 : enqueue(self, part, address);
}

static PyObject *
Datagram_sendto(Datagram *self, PyObject *const *args, Py_ssize_t nargs, PyObject *kwnames)
{
    static const Signature signature = {"sendto", {&STR(data), &STR(addr)}, 2, 1, 2};
    PyObject *values[2];
    Py_buffer view;
    Part part;
    if (parse_arguments(&signature, args, nargs, kwnames, values) < 0 ||
        check_data_type(values[0], "bytes-like") < 0 ||
        part_from_object(values[0], &view, &part) < 0) {
        return NULL;
    }
    int status = send_or_enqueue(self, values[0], &part, values[1] == NULL ? Py_None : values[1]);
    PyBuffer_Release(&view);
    return none_or_error(status);
}
LOCKED_KEYWORD_METHOD(Datagram_sendto)

static size_t
buffer_size(Transport *transport)
{
    return ((Datagram *)transport)->queued_size;
}

static const TransportOps datagram_ops = {
    .read_job = &read_ready_guarded_job,
    .write_job = &write_ready_job,
    .high_water = DEFAULT_HIGH_WATER,
    .buffer_size = buffer_size,
    .discard_buffer = discard_buffer,
    .update_reading = transport_update_reading,
    .close = transport_close,
    .abort = transport_abort,
    .find_extra = transport_find_extra,
};

static PyObject *
Loop_open_datagram(PyObject *loop, PyObject *args)
{
    PyObject *socket, *protocol, *remote, *waiter, *extra;
    if (!PyArg_ParseTuple(args, "O!OOOO", state.socket, &socket, &protocol, &remote, &waiter,
                          &extra)) {
        return NULL;
    }
    Transport *transport = transport_new(DatagramType, &datagram_ops, (Loop *)loop, protocol, NULL);
    if (transport == NULL) {
        return NULL;
    }
    ((Datagram *)transport)->remote = Py_XNewRef(null_if_none(remote));
    if (transport_adopt_socket(transport, socket, extra) < 0 ||
        transport_start(transport, NULL, waiter) < 0) {
        Py_CLEAR(transport);
    }
    return (PyObject *)transport;
}

PyMethodDef datagram_loop_methods[] = {
    {"_open_datagram", Loop_open_datagram, METH_VARARGS, NULL},
    {0},
};

static int
Datagram_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((Datagram *)self)->remote);
    for (Queued *queued = ((Datagram *)self)->first; queued != NULL; queued = queued->next) {
        Py_VISIT(queued->address);
    }
    return transport_traverse(self, visit, arg);
}

static int
Datagram_clear(PyObject *self)
{
    Py_CLEAR(((Datagram *)self)->remote);
    Py_CLEAR(((Datagram *)self)->last_sender);
    return transport_clear(self);
}

int
datagram_init_type(void)
{
    static PyMethodDef methods[] = {
        {"sendto", AS_METHOD(Datagram_sendto_locked), METH_FASTCALL | METH_KEYWORDS,
         "sendto($self, /, data, addr=None)\n--\n\n"},
        {0},
    };
    DatagramType = transport_create_type(&(TransportKind){
        .name = "aioev._core.DatagramTransport",
        .size = sizeof(Datagram),
        .bases = state.FlowControlMixin,
        .interface = state.DatagramTransport,
        .methods = {transport_reading_methods, flow_methods, methods},
        .traverse = Datagram_traverse,
        .clear = Datagram_clear,
    });
    return DatagramType == NULL ? -1 : 0;
}
