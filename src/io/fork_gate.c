#include "io/fork_gate.h"

#include "support/platform.h"

#include <pthread.h>
#include <stdatomic.h>

/* A lookup that is older than this waits for a name server, and holds no lock meanwhile. */
#define LONGEST_WAIT 0.1

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static double last_entry; /* under the mutex */
static atomic_int inside;

static void
close_for_fork(void)
{
    pthread_mutex_lock(&gate);
    while (inside > 0 && platform_monotonic() < last_entry + LONGEST_WAIT) {
        nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
    }
}

static void
open_in_parent(void)
{
    pthread_mutex_unlock(&gate);
}

static void
open_in_child(void)
{
    inside = 0;
    pthread_mutex_unlock(&gate);
}

static void
watch_for_forks(void)
{
    pthread_atfork(close_for_fork, open_in_parent, open_in_child);
}

void
fork_gate_enter(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_forks);
    pthread_mutex_lock(&gate);
    inside++;
    last_entry = platform_monotonic();
    pthread_mutex_unlock(&gate);
}

void
fork_gate_leave(void)
{
    assert(inside > 0);
    inside--;
}
