#include "io/batch.h"

/* Past these sizes, copying the bytes costs more than the system call that it saves. */
enum { LARGEST_HELD_WRITE = 16 * 1024, MOST_HELD = 64 * 1024 };

static int
write_held(Transport *self)
{
    if (self->held.size == 0) {
        return 0;
    }
    WriteQueue held = self->held;
    self->held = (WriteQueue){0};
    int status =
        self->ops->write(self, write_queue_parts(&held), write_queue_count(&held), "write");
    write_queue_clear(&held);
    return status;
}

int
batch_flush(Transport *self) // NOLINT(misc-no-recursion): once per layer of TLS
{
    int status = write_held(self);
    if (status == 0 && self->delivery == DELIVER_TO_TLS) {
        PyObject *above = Py_NewRef(self->protocol);
        WITH_OBJECT_LOCKED(above, status = batch_flush((Transport *)above));
        Py_DECREF(above);
    }
    return status;
}

static int
end_turn(Transport *self, PyObject *unused)
{
    return write_held(self);
}
TRANSPORT_JOB(end_turn, "write");

static bool
can_hold(Transport *self, size_t size)
{
    /* Even if the kernel takes none of them, the buffer stays under the high-water mark. */
    Py_ssize_t most = Py_MIN(self->high_water, MOST_HELD);
    if (size == 0 || size > LARGEST_HELD_WRITE || (Py_ssize_t)(self->held.size + size) > most) {
        return false;
    }
    return deferred_is_allowed(self->loop) && self->may_hold_writes &&
           !transport_is_closing(self) &&
           (self->held.size > 0 || self->ops->buffer_size(self) == 0);
}

int
batch_hold_or_write(Transport *self, const Part *parts, size_t count, const char *method)
{
    if (!can_hold(self, parts_size(parts, count))) {
        return batch_send_held(self) < 0 ? -1 : self->ops->write(self, parts, count, method);
    }
    if (self->held.size == 0 &&
        deferred_add(self->loop, &end_turn_job, (PyObject *)self, NULL) < 0) {
        return -1;
    }
    if (write_queue_append(&self->held, parts, count, 0) < 0) {
        return transport_fail(self, "Fatal write error on socket transport");
    }
    return 0;
}
