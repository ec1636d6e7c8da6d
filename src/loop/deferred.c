#include "loop/deferred.h"

#include "loop/entry.h"
#include "support/calls.h"

int
deferred_add(Loop *loop, const Job *job, PyObject *target, PyObject *context)
{
    assert(deferred_is_allowed(loop));
    lock_acquire(&loop->lock);
    if (loop->deferred.length == 0) {
        loop->deferred_since = platform_monotonic();
    }
    Entry *entry = ready_append(&loop->deferred);
    if (entry != NULL) {
        entry_fill(entry, job, target, NULL, context);
    }
    lock_release(&loop->lock);
    if (entry == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    return 0;
}

/* An interrupt in one job must not hold back the bytes of the others. */
int
deferred_run_all(Loop *loop)
{
    PyObject *exception = PyErr_GetRaisedException();
    bool was_in_turn = loop->in_turn;
    loop->in_turn = false; /* What these jobs write leaves at once. */
    for (Entry entry; loop_pop(loop, &loop->deferred, &entry); entry_release(&entry)) {
        if (entry_run_plainly(loop, &entry) < 0) {
            error_restore(exception);
            exception = PyErr_GetRaisedException();
        }
    }
    loop->in_turn = was_in_turn;
    return error_restore(exception);
}

static PyObject *
Loop_run_deferred(PyObject *self, PyObject *unused)
{
    return none_or_error(deferred_run_all((Loop *)self));
}

PyMethodDef deferred_methods[] = {
    {"_run_deferred", Loop_run_deferred, METH_NOARGS, NULL},
    {0},
};
