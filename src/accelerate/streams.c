/* Reads that a StreamReader's buffer can serve at once, and a drain() that need not wait. */
#include "accelerate/helper.h"
#include "io/stream.h"
#include "io/tls/tls.h"

enum { LIMIT, LOOP, BUFFER, AT_EOF, WAITER, EXCEPTION, PAUSED, FIELD_COUNT };

static Shape reader_shape = {
    &borrowed.StreamReader,
    FIELD_COUNT,
    {&STR(_limit), &STR(_loop), &STR(_buffer), &STR(_eof), &STR(_waiter), &NAME(_exception),
     &NAME(_paused)},
};

enum { TRANSPORT, PROTOCOL, READER, WRITER_FIELD_COUNT };

static Shape writer_shape = {&borrowed.StreamWriter,
                             WRITER_FIELD_COUNT,
                             {&NAME(_transport), &NAME(_protocol), &NAME(_reader)}};
static Shape reader_health = {&borrowed.StreamReader, 1, {&NAME(_exception)}};
static Shape protocol_health = {
    &state.StreamReaderProtocol, 2, {&NAME(_paused), &NAME(_connection_lost)}};

/* How many bytes to take from the front of the buffer, or 0 to decline. */
typedef Py_ssize_t Measure(Call *call, const char *data, Py_ssize_t size);

static bool
has_data(PyObject *const *args)
{
    PyObject *buffer = PyObject_GetAttr(args[0], STR(_buffer));
    if (buffer == NULL) {
        PyErr_Clear(); /* asyncio's code will meet the same error */
        return false;
    }
    bool found = PyByteArray_CheckExact(buffer) && PyByteArray_GET_SIZE(buffer) > 0;
    Py_DECREF(buffer);
    return found;
}

static inline Outcome
take_from(Call *call, PyObject *buffer, Measure *measure)
{
    const char *data = PyByteArray_AS_STRING(buffer);
    Py_ssize_t size = measure(call, data, PyByteArray_GET_SIZE(buffer));
    if (size <= 0) {
        return DECLINED;
    }
    call->result = PyBytes_FromStringAndSize(data, size);
    return returned_unless(call->result == NULL || PySequence_DelSlice(buffer, 0, size) < 0);
}

static inline Outcome
take(Call *call, Measure *measure)
{
    PyObject *buffer = call->fields[BUFFER];
    if (call->fields[EXCEPTION] != Py_None || buffer == NULL || !PyByteArray_CheckExact(buffer) ||
        call->fields[PAUSED] == NULL) {
        return DECLINED;
    }
    Outcome outcome;
    WITH_OBJECT_LOCKED(buffer, outcome = take_from(call, buffer, measure));
    if (outcome == RETURNED && unlikely(call->fields[PAUSED] != Py_False)) {
        return returned_unless(
            discard_result(call_method(NAME(_maybe_resume_transport), call->args[0])) < 0);
    }
    return outcome;
}

static Py_ssize_t
measure_up_to(Call *call, const char *data, Py_ssize_t size)
{
    long wanted;
    return read_count(call->args[1], &wanted) ? Py_MIN(wanted, size) : 0;
}

static Py_ssize_t
measure_exactly(Call *call, const char *data, Py_ssize_t size)
{
    long wanted;
    return (read_count(call->args[1], &wanted) && wanted <= size) ? wanted : 0;
}

static Py_ssize_t
measure_to_separator(Call *call, const char *data, Py_ssize_t size)
{
    long limit;
    if (!read_count(call->fields[LIMIT], &limit) ||
        (call->nargs > 1 && !PyBytes_CheckExact(call->args[1]))) {
        return 0;
    }
    const char *separator = call->nargs > 1 ? PyBytes_AS_STRING(call->args[1]) : "\n";
    Py_ssize_t length = call->nargs > 1 ? PyBytes_GET_SIZE(call->args[1]) : 1;
    const char *found = memmem(data, (size_t)size, separator, (size_t)length);
    return (found != NULL && found - data <= limit) ? found - data + length : 0;
}

static Outcome
read_up_to(Call *call)
{
    return take(call, measure_up_to);
}

static Outcome
read_exactly(Call *call)
{
    return take(call, measure_exactly);
}

static Outcome
read_to_separator(Call *call)
{
    return take(call, measure_to_separator);
}

/* Whether the object is a plain one of that shape with `value` in every field, or -1. */
static int
has_only(Shape *shape, PyObject *object, PyObject *value)
{
    if (object == NULL || (PyObject *)Py_TYPE(object) != *shape->class) {
        return 0;
    }
    PyObject *fields[MAX_FIELDS];
    int matches = fields_read(shape, object, fields);
    for (int i = 0; i < shape->count; i++) {
        matches = matches > 0 ? fields[i] == value : matches;
        Py_XDECREF(fields[i]);
    }
    return matches;
}

static Outcome
drain(Call *call)
{
    PyObject *transport = call->fields[TRANSPORT], *reader = call->fields[READER];
    int flows =
        transport != NULL && (Py_IS_TYPE(transport, StreamType) || Py_IS_TYPE(transport, TlsType));
    if (flows > 0 && reader != Py_None) {
        flows = has_only(&reader_health, reader, Py_None);
    }
    if (flows > 0) {
        flows = has_only(&protocol_health, call->fields[PROTOCOL], Py_False);
    }
    if (flows <= 0) {
        return flows < 0 ? FAILED : DECLINED;
    }
    int closing = result_is_true(call_method(STR(is_closing), transport));
    return closing > 0 ? DECLINED : returned_unless(closing < 0);
}

const Helper stream_helpers[] = {
    {"StreamWriter.drain", &writer_shape, 1, 1, .start = drain},
    {"StreamReader.read", &reader_shape, 2, 2, .start = read_up_to, .looks_promising = has_data},
    {"StreamReader.readexactly", &reader_shape, 2, 2, .start = read_exactly,
     .looks_promising = has_data},
    {"StreamReader.readline", &reader_shape, 1, 1, .start = read_to_separator,
     .looks_promising = has_data},
    {"StreamReader.readuntil", &reader_shape, 1, 2, .start = read_to_separator,
     .looks_promising = has_data},
    {0},
};
