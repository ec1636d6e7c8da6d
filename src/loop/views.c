#include "loop/views.h"

#include "loop/entry.h"
#include "support/calls.h"

static PyObject *
Loop_count_ready(PyObject *self, PyObject *unused)
{
    return PyLong_FromSize_t(shared_load(((Loop *)self)->ready.length));
}

static PyObject *
Loop_add_callback(PyObject *self, PyObject *handle)
{
    return none_or_error(loop_push((Loop *)self, entry_of_handle(handle).job, handle, NULL, NULL));
}

static PyObject *
Loop_add_callback_first(PyObject *self, PyObject *handle)
{
    Loop *loop = (Loop *)self;
    lock_acquire(&loop->lock);
    Entry *entry = ready_prepend(&loop->ready);
    if (entry != NULL) {
        *entry = entry_of_handle(Py_NewRef(handle));
    }
    lock_release(&loop->lock);
    return entry == NULL ? PyErr_NoMemory() : Py_NewRef(Py_None);
}

/* Releases the entry. */
static PyObject *
handle_or_index_error(Loop *loop, const Entry *entry)
{
    PyObject *handle = entry->job != NULL ? entry_as_handle(loop, entry)
                                          : PyErr_Format(PyExc_IndexError, "no such callback");
    entry_release(entry);
    return handle;
}

static PyObject *
Loop_pop_ready(PyObject *self, PyObject *unused)
{
    Entry entry = {0};
    loop_pop((Loop *)self, &((Loop *)self)->ready, &entry);
    return handle_or_index_error((Loop *)self, &entry);
}

static PyObject *
Loop_peek_ready(PyObject *self, PyObject *number)
{
    Loop *loop = (Loop *)self;
    size_t index = (size_t)PyLong_AsSsize_t(number);
    if (PyErr_Occurred()) {
        return NULL;
    }
    Entry entry = {0};
    lock_acquire(&loop->lock);
    if (index < loop->ready.length) {
        const Entry *found = ready_at(&loop->ready, index);
        entry = entry_new(found->job, found->target, found->arg, found->context);
    }
    lock_release(&loop->lock);
    return handle_or_index_error(loop, &entry);
}

/* Whether a turn or call_at() in Python may be about to change `_scheduled`. */
static PyObject *
Loop_schedules_in_python(PyObject *self, PyObject *unused)
{
    return PyBool_FromLong(
        loop_gives_way((Loop *)self, FAST_RUN_ONCE | FAST_CALL_AT | FAST_NEW_TIMER));
}

/* In the heap's order. */
static PyObject *
Loop_list_timers(PyObject *self, PyObject *unused)
{
    Loop *loop = (Loop *)self;
    PyObject *handles = PyList_New(0);
    for (size_t i = 0; handles != NULL && i < shared_load(loop->timers.length); i++) {
        lock_acquire(&loop->lock);
        PyObject *handle = i < loop->timers.length ? Py_XNewRef(loop->timers.heap[i].handle) : NULL;
        lock_release(&loop->lock);
        if (handle != NULL && PyList_Append(handles, handle) < 0) {
            Py_CLEAR(handles);
        }
        Py_XDECREF(handle);
    }
    return handles;
}

static PyObject *
move_timer(Loop *loop, PyObject *timer, bool out)
{
    if (!Py_IS_TYPE(timer, state.TimerHandle) || ((Handle *)timer)->loop != loop) {
        return PyErr_Format(PyExc_TypeError, "%R is no timer of this loop", timer);
    }
    Handle *handle = (Handle *)timer;
    lock_acquire(&loop->lock);
    bool leaves = out && handle->heap_position != 0;
    bool enters = !out && handle->heap_position == 0 && !handle->cancelled;
    if (leaves) {
        timers_cancel(&loop->timers, handle);
    }
    bool failed = enters && !timers_add(&loop->timers, handle);
    handle->is_lent = leaves || failed;
    lock_release(&loop->lock);
    if (leaves) {
        Py_DECREF(handle);
    }
    return failed ? PyErr_NoMemory() : PyBool_FromLong(leaves || enters);
}

/* These two return whether the timer has moved. */
static PyObject *
Loop_lend_timer(PyObject *self, PyObject *timer)
{
    return move_timer((Loop *)self, timer, true);
}

static PyObject *
Loop_take_back_timer(PyObject *self, PyObject *timer)
{
    return move_timer((Loop *)self, timer, false);
}

PyMethodDef view_methods[] = {
    {"_count_ready", Loop_count_ready, METH_NOARGS, NULL},
    {"_add_callback", Loop_add_callback, METH_O, NULL},
    {"_add_callback_first", Loop_add_callback_first, METH_O, NULL},
    {"_pop_ready", Loop_pop_ready, METH_NOARGS, NULL},
    {"_peek_ready", Loop_peek_ready, METH_O, NULL},
    {"_schedules_in_python", Loop_schedules_in_python, METH_NOARGS, NULL},
    {"_list_timers", Loop_list_timers, METH_NOARGS, NULL},
    {"_lend_timer", Loop_lend_timer, METH_O, NULL},
    {"_take_back_timer", Loop_take_back_timer, METH_O, NULL},
    {0},
};
