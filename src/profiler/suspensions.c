#include "profiler/suspensions.h"

enum { LEAST_CAPACITY = 8 };

static size_t
home_of(const Suspensions *table, const PyObject *task)
{
    return (size_t)(((uintptr_t)task * UINT64_C(0x9E3779B97F4A7C15)) >> 32) & (table->capacity - 1);
}

/* The task's place, or the free one that it would take. */
static Suspension *
find(const Suspensions *table, const PyObject *task)
{
    size_t index = home_of(table, task);
    while (table->places[index].task != NULL && table->places[index].task != task) {
        index = (index + 1) & (table->capacity - 1);
    }
    return &table->places[index];
}

static COLD bool
resize(Suspensions *table, size_t capacity)
{
    Suspensions resized = {PyMem_Calloc(capacity, sizeof(Suspension)), capacity, table->count};
    if (resized.places == NULL) {
        return false;
    }
    for (size_t i = 0; i < table->capacity; i++) {
        if (table->places[i].task != NULL) {
            *find(&resized, table->places[i].task) = table->places[i];
        }
    }
    PyMem_Free(table->places);
    *table = resized;
    return true;
}

void
suspensions_set(Suspensions *table, const PyObject *task, double since)
{
    if (likely(table->count * 2 < table->capacity) ||
        resize(table, Py_MAX(LEAST_CAPACITY, table->capacity * 2))) {
        Suspension *place = find(table, task);
        table->count += place->task == NULL;
        *place = (Suspension){task, since};
    }
}

double
suspensions_get(const Suspensions *table, const PyObject *task)
{
    return table->count == 0 ? 0 : find(table, task)->since;
}

void
suspensions_remove(Suspensions *table, const PyObject *task)
{
    Suspension *place = table->count == 0 ? NULL : find(table, task);
    if (place == NULL || place->task == NULL) {
        return;
    }
    /* Move up each later one that would otherwise be cut off from its home by the gap. */
    size_t mask = table->capacity - 1, gap = (size_t)(place - table->places);
    for (size_t i = (gap + 1) & mask; table->places[i].task != NULL; i = (i + 1) & mask) {
        if (((i - home_of(table, table->places[i].task)) & mask) >= ((i - gap) & mask)) {
            table->places[gap] = table->places[i];
            gap = i;
        }
    }
    table->places[gap] = (Suspension){0};
    if (unlikely(--table->count * 16 < table->capacity && table->capacity > LEAST_CAPACITY)) {
        resize(table, table->capacity / 2);
    }
}

void
suspensions_free(Suspensions *table)
{
    PyMem_Free(table->places);
    *table = (Suspensions){0};
}
