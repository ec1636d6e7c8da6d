#include "io/cork.h"

#include "platform.h"

/* The streak needed grows fourfold with each wrong guess, up to 3 * 4**4 turns. */
enum { FIRST_STREAK = 3, MOST_WRONG_GUESSES = 4 };

/* A program that works or blocks for longer between its writes wants each one to leave. */
#define LONGEST_HOLD 0.002

static void
note_wrong_guess(Cork *cork)
{
    cork->streak = 0;
    cork->wrong_guesses += cork->wrong_guesses < MOST_WRONG_GUESSES;
}

static void
begin_turn(Cork *cork, uint64_t turn)
{
    bool repeated = cork->writes == cork->expected && cork->writes < UINT8_MAX && !cork->was_slow;
    cork->streak = repeated ? cork->streak + (cork->streak < UINT16_MAX) : 0;
    cork->expected = cork->writes;
    cork->writes = 0;
    cork->was_slow = false;
    cork->turn = turn;
    if (cork->expected > 1) {
        cork->began = platform_monotonic();
    }
}

bool
cork_expects_more(Cork *cork, uint64_t turn)
{
    if (cork->turn != turn) {
        begin_turn(cork, turn);
    }
    cork->writes += cork->writes < UINT8_MAX;
    if (cork->writes > 1 && cork->writes <= cork->expected &&
        platform_monotonic() - cork->began > LONGEST_HOLD) {
        cork->was_slow = true;
        cork->streak = 0;
    }
    return cork->writes < cork->expected && cork->streak >= FIRST_STREAK
                                                                << (2 * cork->wrong_guesses);
}

void
cork_push(Cork *cork, int fd)
{
    if (cork->is_holding) {
        cork->is_holding = false;
        platform_push(fd);
        note_wrong_guess(cork);
    }
}
