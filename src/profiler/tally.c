#include "profiler/tally.h"

PyTypeObject *TallyType;

static size_t
bucket_of(double seconds)
{
    const uint64_t exact = 1U << BUCKET_BITS;
    uint64_t microseconds = (uint64_t)(seconds * 1e6) + exact;
    size_t shift = 63 - BUCKET_BITS - (size_t)__builtin_clzll(microseconds);
    return Py_MIN((shift << BUCKET_BITS) + (microseconds >> shift) - exact, BUCKETS - 1);
}

void
tally_add_turn(Tally *tally, double length)
{
    size_t bucket = bucket_of(length);
    tally->steady.buckets[bucket].count++;
    tally->steady.buckets[bucket].total += length;
    tally->steady.longest = Py_MAX(tally->steady.longest, length);
}

void
tally_end_startup(Tally *tally, double now)
{
    Turns *startup = &tally->startup, *steady = &tally->steady;
    startup->seconds += steady->seconds;
    startup->longest = Py_MAX(startup->longest, steady->longest);
    for (size_t i = 0; i < BUCKETS; i++) {
        startup->buckets[i].count += steady->buckets[i].count;
        startup->buckets[i].total += steady->buckets[i].total;
    }
    memset(steady, 0, sizeof *steady);
    tally->startup_end = now;
}

static PyObject *
describe_turns(const Turns *turns)
{
    PyObject *buckets = PyList_New(0);
    for (size_t i = 0; buckets != NULL && i < BUCKETS; i++) {
        unsigned long long count = turns->buckets[i].count;
        if (count > 0) {
            PyObject *item = Py_BuildValue("nKd", (Py_ssize_t)i, count, turns->buckets[i].total);
            if (item == NULL || PyList_Append(buckets, item) < 0) {
                Py_CLEAR(buckets);
            }
            Py_XDECREF(item);
        }
    }
    return Py_BuildValue("ddN", turns->seconds, turns->longest, buckets);
}

static PyObject *
Tally_read(Tally *self, PyObject *unused)
{
    int stopped = world_stop();
    PyObject *steady = describe_turns(&self->steady);
    PyObject *startup = steady == NULL ? NULL : describe_turns(&self->startup);
    PyObject *result = Py_BuildValue("NNddKdddd", steady, startup, self->startup_end, self->idle,
                                     (unsigned long long)self->stalls, self->stall_time,
                                     self->lost[CAUSE_COLLECTOR], self->lost[CAUSE_GIL],
                                     self->lost[CAUSE_STARVED]);
    world_start(stopped);
    return result;
}

static PyMethodDef methods[] = {
    {"read", AS_METHOD(Tally_read), METH_NOARGS,
     "read($self, /)\n--\n\n"
     "Return (steady turns, start-up's turns, its end, idle time, stalls, their time, and the time "
     "lost to the collector, the GIL and a busy machine)."},
    {0},
};

int
tally_init_type(void)
{
    PyType_Slot slots[] = {{Py_tp_methods, methods}, {0}};
    PyType_Spec spec = {
        .name = "aioev._core.Tally",
        .basicsize = sizeof(Tally),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
        .slots = slots,
    };
    TallyType = (PyTypeObject *)PyType_FromSpec(&spec);
    return TallyType == NULL ? -1 : 0;
}
