/* Closed-loop echo client for a server on 127.0.0.1. It checks every byte that comes back, and is
 * in C so that the server is the bottleneck.
 *
 *   echo_load tcp|tls|udp|churn|tls-churn PORT CONNECTIONS BYTES   (churn: reconnect per message)
 *
 * It connects, makes one round trip on each connection and prints their number. Then, for each
 * number on its input, it makes that many round trips and prints how many it completed.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

/* Connections opened before waiting for their replies: more could overflow the listen queue. */
#define DIAL_BATCH 256

typedef struct {
    int fd;
    SSL *ssl;
    size_t sent, received;
    bool waits_for_room;
} Connection;

static char *message, *scratch;
static size_t size;
static int poller;
static bool udp, churn;
static SSL_CTX *tls;
static struct sockaddr_in server;

static void
die(const char *what)
{
    fprintf(stderr, "echo_load: %s (%s)\n", what, strerror(errno));
    exit(1);
}

static void
watch(Connection *c, int operation)
{
    struct epoll_event event = {EPOLLIN | (c->waits_for_room ? EPOLLOUT : 0), {.ptr = c}};
    if (epoll_ctl(poller, operation, c->fd, &event)) {
        die("epoll_ctl");
    }
}

static bool
would_block(Connection *c, ssize_t result)
{
    if (c->ssl == NULL) {
        return result < 0 && errno == EAGAIN;
    }
    int error = SSL_get_error(c->ssl, result);
    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
}

static void
send_rest(Connection *c)
{
    while (c->sent < size) {
        ssize_t n = c->ssl ? SSL_write(c->ssl, message + c->sent, size - c->sent)
                           : send(c->fd, message + c->sent, size - c->sent, 0);
        if (n <= 0) {
            if (!would_block(c, n)) {
                die("send");
            }
            break;
        }
        c->sent += n;
    }
    if (c->waits_for_room != (c->sent < size)) {
        c->waits_for_room = c->sent < size;
        watch(c, EPOLL_CTL_MOD);
    }
}

static void
dial(Connection *c)
{
    int on = 1;
    /* Closing resets the connection: sockets in TIME_WAIT would use up the ports. */
    struct linger reset = {1, 0};
    *c = (Connection){.fd = socket(AF_INET, udp ? SOCK_DGRAM : SOCK_STREAM, 0)};
    if (c->fd < 0 || connect(c->fd, (struct sockaddr *)&server, sizeof server)) {
        die("connect");
    }
    if (!udp && (setsockopt(c->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) ||
                 setsockopt(c->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset))) {
        die("setsockopt");
    }
    if (tls) {
        c->ssl = SSL_new(tls);
        if (c->ssl == NULL || !SSL_set_fd(c->ssl, c->fd) || SSL_connect(c->ssl) != 1) {
            die("handshake");
        }
    }
    if (fcntl(c->fd, F_SETFL, O_NONBLOCK)) {
        die("fcntl");
    }
    watch(c, EPOLL_CTL_ADD);
}

static void
start_trip(Connection *c)
{
    if (c->fd < 0) {
        dial(c);
    }
    c->sent = c->received = 0;
    send_rest(c);
}

/* Returns true once the whole message is back. */
static bool
receive(Connection *c)
{
    do {
        errno = 0;
        ssize_t n = c->ssl ? SSL_read(c->ssl, scratch, size) : recv(c->fd, scratch, size, 0);
        if (n <= 0) {
            if (!would_block(c, n)) {
                die("the server closed the connection");
            }
            return false;
        }
        if (c->received + n > size || memcmp(scratch, message + c->received, n)) {
            die("wrong bytes echoed");
        }
        c->received += n;
    } while (c->received < size);
    return true;
}

static long
make_trips(Connection *connections, int count, long trips)
{
    long started = 0, completed = 0;
    for (; started < count && started < trips; started++) {
        start_trip(&connections[started]);
    }
    while (completed < trips) {
        struct epoll_event events[256];
        /* Spinning keeps the cost of waking this process out of the server's figure. */
        int ready = epoll_wait(poller, events, 256, 0);
        for (int i = 0; i < ready; i++) {
            Connection *c = events[i].data.ptr;
            send_rest(c);
            if (!receive(c)) {
                continue;
            }
            completed++;
            if (churn) {
                SSL_free(c->ssl);
                close(c->fd);
                c->fd = -1;
            }
            if (started < trips) {
                started++;
                start_trip(c);
            }
        }
    }
    return completed;
}

int
main(int argc, char **argv)
{
    if (argc != 5 || atoi(argv[3]) < 1 || atol(argv[4]) < 1) {
        die("usage: echo_load tcp|tls|udp|churn|tls-churn PORT CONNECTIONS BYTES");
    }
    udp = !strcmp(argv[1], "udp");
    churn = strstr(argv[1], "churn") != NULL;
    if (strstr(argv[1], "tls")) {
        tls = SSL_CTX_new(TLS_client_method());
        if (tls == NULL) {
            die("SSL_CTX_new");
        }
        SSL_CTX_set_read_ahead(tls, 1);
    }
    server = (struct sockaddr_in){AF_INET, htons(atoi(argv[2])), {htonl(INADDR_LOOPBACK)}};
    int count = atoi(argv[3]);
    size = atol(argv[4]);

    message = malloc(size);
    scratch = malloc(size);
    Connection *connections = calloc(count, sizeof *connections);
    poller = epoll_create1(0);
    if (message == NULL || scratch == NULL || connections == NULL || poller < 0) {
        die("set-up");
    }
    for (size_t i = 0; i < size; i++) {
        message[i] = i + 1 == size ? '\n' : 'a' + (i * 7 + i / 251) % 26;
    }
    signal(SIGPIPE, SIG_IGN);
    setlinebuf(stdout);

    long trips = 0;
    for (int i = 0; i < count; i++) {
        connections[i].fd = -1;
    }
    for (int i = 0; i < count; i += DIAL_BATCH) {
        int batch = count - i < DIAL_BATCH ? count - i : DIAL_BATCH;
        trips += make_trips(connections + i, batch, batch);
    }
    printf("%ld\n", trips);
    while (scanf("%ld", &trips) == 1) {
        printf("%ld\n", make_trips(connections, count, trips));
    }
    return 0;
}
