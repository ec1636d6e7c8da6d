/* The profiler's calls that only Linux has. None needs the GIL. */
#pragma once

#include "support/platform.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

static inline pid_t
platform_thread_id(void)
{
    return (pid_t)syscall(SYS_gettid);
}

/* Changes at each tick of the kernel, 1 to 10 ms apart, and is far cheaper to read than the time.
 */
static inline long
platform_tick(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (now.tv_sec << 30) + now.tv_nsec;
}

static inline double
platform_cpu_time(clockid_t clock)
{
    struct timespec used = {0};
    clock_gettime(clock, &used);
    return (double)used.tv_sec + ((double)used.tv_nsec / 1e9);
}

/* Times that the calling thread has gone to sleep, as opposed to being preempted. */
static inline long
platform_count_sleeps(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

typedef enum {
    THREAD_UNSEEN,
    THREAD_RUNNABLE, /* on a CPU, or waiting for one */
    THREAD_ASLEEP,   /* and we cannot tell on what */
    THREAD_IN_CALL,  /* asleep, but not on a lock */
    THREAD_ON_LOCK,
} ThreadActivity;

static inline bool
platform_read_thread_file(pid_t thread, const char *name, char *text, size_t size)
{
    (void)snprintf(text, size, "/proc/self/task/%d/%s", thread, name);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    ssize_t length = read(fd, text, size - 1);
    close(fd);
    text[Py_MAX(length, 0)] = '\0';
    return length > 0;
}

/* What a thread of this process is doing. For THREAD_ON_LOCK, `*lock` is an address inside it. */
static inline ThreadActivity
platform_thread_activity(pid_t thread, uintptr_t *lock)
{
    char text[256];
#ifdef __GLIBC__ /* musl's condition variables wait on the waiter's own stack. */
    if (platform_read_thread_file(thread, "syscall", text, sizeof text)) {
        char *arguments;
        long call = strtol(text, &arguments, 10);
        *lock = strtoull(arguments, NULL, 16);
        return arguments == text   ? THREAD_RUNNABLE
               : call == SYS_futex ? THREAD_ON_LOCK
                                   : THREAD_IN_CALL;
    }
#endif
    /* After setuid(), that file belongs to root. */
    const char *name_end =
        platform_read_thread_file(thread, "stat", text, sizeof text) ? strrchr(text, ')') : NULL;
    if (name_end == NULL) {
        return THREAD_UNSEEN;
    }
    return strncmp(name_end, ") R", 3) == 0 ? THREAD_RUNNABLE : THREAD_ASLEEP;
}

/* Whether this code or static data is part of our extension. */
static inline bool
platform_is_ours(const void *address)
{
    static const char own;
    Dl_info ours, theirs;
    return dladdr(&own, &ours) && dladdr(address, &theirs) && ours.dli_fbase == theirs.dli_fbase;
}

/* The user at the other end of a Unix socket, or -1. */
static inline uid_t
platform_peer_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ? (uid_t)-1 : peer.uid;
}

/* Send this process a signal, marked SI_TIMER, after a time. Safe in a signal handler. */
static inline void
platform_signal_later(int number, int seconds)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = number};
    int timer;
    if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) == 0) {
        syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){.it_value.tv_sec = seconds},
                NULL);
    }
}
