/* The floor for echo: libev, one receive and one send per message, no interpreter.
 *
 *   echo_floor tcp|udp     (prints its port on 127.0.0.1, and serves until its input ends)
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <ev.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    ev_io watcher;
    char *backlog; /* what a full socket refused; reading stops until it has gone */
    size_t backlog_sent, backlog_size;
} Connection;

static char buffer[256 * 1024];

static void
die(const char *what)
{
    fprintf(stderr, "echo_floor: %s (%s)\n", what, strerror(errno));
    exit(1);
}

static void
hang_up(struct ev_loop *loop, Connection *connection)
{
    ev_io_stop(loop, &connection->watcher);
    close(connection->watcher.fd);
    free(connection->backlog);
    free(connection);
}

static void
wait_for(struct ev_loop *loop, Connection *connection, int events)
{
    ev_io_stop(loop, &connection->watcher);
    ev_io_modify(&connection->watcher, events);
    ev_io_start(loop, &connection->watcher);
}

/* Returns the number of bytes that the socket took, or -1 if the peer is gone. */
static ssize_t
send_some(Connection *connection, const char *data, size_t size)
{
    ssize_t sent = send(connection->watcher.fd, data, size, MSG_NOSIGNAL);
    return sent < 0 && errno == EAGAIN ? 0 : sent;
}

/* Like echo(), returns false once the connection is over. */
static bool
send_backlog(struct ev_loop *loop, Connection *connection)
{
    ssize_t sent = send_some(connection, connection->backlog + connection->backlog_sent,
                             connection->backlog_size - connection->backlog_sent);
    if (sent < 0) {
        return false;
    }
    connection->backlog_sent += sent;
    if (connection->backlog_sent == connection->backlog_size) {
        free(connection->backlog);
        connection->backlog = NULL;
        wait_for(loop, connection, EV_READ);
    }
    return true;
}

static bool
echo(struct ev_loop *loop, Connection *connection)
{
    ssize_t received = recv(connection->watcher.fd, buffer, sizeof buffer, 0);
    if (received <= 0) {
        return received < 0 && errno == EAGAIN;
    }
    ssize_t sent = send_some(connection, buffer, received);
    if (sent < 0) {
        return false;
    }
    if (sent < received) {
        connection->backlog_sent = 0;
        connection->backlog_size = received - sent;
        connection->backlog = malloc(connection->backlog_size);
        if (connection->backlog == NULL) {
            die("malloc");
        }
        memcpy(connection->backlog, buffer + sent, connection->backlog_size);
        wait_for(loop, connection, EV_WRITE);
    }
    return true;
}

static void
on_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
    Connection *connection = (Connection *)watcher;
    if (!(events & EV_WRITE ? send_backlog(loop, connection) : echo(loop, connection))) {
        hang_up(loop, connection);
    }
}

static void
on_connection(struct ev_loop *loop, ev_io *listener, int events)
{
    int fd;
    while ((fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK)) >= 0) {
        Connection *connection = calloc(1, sizeof *connection);
        if (connection == NULL) {
            die("calloc");
        }
        ev_io_init(&connection->watcher, on_ready, fd, EV_READ);
        ev_io_start(loop, &connection->watcher);
    }
    if (errno != EAGAIN && errno != ECONNABORTED) {
        die("accept");
    }
}

static void
on_datagram(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct sockaddr_in peer;
    socklen_t length = sizeof peer;
    ssize_t size;
    while ((size = recvfrom(watcher->fd, buffer, sizeof buffer, 0, &peer, &length)) >= 0) {
        if (sendto(watcher->fd, buffer, size, 0, &peer, length) != size) {
            die("sendto");
        }
    }
}

static void
on_end_of_input(struct ev_loop *loop, ev_io *watcher, int events)
{
    ev_break(loop, EVBREAK_ALL);
}

int
main(int argc, char **argv)
{
    if (argc != 2) {
        die("usage: echo_floor tcp|udp");
    }
    bool udp = !strcmp(argv[1], "udp");
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int on = 1, fd = socket(AF_INET, (udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK, 0);
    if (bind(fd, &address, length) || getsockname(fd, &address, &length)) {
        die("bind");
    }
    /* Accepted sockets inherit TCP_NODELAY. */
    if (!udp && (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) || listen(fd, 4096))) {
        die("listen");
    }
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);

    struct ev_loop *loop = ev_loop_new(EVFLAG_AUTO);
    if (loop == NULL) {
        die("ev_loop_new");
    }
    ev_io server, input;
    ev_io_init(&server, udp ? on_datagram : on_connection, fd, EV_READ);
    ev_io_init(&input, on_end_of_input, STDIN_FILENO, EV_READ);
    ev_io_start(loop, &server);
    ev_io_start(loop, &input);
    ev_run(loop, 0);
    return 0;
}
