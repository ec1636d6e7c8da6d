/* Guessing that more writes follow in this turn, so that the kernel sends one packet for them all.
 *
 * Once a connection has settled into k quick writes per writing turn, the first k - 1 are sent
 * with MSG_MORE. The bytes are in the kernel either way. If the last write does not come, the
 * owner pushes them out when the turn ends. */
#pragma once

#include "state.h"

typedef struct {
    uint64_t turn;   /* the last in which it wrote */
    double began;    /* when that turn's first write was made */
    uint16_t streak; /* how many writing turns in a row had `expected` writes */
    uint8_t writes;
    uint8_t expected;
    uint8_t wrong_guesses;
    bool was_slow;
    bool is_holding; /* the last send had MSG_MORE */
} Cork;

/* Count a write in `turn`, and return whether another is expected to follow it at once. */
bool cork_expects_more(Cork *cork, uint64_t turn);

/* Send what is held, if anything is, and become slower to guess again. */
void cork_push(Cork *cork, int fd);
