#include "loop/timers.h"

#include <math.h>

/* Four children make the heap shallow, and every move writes to a handle that is rarely cached. */
enum { CHILDREN = 4, FIRST_CAPACITY = 32, KEPT_CAPACITY = 16384 };

typedef union {
    double seconds;
    int64_t bits;
} Deadline;

/* The bits of doubles order as integers do, once those of negative ones are flipped. */
static inline Deadline
flip_if_negative(Deadline deadline)
{
    return (Deadline){.bits = deadline.bits < 0 ? deadline.bits ^ INT64_MAX : deadline.bits};
}

/* Without a branch, because the processor cannot guess the answer. */
static inline bool
is_before(const Timer *left, const Timer *right)
{
    return left->deadline < right->deadline + (left->sequence < right->sequence);
}

static inline void
place(Timers *timers, size_t index, Timer timer)
{
    timers->heap[index] = timer;
    if (timer.handle != NULL) {
        timer.handle->heap_position = (uint32_t)index + 1;
    }
}

/* Put `timer` in the hole, or as far above it as it belongs. */
static inline void
rise(Timers *timers, size_t hole, Timer timer)
{
    while (hole > 0 && is_before(&timer, &timers->heap[(hole - 1) / CHILDREN])) {
        place(timers, hole, timers->heap[(hole - 1) / CHILDREN]);
        hole = (hole - 1) / CHILDREN;
    }
    place(timers, hole, timer);
}

/* Move a hole from the root to a leaf. What fills it comes from the bottom, and mostly stays. */
static inline size_t
sink(Timers *timers)
{
    const Timer *heap = timers->heap;
    size_t hole = 0, last = timers->length - 1;
    for (size_t first; (first = (hole * CHILDREN) + 1) <= last;) {
        for (size_t child = 0; child < CHILDREN; child++) { /* One of these rows comes next. */
            __builtin_prefetch(heap + ((first + child) * CHILDREN) + 1);
            __builtin_prefetch(heap + ((first + child) * CHILDREN) + 3);
        }
        size_t second = Py_MIN(first + 1, last), third = Py_MIN(first + 2, last);
        size_t fourth = Py_MIN(first + 3, last);
        size_t left = first + is_before(&heap[second], &heap[first]);
        size_t right = third + is_before(&heap[fourth], &heap[third]);
        size_t earliest = left + ((right - left) * is_before(&heap[right], &heap[left]));
        place(timers, hole, heap[earliest]);
        hole = earliest;
    }
    return hole;
}

static bool
resize(Timers *timers, size_t capacity)
{
    Timer *heap =
        capacity > UINT32_MAX ? NULL : PyMem_Realloc(timers->heap, capacity * sizeof(Timer));
    if (heap == NULL) {
        return false;
    }
    timers->heap = heap;
    timers->capacity = capacity;
    return true;
}

static void
sweep(Timers *timers)
{
    size_t length = timers->length;
    timers->length = timers->gaps = 0;
    for (size_t i = 0; i < length; i++) {
        if (timers->heap[i].handle != NULL) {
            rise(timers, timers->length++, timers->heap[i]);
        }
    }
}

static inline void
tidy(Timers *timers)
{
    if (timers->gaps > timers->length / 2) {
        sweep(timers);
    }
    if (unlikely(timers->capacity > KEPT_CAPACITY) && timers->length < timers->capacity / 4) {
        resize(timers, timers->capacity / 2); /* Failing to shrink does no harm. */
    }
}

bool
timers_add(Timers *timers, Handle *handle)
{
    assert(handle->heap_position == 0 && !handle->cancelled);
    if (timers->length == timers->capacity &&
        !resize(timers, Py_MAX(FIRST_CAPACITY, timers->capacity * 2))) {
        return false;
    }
    /* NaN has no place in an order, and asyncio finds it due. Adding 0 turns -0 into 0. */
    Deadline deadline = {.seconds = isnan(handle->when) ? -INFINITY : handle->when + 0.0};
    Timer timer = {flip_if_negative(deadline).bits, timers->next_sequence++, handle};
    Py_INCREF(handle);
    rise(timers, timers->length++, timer);
    return true;
}

void
timers_cancel(Timers *timers, Handle *handle)
{
    assert(timers->heap[handle->heap_position - 1].handle == handle);
    timers->heap[handle->heap_position - 1].handle = NULL;
    handle->heap_position = 0;
    timers->gaps++;
    tidy(timers);
}

double
timers_next(const Timers *timers)
{
    assert(timers->length > timers->gaps);
    return flip_if_negative((Deadline){.bits = timers->heap[0].deadline}).seconds;
}

Handle *
timers_pop(Timers *timers)
{
    Handle *handle = timers->heap[0].handle;
    if (handle == NULL) {
        timers->gaps--;
    } else {
        handle->heap_position = 0;
    }
    Timer last = timers->heap[--timers->length];
    if (timers->length > 0) {
        rise(timers, sink(timers), last);
    }
    tidy(timers);
    return handle;
}

bool
timers_has_due(Timers *timers, double limit)
{
    if (timers->length == 0 || !(timers_next(timers) < limit)) {
        return false;
    }
    /* Gaps that are not yet due go too, or the loop would wake up for each of them. */
    while (timers->heap[0].handle == NULL) {
        timers_pop(timers);
    }
    return timers_next(timers) < limit;
}
