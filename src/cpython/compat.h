/* Differences between CPython versions and builds, so that the rest reads as one dialect. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#include <stdbool.h>
#include <stdint.h>

#define PYTHON_3_12 (PY_VERSION_HEX >= 0x030C0000)
#define PYTHON_3_13 (PY_VERSION_HEX >= 0x030D0000)
#define PYTHON_3_14 (PY_VERSION_HEX >= 0x030E0000)
#define PYTHON_3_15 (PY_VERSION_HEX >= 0x030F0000)

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define COLD __attribute__((cold, noinline))

/* `name` as a class or its bases define it: borrowed, or NULL. Runs no Python code. */
#define class_attribute(type, name) _PyType_Lookup(type, name)
#ifdef Py_GIL_DISABLED /* Another thread could drop it before a reference is taken. */
#define class_attribute_ref(type, name) _PyType_LookupRef(type, name)
#else
#define class_attribute_ref(type, name) Py_XNewRef(_PyType_Lookup(type, name))
#endif

/* It changes whenever the class or a base does, and is 0 while CPython has not needed one. */
#define class_version(type) ((type)->tp_version_tag)

/* Whether sys.setprofile() is in use in this thread. */
#define is_being_profiled() (PyThreadState_Get()->c_profilefunc != NULL)

/* The owner that a free-threaded build records in a task. */
#define this_thread_id() _Py_ThreadId()

/* Without the module. */
#define class_name(type) _PyType_Name(type)

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

#if !PYTHON_3_12
static inline PyObject *
PyErr_GetRaisedException(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (type == NULL) {
        return NULL;
    }
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback != NULL) {
        PyException_SetTraceback(value, traceback);
        Py_DECREF(traceback);
    }
    Py_DECREF(type);
    return value;
}

static inline void
PyErr_SetRaisedException(PyObject *exception)
{
    if (exception == NULL) {
        PyErr_Clear();
        return;
    }
    PyErr_Restore(Py_NewRef(Py_TYPE(exception)), exception, PyException_GetTraceback(exception));
}
#endif

#if !PYTHON_3_13
#define PyObject_GetOptionalAttr _PyObject_LookupAttr
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }

static inline int
PyWeakref_GetRef(PyObject *reference, PyObject **object)
{
    PyObject *found = PyWeakref_GetObject(reference);
    *object = (found == NULL || found == Py_None) ? NULL : Py_NewRef(found);
    return found == NULL ? -1 : *object != NULL;
}
#endif

/* Both references are owned, and may be NULL. Unlike PyErr_GetHandledException(), this does not
 * look into outer coroutines, so swapping back leaves all as it was. */
static inline PyObject *
swap_handled_exception(PyObject *exception)
{
    _PyErr_StackItem *item = PyThreadState_Get()->exc_info;
    PyObject *previous = item->exc_value;
    item->exc_value = exception;
    return previous;
}

/* A leaf lock: never call Python, or decref, while holding it. The GIL does its job elsewhere. */
#ifdef Py_GIL_DISABLED
typedef PyMutex Lock;
#define lock_acquire(lock) PyMutex_Lock(lock)
#define lock_release(lock) PyMutex_Unlock(lock)
#else
typedef char Lock;
#define lock_acquire(lock) ((void)(lock))
#define lock_release(lock) ((void)(lock))
#endif

/* For a field that is written under a lock, or by one thread, and read without it. */
#ifdef Py_GIL_DISABLED
#define shared_load(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define shared_store(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELAXED)
#else
#define shared_load(field) (field)
#define shared_store(field, value) ((field) = (value))
#endif

#define shared_add(field, amount) shared_store(field, (field) + (amount))

/* Whether another thread might be waiting for the GIL. */
static inline bool
has_gil_rivals(void)
{
#ifdef Py_GIL_DISABLED
    return true; /* An import may have turned the GIL on, and the collector stops all threads. */
#else
    const PyThreadState *thread = PyThreadState_Get();
    return thread->prev != NULL || thread->next != NULL;
#endif
}

/* Take a reference through a borrowed pointer whose object may be dying in another thread. */
#ifdef Py_GIL_DISABLED
#define allow_try_incref(object) PyUnstable_EnableTryIncRef((PyObject *)(object))
#define try_incref(object) PyUnstable_TryIncRef(object)
#else
#define allow_try_incref(object) ((void)(object))
#define try_incref(object) (Py_REFCNT(object) > 0 && Py_NewRef(object) != NULL)
#endif

/* For a type that lives as long as the process. Without the GIL, every loop that frees one of its
 * instances would contend for its count. */
#ifdef Py_GIL_DISABLED
// NOLINTNEXTLINE(bugprone-reserved-identifier): private, so it may be missing
__attribute__((weak)) PyAPI_FUNC(void) _Py_SetImmortal(PyObject *object);
#define stop_counting_references(type)                                                             \
    (_Py_SetImmortal != NULL ? _Py_SetImmortal((PyObject *)(type)) : (void)0)
#else
#define stop_counting_references(type) ((void)(type))
#endif

/* Evaluate `statement` inside the object's critical section, which costs nothing under the GIL. */
#define WITH_OBJECT_LOCKED(object, statement)                                                      \
    do {                                                                                           \
        Py_BEGIN_CRITICAL_SECTION(object);                                                         \
        statement;                                                                                 \
        Py_END_CRITICAL_SECTION();                                                                 \
    } while (0)

/* Define `name##_locked`, for a method table: the method inside its object's critical section. */
#define LOCKED_METHOD(name)                                                                        \
    static PyObject *name##_locked(PyObject *self, PyObject *arg)                                  \
    {                                                                                              \
        PyObject *result;                                                                          \
        WITH_OBJECT_LOCKED(self, result = name((void *)self, arg));                                \
        return result;                                                                             \
    }

#define LOCKED_KEYWORD_METHOD(name)                                                                \
    static PyObject *name##_locked(PyObject *self, PyObject *const *args, Py_ssize_t nargs,        \
                                   PyObject *kwnames)                                              \
    {                                                                                              \
        PyObject *result;                                                                          \
        WITH_OBJECT_LOCKED(self, result = name((void *)self, args, nargs, kwnames));               \
        return result;                                                                             \
    }

/* Whether the caller's reference is the only one. Without the GIL, only its maker can tell. */
#ifdef Py_GIL_DISABLED
#define is_only_reference(object) PyUnstable_Object_IsUniquelyReferenced((PyObject *)(object))
#else
#define is_only_reference(object) (Py_REFCNT(object) == 1)
#endif

static inline bool
has_weak_references(PyObject *object)
{
    return *(PyObject **)((char *)object + Py_TYPE(object)->tp_weaklistoffset) != NULL;
}

/* PyObject_ClearWeakRefs(), without the call for an object that has none. */
static inline void
clear_weak_references(PyObject *object)
{
#ifndef Py_GIL_DISABLED
    if (!has_weak_references(object)) {
        return;
    }
#endif
    PyObject_ClearWeakRefs(object);
}
