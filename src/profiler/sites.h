/* Names the loop's work for the recorder: by the user's coroutine, callback or protocol method.
 *
 * Naming never raises: what cannot be named goes to SITE_UNKNOWN. It may run Python code. */
#pragma once

#include "loop/ready.h"

/* Whose code it is. Of several candidates, the highest names the work. */
typedef enum { ORIGIN_ASYNCIO, ORIGIN_LIBRARY, ORIGIN_DECORATOR, ORIGIN_USER } Origin;

enum { SITE_UNKNOWN = 0, MAX_SITES = 1 << 14, MAX_PROTOCOL_METHODS = 32 };

/* A function that has held the loop, and its totals in seconds. */
typedef struct {
    const void *key;
    PyObject *owner; /* keeps `key` alive: a code object or a class; NULL for a builtin */
    PyObject *name;  /* NULL if `owner` is a code object */
    Origin origin;
    uint64_t steps;
    double held, longest, waited;
} Site;

/* Of a fixed size, so that code made at run time cannot make it grow. Starts zeroed. */
typedef struct {
    PyObject *asyncio_folders, *library_folders; /* tuples of prefixes of file names */
    uint32_t count;                              /* not counting SITE_UNKNOWN */
    struct {
        const char *text;
        PyObject *name;
    } protocol_methods[MAX_PROTOCOL_METHODS];
    uint16_t hash_table[MAX_SITES * 2];
    Site all[MAX_SITES];
} Sites;

/* What one step runs. */
typedef struct {
    uint32_t site;
    uint32_t await_site; /* where a coroutine resumes; SITE_UNKNOWN for any other step */
    int await_offset;    /* in that site's bytecode */
} Work;

int sites_init(void);
int sites_traverse(Sites *sites, visitproc visit, void *arg);
void sites_clear(Sites *sites);

/* `*coroutine` becomes a new reference if the entry is a task's step, otherwise NULL. */
Work sites_name_entry(Sites *sites, const Entry *entry, PyObject **coroutine);
Work sites_name_task(Sites *sites, PyObject *task, PyObject **coroutine);
Work sites_name_coroutine(Sites *sites, PyObject *coroutine);
uint32_t sites_name_code(Sites *sites, PyCodeObject *code);

/* The better name of the two, or `first` if they are level. */
static inline uint32_t
sites_better(const Sites *sites, uint32_t first, uint32_t second)
{
    bool higher = sites->all[second].origin > sites->all[first].origin;
    return (higher || first == SITE_UNKNOWN) ? second : first;
}
