#include "cpython/threads.h"

#include <math.h>
#include <pthread.h>

// NOLINTBEGIN(bugprone-reserved-identifier): exported, but declared in internal headers
PyAPI_DATA(char) _PyRuntime[];
PyAPI_FUNC(void) _PyEval_StopTheWorld(PyInterpreterState *interpreter);
PyAPI_FUNC(void) _PyEval_StartTheWorld(PyInterpreterState *interpreter);
// NOLINTEND(bugprone-reserved-identifier)

/* The GIL */

/* _gil_runtime_state in pycore_gil.h, the same from 3.11 to 3.15. */
typedef struct {
    _Atomic unsigned long microseconds;
    PyThreadState *_Atomic last_holder;
    _Atomic int locked;
    _Atomic unsigned long switches;
    struct {
        pthread_cond_t condition;
        pthread_mutex_t mutex;
    } waits[2];
} GilMirror;

static const GilMirror *gil;

/* It lies this near the start of the runtime or, from 3.12, the interpreter. Both are far larger.
 */
enum { GIL_SEARCH_BYTES = 32 * 1024 };

/* Its offset is no part of the ABI, so look for the one place that says that we hold it. */
static const GilMirror *
find_gil(double interval)
{
    const char *start = PYTHON_3_12 ? (const char *)PyInterpreterState_Get() : _PyRuntime;
    for (size_t offset = 0; offset < GIL_SEARCH_BYTES; offset += sizeof(void *)) {
        const GilMirror *candidate = (const GilMirror *)(start + offset);
        if (candidate->last_holder == PyThreadState_Get() && candidate->locked == 1 &&
            fabs((double)candidate->microseconds - (interval * 1e6)) < 1) {
            return candidate;
        }
    }
    return NULL;
}

bool
gil_is_hidden(void)
{
#ifdef Py_GIL_DISABLED
    return false;
#else
    return gil == NULL;
#endif
}

Gil
gil_read(void)
{
    if (gil == NULL) {
        return (Gil){0};
    }
    return (Gil){gil->locked == 1 ? gil->last_holder : NULL, gil->switches,
                 (double)gil->microseconds / 1e6};
}

bool
gil_contains(uintptr_t address)
{
    return gil != NULL && address - (uintptr_t)gil < sizeof *gil;
}

/* Frames */

/* The start of _PyInterpreterFrame. */
typedef struct FrameMirror {
#if PYTHON_3_12
    uintptr_t code; /* from 3.14 with flags in its lowest bits; from 3.13 not always code */
    struct FrameMirror *previous;
#else
    PyObject *function, *globals, *builtins, *locals;
    uintptr_t code;
    PyObject *frame_object;
    struct FrameMirror *previous;
    char *instruction;
#endif
} FrameMirror;

static bool frames_fit;

static FrameMirror *
innermost_frame(PyThreadState *thread)
{
#if PYTHON_3_13
    return (FrameMirror *)thread->current_frame;
#else
    return (FrameMirror *)thread->cframe->current_frame;
#endif
}

static PyCodeObject *
code_of(const FrameMirror *frame)
{
    return (PyCodeObject *)(frame->code & ~(uintptr_t)3); // NOLINT(performance-no-int-to-ptr)
}

static int
offset_of(FrameMirror *frame)
{
#if PYTHON_3_12
    return PyUnstable_InterpreterFrame_GetLasti((struct _PyInterpreterFrame *)frame);
#else
    return (int)(frame->instruction - code_of(frame)->co_code_adaptive);
#endif
}

static int
line_of(FrameMirror *frame)
{
    return PyCode_Addr2Line(code_of(frame), offset_of(frame));
}

static bool
check_frames(void)
{
    PyFrameObject *object = PyEval_GetFrame();
    FrameMirror *frame = innermost_frame(PyThreadState_Get());
    if (object == NULL || frame == NULL) {
        return false;
    }
    PyCodeObject *code = PyFrame_GetCode(object);
    bool fits = code_of(frame) == code && line_of(frame) == PyFrame_GetLineNumber(object);
    Py_DECREF(code);
    return fits;
}

int
thread_peek(PyThreadState *thread, Position *positions, int most)
{
    int count = 0;
    FrameMirror *frame = frames_fit ? innermost_frame(thread) : NULL;
    for (; frame != NULL && count < most; frame = frame->previous) {
        PyCodeObject *code = code_of(frame);
        /* A call from C has a frame of its own, which on 3.12 has code without a first line. */
        if (code != NULL && PyCode_Check(code) && code->co_firstlineno > 0 &&
            (code->co_filename != code->co_name)) {
            positions[count++] = (Position){code, line_of(frame)};
        }
    }
    return count;
}

/* The start of PyFrameObject. */
typedef struct {
    PyObject_HEAD
    PyFrameObject *back;
    FrameMirror *frame;
} FrameObjectMirror;

/* Every kind of generator has its frame inside it, at the same place. */
static _Atomic size_t frame_in_generator;

int
generator_offset(PyObject *generator)
{
    size_t place = frame_in_generator;
    return place == 0 ? -1 : offset_of((FrameMirror *)((char *)generator + place));
}

void
generator_learn(PyObject *generator, PyFrameObject *frame)
{
    FrameMirror *inner = ((FrameObjectMirror *)frame)->frame;
    size_t place = (uintptr_t)inner - (uintptr_t)generator;
    if (frames_fit && place <= (size_t)Py_TYPE(generator)->tp_basicsize &&
        offset_of(inner) == PyFrame_GetLasti(frame)) {
        frame_in_generator = place;
    }
}

int
threads_init(void)
{
    PyObject *get_interval = PySys_GetObject("getswitchinterval");
    PyObject *interval = get_interval == NULL ? NULL : PyObject_CallNoArgs(get_interval);
    double seconds = interval == NULL ? -1 : PyFloat_AsDouble(interval);
    Py_XDECREF(interval);
    if (PyErr_Occurred()) {
        return -1;
    }
    gil = find_gil(seconds);
    frames_fit = check_frames();
    return 0;
}

/* Threads */

static _Atomic int world_stoppers;

bool
world_is_stopped(void)
{
    return world_stoppers > 0;
}

int
world_stop(void)
{
#ifdef Py_GIL_DISABLED
    world_stoppers++;
    _PyEval_StopTheWorld(PyInterpreterState_Get());
#endif
    /* Before 3.12 any allocation may collect, and so run Python code. */
    return PYTHON_3_12 ? 0 : PyGC_Disable();
}

void
world_start(int stopped)
{
    if (stopped) {
        PyGC_Enable();
    }
#ifdef Py_GIL_DISABLED
    _PyEval_StartTheWorld(PyInterpreterState_Get());
    world_stoppers--;
#endif
}

bool
thread_exists(const PyThreadState *thread)
{
    PyThreadState *each = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
    while (each != NULL && each != thread) {
        each = PyThreadState_Next(each);
    }
    return each != NULL;
}
