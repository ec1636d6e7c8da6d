/* Threads that call getaddrinfo() for one loop. They never touch Python, so they need no GIL. */
#pragma once

#include "cpython/compat.h"

#include <netdb.h>
#include <stdatomic.h>

typedef struct {
    struct addrinfo hints;
    bool has_host, has_port;
    char host[256], port[32];
} Query;

typedef struct {
    struct addrinfo *addresses; /* NULL after an error */
    int error, system_errno;
} Answer;

/* Owned by the resolver and by whoever asked. It is skipped if the asker has already let go. */
typedef struct Lookup {
    struct Lookup *next;
    atomic_int owners;
    atomic_bool is_answered; /* `answer` is the thread's until then */
    Query query;
    Answer answer;
} Lookup;

typedef struct Resolver Resolver;

/* This may block. */
Answer query_answer(const Query *query);

void lookup_release(Lookup *lookup);

/* NULL, with no exception, if there is no memory or descriptor for it. */
Resolver *resolver_open(void);

/* Readable while there are finished lookups. */
int resolver_descriptor(Resolver *resolver);

/* NULL, with no exception, if there is no memory or thread for it, or in a forked child. */
Lookup *resolver_start(Resolver *resolver, const Query *query);

/* The oldest finished lookup, for the caller to release, or NULL. */
Lookup *resolver_take_finished(Resolver *resolver);

/* It waits for idle threads to end, but not for lookups in progress. */
void resolver_close(Resolver *resolver);
