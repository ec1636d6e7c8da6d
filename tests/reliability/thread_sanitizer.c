/* Linked into the build of scripts/sanitize-threads, with --wrap for each function here.
 *
 * The interpreter is not instrumented, so ThreadSanitizer cannot see its locks or its allocator.
 * These wrappers tell it what they order. */
#include <Python.h>
#include <sanitizer/tsan_interface.h>

#undef PyMutex_Lock
#undef PyMutex_Unlock

void __real_PyMutex_Lock(PyMutex *mutex);
void __real_PyMutex_Unlock(PyMutex *mutex);
void __real_PyCriticalSection_Begin(PyCriticalSection *section, PyObject *object);
void __real_PyCriticalSection_End(PyCriticalSection *section);

void
__wrap_PyMutex_Lock(PyMutex *mutex)
{
    __real_PyMutex_Lock(mutex);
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
    __real_PyCriticalSection_Begin(section, object);
    __tsan_acquire(&object->ob_mutex);
}

void
__wrap_PyCriticalSection_End(PyCriticalSection *section)
{
    if (section->_cs_mutex != NULL) {
        __tsan_release(section->_cs_mutex);
    }
    __real_PyCriticalSection_End(section);
}
