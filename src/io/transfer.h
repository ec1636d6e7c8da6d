/* Moving a stream's or a pipe's bytes to and from the kernel.
 *
 * That is a direct system call, with the GIL held, unless the program could tell. Then it is the
 * call that asyncio makes: a method of the socket, os.read() or os.write(). */
#pragma once

#include "io/transport.h"

/* It decides which call asyncio would make. */
typedef enum { FROM_WRITE, FROM_WRITELINES, FROM_QUEUE } SendOrigin;

/* Returns how many of the parts' `size` bytes the kernel took, which may be none, or -1. */
Py_ssize_t transfer_send(Transport *self, const Part *parts, size_t count, size_t size,
                         SendOrigin origin);

typedef enum {
    READ_DONE, /* the protocol has the bytes, or there were none yet */
    READ_EOF,
    /* These come with an exception. */
    READ_FAILED,
    GET_BUFFER_FAILED,
    BUFFER_UPDATED_FAILED,
    DATA_RECEIVED_FAILED,
} ReadOutcome;

/* Read once, and deliver. As in asyncio, a busy connection gets no more in a turn. */
ReadOutcome transfer_receive(Transport *self);
