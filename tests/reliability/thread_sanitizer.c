/* Linked into the build of scripts/sanitize-threads, with --wrap for each function here.
 *
 * The interpreter is not instrumented, so ThreadSanitizer cannot see its locks.
 * These wrappers tell it what they order. */
#include <Python.h>
#include <sanitizer/tsan_interface.h>

#undef PyMutex_Lock
#undef PyMutex_Unlock

void __real_PyMutex_Lock(PyMutex *mutex);
void __real_PyMutex_Unlock(PyMutex *mutex);
void __real_PyCriticalSection_Begin(PyCriticalSection *section, PyObject *object);
void __real_PyCriticalSection_End(PyCriticalSection *section);
PySendResult __real_PyIter_Send(PyObject *iterator, PyObject *value, PyObject **result);
PyObject *__real_PyObject_Vectorcall(PyObject *, PyObject *const *, size_t, PyObject *);
PyObject *__real_PyObject_VectorcallMethod(PyObject *, PyObject *const *, size_t, PyObject *);

enum { MOST_SECTIONS = 4096 };

static _Thread_local PyMutex *sections[MOST_SECTIONS];
static _Thread_local int depth;

static void
tell_of_sections(void (*event)(void *))
{
    for (int i = 0; i < depth; i++) {
        event(sections[i]);
    }
}

/* A thread that blocks, or runs Python code, may leave its critical sections for a while. */
#define MAY_SUSPEND(call)                                                                          \
    tell_of_sections(__tsan_release);                                                              \
    call;                                                                                          \
    tell_of_sections(__tsan_acquire)

void
__wrap_PyMutex_Lock(PyMutex *mutex)
{
    MAY_SUSPEND(__real_PyMutex_Lock(mutex));
    __tsan_acquire(mutex);
}

void
__wrap_PyMutex_Unlock(PyMutex *mutex)
{
    __tsan_release(mutex);
    __real_PyMutex_Unlock(mutex);
}

void
__wrap_PyCriticalSection_Begin(PyCriticalSection *section, PyObject *object)
{
    MAY_SUSPEND(__real_PyCriticalSection_Begin(section, object));
    __tsan_acquire(sections[depth++] = &object->ob_mutex);
}

void
__wrap_PyCriticalSection_End(PyCriticalSection *section)
{
    __tsan_release(sections[--depth]);
    MAY_SUSPEND(__real_PyCriticalSection_End(section));
}

PySendResult
__wrap_PyIter_Send(PyObject *iterator, PyObject *value, PyObject **result)
{
    MAY_SUSPEND(PySendResult status = __real_PyIter_Send(iterator, value, result));
    return status;
}

PyObject *
__wrap_PyObject_Vectorcall(PyObject *callable, PyObject *const *args, size_t count, PyObject *names)
{
    MAY_SUSPEND(PyObject *result = __real_PyObject_Vectorcall(callable, args, count, names));
    return result;
}

PyObject *
__wrap_PyObject_VectorcallMethod(PyObject *name, PyObject *const *args, size_t count,
                                 PyObject *names)
{
    MAY_SUSPEND(PyObject *result = __real_PyObject_VectorcallMethod(name, args, count, names));
    return result;
}
