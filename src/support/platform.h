/* The calls that only Linux has. A port replaces this file. Failures are -1 with errno set. */
#pragma once

#include "cpython/compat.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifndef SIOCOUTQNSD /* musl has it in <sys/ioctl.h> */
#include <linux/sockios.h>
#endif

/* Headers before Linux 5.3 lack it. It has this number on every processor but Alpha and MIPS. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

#define PLATFORM_CLOCK_RESOLUTION 1e-9
#define PLATFORM_SEND_FLAGS (MSG_NOSIGNAL | MSG_DONTWAIT)
/* As the type of a Python socket, it also sets the timeout to zero, with no system call. */
#define PLATFORM_NONBLOCKING_STREAM (SOCK_STREAM | SOCK_NONBLOCK)

typedef struct {
    long long resident_bytes;
    long long spare_descriptors; /* at most: those from the lowest free number up to the limit */
} PlatformUsage;

/* It keeps no descriptor, and fails if none is free or /proc is not mounted. */
static inline int
platform_usage(PlatformUsage *usage)
{
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return -1;
    }
    char text[64] = "";
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    const char *second_field = strchr(text, ' ');
    struct rlimit limit;
    if (length < 0 || second_field == NULL || getrlimit(RLIMIT_NOFILE, &limit) < 0) {
        return -1;
    }
    usage->resident_bytes = strtoll(second_field, NULL, 10) * sysconf(_SC_PAGESIZE);
    usage->spare_descriptors = (long long)Py_MIN(limit.rlim_cur, INT_MAX) - fd;
    return 0;
}

/* malloc keeps freed blocks resident while their neighbours live. Returns whether it can be asked
 * to give them back, which musl's cannot. */
static inline bool
platform_return_free_memory(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
    return true;
#else
    return false;
#endif
}

/* The clock of time.monotonic(), rounded as it rounds. */
static inline double
platform_monotonic(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)((now.tv_sec * 1000000000LL) + now.tv_nsec) / 1e9;
}

/* A set of watched descriptors, which is itself a descriptor that turns readable with any of them.
 * An event comes for as long as its descriptor is ready, or only ONCE until the next change. */
typedef struct epoll_event PlatformEvent;
enum { PLATFORM_READ = EPOLLIN, PLATFORM_WRITE = EPOLLOUT, PLATFORM_ONCE = EPOLLONESHOT };

static inline int
platform_set_open(void)
{
    return epoll_create1(EPOLL_CLOEXEC);
}

/* EEXIST if that file is in the set under that number. */
static inline int
platform_set_add(int set, int fd, uint32_t events, uint64_t token)
{
    return epoll_ctl(set, EPOLL_CTL_ADD, fd, &(PlatformEvent){events, {.u64 = token}});
}

/* ENOENT if it is not. */
static inline int
platform_set_change(int set, int fd, uint32_t events, uint64_t token)
{
    return epoll_ctl(set, EPOLL_CTL_MOD, fd, &(PlatformEvent){events, {.u64 = token}});
}

static inline int
platform_set_remove(int set, int fd)
{
    return epoll_ctl(set, EPOLL_CTL_DEL, fd, &(PlatformEvent){0});
}

/* Returns the number of events. It waits no less than `seconds` for the first. */
static inline int
platform_set_wait(int set, PlatformEvent *events, int room, double seconds)
{
    return epoll_wait(set, events, room, (int)((seconds * 1e3) + 0.999999));
}

static inline uint64_t
platform_event_token(const PlatformEvent *event)
{
    return event->data.u64;
}

/* An error or a hang-up counts for both sides. */
static inline uint32_t
platform_event_sides(const PlatformEvent *event)
{
    return (event->events & (EPOLLERR | EPOLLHUP)) ? EPOLLIN | EPOLLOUT : event->events;
}

/* A descriptor that any thread can make readable. */
static inline int
platform_waker_open(void)
{
    return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

static inline void
platform_waker_signal(int fd)
{
    eventfd_write(fd, 1);
}

static inline void
platform_waker_drain(int fd)
{
    eventfd_t count;
    eventfd_read(fd, &count);
}

/* The new socket is non-blocking and close-on-exec. */
static inline int
platform_accept(int fd, struct sockaddr *address, socklen_t *length)
{
    return accept4(fd, address, length, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

/* Returns how much was sent, which is 0 only at the end of the file, or fails with EAGAIN if the
 * socket took nothing. The file's own position stays as it is. */
static inline ssize_t
platform_send_file(int socket, int file, off_t position, size_t size)
{
    return sendfile(socket, file, &position, size);
}

/* It is non-blocking and close-on-exec. */
static inline int
platform_open_stream(int family, int protocol)
{
    return socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);
}

static inline int
platform_socket_family(int fd)
{
    int family = -1;
    getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    return family;
}

/* How many written bytes have not yet left for the peer. A reset would lose them. Never fails. */
static inline size_t
platform_unsent_size(int fd)
{
    int size = 0;
    return ioctl(fd, SIOCOUTQNSD, &size) < 0 ? 0 : (size_t)size;
}

/* With SO_LINGER, close() waits for the peer, even on a non-blocking socket. */
static inline bool
platform_close_may_wait(int socket)
{
    struct linger linger;
    socklen_t size = sizeof linger;
    return getsockopt(socket, SOL_SOCKET, SO_LINGER, &linger, &size) == 0 && linger.l_onoff != 0 &&
           linger.l_linger != 0;
}

/* Whether a Unix socket's path is a name outside the file system, which Python gives as bytes. */
static inline bool
platform_is_abstract_path(const char *path, size_t size)
{
    return size > 0 && path[0] == '\0';
}

/* Returns `length`, which the BSDs also want inside the address. */
static inline socklen_t
platform_finish_address(struct sockaddr *address, socklen_t length)
{
    return length;
}

static inline int
platform_set_nodelay(int fd, int on)
{
    return setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

/* A descriptor that turns readable when the child exits. Some Pythons lack os.pidfd_open. */
static inline int
platform_open_child(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}
