/* Preloaded into a test's own interpreter, this makes chosen system calls fail or fall short. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <unistd.h>

/* <sys/socket.h> declares some of these calls with types that a plain definition cannot match. */
struct message {
    void *name;
    unsigned name_length;
    struct iovec *vectors;
    size_t vector_count;
    void *control;
    size_t control_length;
    int flags;
};

enum { MOST_VECTORS = 1024 };

static struct {
    char calls[128];
    int error;
    size_t limit;
    long spared, period, seen, injected;
} plan;

/* `calls` is like " send recv ". The first `spared` of them pass; then one in every `period` is
 * hit, or only one if that is 0. It fails with `error`; or, for 0, moves at most `limit` bytes. */
void
faults_plan(const char *calls, int error, size_t limit, long spared, long period)
{
    memset(&plan, 0, sizeof plan);
    strncpy(plan.calls, calls, sizeof plan.calls - 1);
    plan.error = error;
    plan.limit = limit;
    plan.spared = spared;
    plan.period = period;
}

long
faults_injected(void)
{
    return plan.injected;
}

static bool
is_hit(const char *call)
{
    if (strstr(plan.calls, call) == NULL) {
        return false;
    }
    long position = plan.seen++ - plan.spared;
    bool hit = position == 0 || (position > 0 && plan.period > 0 && position % plan.period == 0);
    plan.injected += hit;
    return hit;
}

static size_t
shorten(const struct iovec *vectors, size_t count, struct iovec *shortened)
{
    size_t kept = 0;
    for (size_t left = plan.limit; kept < count && left > 0; kept++) {
        shortened[kept] = vectors[kept];
        if (shortened[kept].iov_len > left) {
            shortened[kept].iov_len = left;
        }
        left -= shortened[kept].iov_len;
    }
    return kept;
}

#define INTERCEPT(type, name, parameters, arguments, fall_short)                                   \
    type name parameters                                                                           \
    {                                                                                              \
        static type(*real) parameters;                                                             \
        if (real == NULL) {                                                                        \
            real = dlsym(RTLD_NEXT, #name);                                                        \
        }                                                                                          \
        if (is_hit(" " #name " ")) {                                                               \
            if (plan.error != 0) {                                                                 \
                errno = plan.error;                                                                \
                return -1;                                                                         \
            }                                                                                      \
            fall_short;                                                                            \
        }                                                                                          \
        return real arguments;                                                                     \
    }

#define CUT_SIZE (size = size < plan.limit ? size : plan.limit)

static struct iovec shortened[MOST_VECTORS];
static struct message shorter;

static const struct message *
cut_message(const struct message *message)
{
    shorter = *message;
    shorter.vectors = shortened;
    shorter.vector_count = shorten(message->vectors, message->vector_count, shortened);
    return &shorter;
}

// clang-format off
INTERCEPT(ssize_t, send, (int fd, const void *data, size_t size, int flags),
          (fd, data, size, flags), CUT_SIZE)
INTERCEPT(ssize_t, recv, (int fd, void *data, size_t size, int flags),
          (fd, data, size, flags), CUT_SIZE)
INTERCEPT(ssize_t, read, (int fd, void *data, size_t size), (fd, data, size), CUT_SIZE)
INTERCEPT(ssize_t, sendmsg, (int fd, const struct message *message, int flags),
          (fd, message, flags), message = cut_message(message))
INTERCEPT(ssize_t, recvmsg, (int fd, const struct message *message, int flags),
          (fd, message, flags), message = cut_message(message))
INTERCEPT(ssize_t, writev, (int fd, const struct iovec *vectors, int count), (fd, vectors, count),
          (count = (int)shorten(vectors, (size_t)count, shortened), vectors = shortened))
INTERCEPT(ssize_t, sendto,
          (int fd, const void *data, size_t size, int flags, const void *to, unsigned length),
          (fd, data, size, flags, to, length), )
INTERCEPT(ssize_t, recvfrom,
          (int fd, void *data, size_t size, int flags, void *from, unsigned *length),
          (fd, data, size, flags, from, length), )
INTERCEPT(int, accept4, (int fd, void *peer, unsigned *length, int flags),
          (fd, peer, length, flags), )
INTERCEPT(int, shutdown, (int fd, int how), (fd, how), )
INTERCEPT(int, eventfd, (unsigned count, int flags), (count, flags), )
INTERCEPT(int, epoll_wait, (int fd, void *events, int count, int timeout),
          (fd, events, count, timeout), )
// clang-format on

int
epoll_ctl(int set, int operation, int fd, void *event)
{
    if (is_hit(" epoll_ctl ")) {
        errno = plan.error;
        return -1;
    }
    return (int)syscall(SYS_epoll_ctl, set, operation, fd, event);
}

atomic_int faults_slow_lookups, faults_lookups_may_end;

/* The name "slow" is localhost, once the test allows it. */
int
getaddrinfo(const char *host, const char *port, const void *hints, void *found)
{
    if (host != NULL && strcmp(host, "slow") == 0) {
        faults_slow_lookups++;
        while (!faults_lookups_may_end) {
            usleep(1000);
        }
        host = "localhost";
    }
    int (*real)(const char *, const char *, const void *, void *) = dlsym(RTLD_NEXT, "getaddrinfo");
    return real(host, port, hints, found);
}
