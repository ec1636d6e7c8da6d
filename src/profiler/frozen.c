#include "profiler/frozen.h"

#include "profiler/meter.h"
#include "profiler/platform.h"

#include <stdarg.h>

enum { MOST_FRAMES = 12, LONGEST_NAME = 200, SECONDS_TO_HANDLE_SIGTERM = 1 };

/* Speaking */

static _Atomic int listener = -1;

typedef struct {
    char bytes[8192];
    size_t length;
} Text;

static __attribute__((format(printf, 2, 3))) void
append(Text *text, const char *format, ...)
{
    size_t room = sizeof text->bytes - text->length;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text->bytes + text->length, room, format, arguments);
    va_end(arguments);
    text->length += Py_MIN((size_t)Py_MAX(length, 0), room - 1);
}

/* In printable ASCII, and without allocating. */
static void
append_name(Text *text, PyObject *name)
{
    for (Py_ssize_t i = 0; i < Py_MIN(PyUnicode_GET_LENGTH(name), LONGEST_NAME); i++) {
        Py_UCS4 character = PyUnicode_READ_CHAR(name, i);
        if (character >= ' ' && character <= '~') {
            append(text, "%c", (int)character);
        } else {
            append(text, "\\u%04x", character);
        }
    }
}

static void
describe(Text *text, const Freeze *freeze)
{
    append(text,
           "The event loop of process %d is stuck, for %.1f s so far: %s is inside %s, and "
           "holds the GIL",
           getpid(), freeze->seconds, freeze->is_loops_own ? "its own thread" : "another thread",
           meter_any_is_collecting() ? "the garbage collector" : "one call to C");
    Position positions[MOST_FRAMES];
    Gil gil = gil_read();
    int count = gil.holder == freeze->holder ? thread_peek(gil.holder, positions, MOST_FRAMES) : 0;
    while (count-- > 0) {
        append(text, "\n  File \"");
        append_name(text, positions[count].code->co_filename);
        append(text, "\", line %d, in ", positions[count].line);
        append_name(text, positions[count].code->co_qualname);
    }
    append(text, "\n");
}

void
frozen_speak(const Freeze *freeze)
{
    static double last_told;
    Text text;
    text.length = 0;
    /* Later than a client is told: logging does better, if the call ends soon. */
    if (freeze->seconds >= 2 * Py_MAX(FROZEN, freeze->stall_seconds) &&
        last_told != freeze->since) {
        last_told = freeze->since;
        append(&text, "aioev: ");
        describe(&text, freeze);
        (void)!write(STDERR_FILENO, text.bytes, text.length);
    }
    int client = listener < 0 ? -1 : platform_accept(listener, NULL, NULL);
    if (client >= 0) {
        uid_t user = platform_peer_user(client);
        if (user == 0 || user == geteuid()) {
            text.length = 0;
            describe(&text, freeze);
            send(client, text.bytes, text.length, PLATFORM_SEND_FLAGS);
        }
        close(client);
    }
}

static PyObject *
answer_when_frozen(PyObject *module, PyObject *args)
{
    int fd;
    if (!PyArg_ParseTuple(args, "i", &fd)) {
        return NULL;
    }
    listener = fd;
    Py_RETURN_NONE;
}

/* SIGTERM */

static _Atomic pid_t process_with_records;

static void
on_sigterm(int number, siginfo_t *details, void *context)
{
    int saved_errno = errno;
    if (getpid() != process_with_records || details->si_code == SI_TIMER) {
        (void)signal(number, SIG_DFL);
        (void)raise(number);
    } else {
        platform_signal_later(number, SECONDS_TO_HANDLE_SIGTERM);
        PyErr_SetInterruptEx(number);
    }
    errno = saved_errno;
}

static PyObject *
limit_sigterm_handler(PyObject *module, PyObject *has_records)
{
    process_with_records = has_records == Py_True ? getpid() : 0;
    struct sigaction action = {.sa_sigaction = on_sigterm, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    if (sigaction(SIGTERM, &action, NULL) < 0) {
        return PyErr_SetFromErrno(PyExc_OSError);
    }
    Py_RETURN_NONE;
}

PyMethodDef frozen_functions[] = {
    {"answer_when_frozen", answer_when_frozen, METH_VARARGS,
     "answer_when_frozen($module, listener, /)\n--\n\n"
     "Let the watcher accept from this non-blocking socket, or from none if it is -1."},
    {"limit_sigterm_handler", limit_sigterm_handler, METH_O,
     "limit_sigterm_handler($module, has_records, /)\n--\n\n"
     "Let SIGTERM kill the process unless its Python handler runs within a second; at once in a "
     "process that has no records, such as a forked child."},
    {0},
};
