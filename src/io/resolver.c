#include "io/resolver.h"

#include "io/fork_gate.h"
#include "support/platform.h"

#include <pthread.h>
#include <signal.h>

/* As many as asyncio's executor would use. */
enum { SPARE_THREADS = 4, MOST_THREADS = 32 };

typedef struct {
    Lookup *first, *last;
    size_t length;
} Line;

struct Resolver {
    pthread_mutex_t mutex; /* for all that changes */
    pthread_cond_t has_work;
    Line waiting, finished;
    pthread_t threads[MOST_THREADS];
    size_t thread_count, most_threads, busy_threads;
    int owners; /* the threads, and the loop until it closes */
    int waker;
    pid_t pid;
    bool closed;
};

Answer
query_answer(const Query *query)
{
    struct addrinfo *found = NULL;
    fork_gate_enter();
    int error = getaddrinfo(query->has_host ? query->host : NULL,
                            query->has_port ? query->port : NULL, &query->hints, &found);
    fork_gate_leave();
    return (Answer){error == 0 ? found : NULL, error, errno};
}

void
lookup_release(Lookup *lookup)
{
    if (atomic_fetch_sub(&lookup->owners, 1) == 1) {
        if (lookup->answer.addresses != NULL) {
            freeaddrinfo(lookup->answer.addresses);
        }
        free(lookup);
    }
}

static void
line_append(Line *line, Lookup *lookup)
{
    lookup->next = NULL;
    *(line->length++ == 0 ? &line->first : &line->last->next) = lookup;
    line->last = lookup;
}

static Lookup *
line_pop(Line *line)
{
    Lookup *lookup = line->first;
    if (lookup != NULL) {
        line->first = lookup->next;
        line->length--;
    }
    return lookup;
}

static void
line_release(Line *line)
{
    while (line->length > 0) {
        lookup_release(line_pop(line));
    }
}

static void
unlock_and_release(Resolver *self)
{
    assert(self->owners > 0);
    bool is_last = --self->owners == 0;
    pthread_mutex_unlock(&self->mutex);
    if (!is_last) {
        return;
    }
    line_release(&self->waiting);
    line_release(&self->finished);
    pthread_cond_destroy(&self->has_work);
    pthread_mutex_destroy(&self->mutex);
    free(self);
}

static void *
work(void *argument)
{
    Resolver *self = argument;
    fork_gate_leave();
    pthread_mutex_lock(&self->mutex);
    while (!self->closed) {
        assert(self->busy_threads < self->thread_count);
        Lookup *lookup = line_pop(&self->waiting);
        if (lookup == NULL) {
            pthread_cond_wait(&self->has_work, &self->mutex);
            continue;
        }
        if (atomic_load(&lookup->owners) == 1) {
            lookup_release(lookup);
            continue;
        }
        self->busy_threads++;
        pthread_mutex_unlock(&self->mutex);
        lookup->answer = query_answer(&lookup->query);
        lookup->is_answered = true;
        pthread_mutex_lock(&self->mutex);
        self->busy_threads--;
        line_append(&self->finished, lookup);
        if (self->finished.length == 1 && !self->closed) {
            platform_waker_signal(self->waker);
        }
    }
    unlock_and_release(self);
    return NULL;
}

/* Signals must go to a thread that can run Python's handlers, and end the loop's wait. */
static void
add_thread(Resolver *self)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    fork_gate_enter(); /* A thread's start takes locks too. It leaves once it runs. */
    if (pthread_create(&self->threads[self->thread_count], NULL, work, self) == 0) {
        self->thread_count++;
        self->owners++;
    } else {
        fork_gate_leave();
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

Resolver *
resolver_open(void)
{
    Resolver *self = malloc(sizeof(Resolver));
    int waker = self == NULL ? -1 : platform_waker_open();
    if (waker < 0) {
        free(self);
        return NULL;
    }
    long cores = sysconf(_SC_NPROCESSORS_ONLN);
    *self = (Resolver){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .most_threads = (size_t)Py_MIN(MOST_THREADS, Py_MAX(cores, 1) + SPARE_THREADS),
        .owners = 1,
        .waker = waker,
        .pid = getpid(),
    };
    return self;
}

int
resolver_descriptor(Resolver *resolver)
{
    return resolver->waker;
}

/* A forked child has none of the threads, and one of them may have held the mutex. */
static bool
lock_unless_forked(Resolver *self)
{
    return self->pid == getpid() && pthread_mutex_lock(&self->mutex) == 0;
}

Lookup *
resolver_start(Resolver *resolver, const Query *query)
{
    Lookup *lookup = malloc(sizeof(Lookup));
    if (lookup == NULL || !lock_unless_forked(resolver)) {
        free(lookup);
        return NULL;
    }
    if (resolver->busy_threads + resolver->waiting.length >= resolver->thread_count &&
        resolver->thread_count < resolver->most_threads) {
        add_thread(resolver);
    }
    if (resolver->thread_count == 0) {
        free(lookup);
        lookup = NULL;
    } else {
        *lookup = (Lookup){.owners = 2, .query = *query};
        line_append(&resolver->waiting, lookup);
    }
    pthread_mutex_unlock(&resolver->mutex);
    pthread_cond_signal(&resolver->has_work);
    return lookup;
}

Lookup *
resolver_take_finished(Resolver *resolver)
{
    if (!lock_unless_forked(resolver)) {
        return NULL;
    }
    Lookup *lookup = line_pop(&resolver->finished);
    if (lookup == NULL) {
        platform_waker_drain(resolver->waker);
    }
    pthread_mutex_unlock(&resolver->mutex);
    return lookup;
}

void
resolver_close(Resolver *resolver)
{
    bool is_locked = lock_unless_forked(resolver);
    close(resolver->waker);
    if (!is_locked) {
        return;
    }
    resolver->closed = true;
    bool is_idle = resolver->busy_threads == 0;
    pthread_cond_broadcast(&resolver->has_work);
    pthread_mutex_unlock(&resolver->mutex);
    /* Idle threads are gone on return, so that a fork() that follows finds none. */
    for (size_t i = 0; i < resolver->thread_count; i++) {
        is_idle ? pthread_join(resolver->threads[i], NULL) : pthread_detach(resolver->threads[i]);
    }
    pthread_mutex_lock(&resolver->mutex);
    unlock_and_release(resolver);
}
