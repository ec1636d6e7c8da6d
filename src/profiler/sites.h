/* Names the loop's work for the recorder: by the user's coroutine, callback or protocol method.
 *
 * Naming never raises: what cannot be named goes to SITE_UNKNOWN. It may run Python code. */
#pragma once

#include "loop/ready.h"

/* Whose code it is. Of several candidates, the highest names the work. */
typedef enum { ORIGIN_ASYNCIO, ORIGIN_LIBRARY, ORIGIN_DECORATOR, ORIGIN_USER } Origin;

/* Every table starts with these. */
enum { SITE_UNKNOWN, SITE_LOOP, SITE_COLLECTOR, SITE_GIL };

enum { MAX_SITES = 1 << 14, MAX_PROTOCOL_METHODS = 32 };

/* In seconds. */
typedef struct {
    uint64_t steps;
    double held, longest, waited;
} Totals;

/* A function that has held the loop, or an await at which tasks have been suspended. */
typedef struct {
    const void *key;
    PyObject *owner; /* keeps `key` alive: a code object, a class or a name; may be NULL */
    PyObject *name;  /* NULL if `owner` is a code object */
    int line;
    Origin origin;
    bool is_await;
    Totals steady, startup;
} Site;

/* Of a fixed size, so that code made at run time cannot make it grow. */
typedef struct {
    PyObject *asyncio_folders, *library_folders; /* tuples of prefixes of file names */
    uint32_t count;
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
} Work;

/* NULL if there is no memory. */
Sites *sites_new(PyObject *asyncio_folders, PyObject *library_folders);
int sites_traverse(Sites *sites, visitproc visit, void *arg);
void sites_free(Sites *sites);

/* (name, file or None, line, is asyncio's), or NULL with an exception. */
PyObject *sites_describe(const Sites *sites, uint32_t index);

/* All the totals so far were start-up's. */
void sites_end_startup(Sites *sites);

/* A new reference to the task of which the entry is a step, or NULL. Runs no Python code. */
PyObject *sites_find_task(const Entry *entry);

Work sites_name_entry(Sites *sites, const Entry *entry);
Work sites_name_task(Sites *sites, PyObject *task);
uint32_t sites_name_code(Sites *sites, PyCodeObject *code);
Origin sites_origin(const Sites *sites, PyCodeObject *code);

/* The better name of the two, or `first` if they are level. */
static inline uint32_t
sites_better(const Sites *sites, uint32_t first, uint32_t second)
{
    bool higher = sites->all[second].origin > sites->all[first].origin;
    return (higher || first == SITE_UNKNOWN) ? second : first;
}

/* Add a step that stands for `weight` like it. */
static inline void
totals_add(Totals *totals, double held, double waited, uint32_t weight)
{
    totals->steps += weight;
    totals->held += held * weight;
    totals->waited += waited;
    totals->longest = Py_MAX(totals->longest, held);
}
