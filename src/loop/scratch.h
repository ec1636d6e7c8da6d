/* Buffers for one read, which a loop's transports share. Loop thread only.
 *
 * A buffer is borrowed for as long as its bytes are in use, since a protocol's callback may read
 * again meanwhile: through an eager task, TLS, or a nested run of the loop. */
#pragma once

#include "loop/loop.h"

/* The most that one read takes; and with room for what TLS has left over from the read before. */
enum { SCRATCH_SIZE = 256 * 1024, SCRATCH_CAPACITY = SCRATCH_SIZE + (48 * 1024) };

/* NULL with an exception if there is no memory. */
static inline char *
scratch_take(Loop *loop)
{
    char *buffer = loop->spare_scratch_count > 0 ? loop->spare_scratch[--loop->spare_scratch_count]
                                                 : PyMem_RawMalloc(SCRATCH_CAPACITY);
    return likely(buffer != NULL) ? buffer : (char *)PyErr_NoMemory();
}

/* Leaves errno and a raised exception as they are. */
static inline void
scratch_give_back(Loop *loop, char *buffer)
{
    if (likely(loop->open && loop->spare_scratch_count < MOST_SPARE_SCRATCH)) {
        loop->spare_scratch[loop->spare_scratch_count++] = buffer;
    } else {
        int earlier = errno;
        PyMem_RawFree(buffer);
        errno = earlier;
    }
}
