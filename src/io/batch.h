/* A batching loop's small writes, which a transport holds so that they leave in one system call.
 *
 * They are held above the transport's `write` operation, so TLS encrypts them together too. They
 * are no part of its write buffer, and too few to have made it pause the protocol. */
#pragma once

#include "io/transport.h"
#include "loop/deferred.h"

int batch_hold_or_write(Transport *self, const Part *parts, size_t count, const char *method);
int batch_flush(Transport *self);

/* The program's write() or writelines(). */
static inline int
batch_write(Transport *self, const Part *parts, size_t count, const char *method)
{
    return likely(!self->loop->batches_writes) ? self->ops->write(self, parts, count, method)
                                               : batch_hold_or_write(self, parts, count, method);
}

/* Call this before whatever must come after the writes so far, those to any TLS layer above
 * included. It may fail the transport. */
static inline int
batch_send_held(Transport *self)
{
    return likely(!self->loop->batches_writes) ? 0 : batch_flush(self);
}
