/* getaddrinfo() takes locks in the C library that fork() does not reset, so a child forked at that
 * moment would hang in its first lookup. A fork therefore waits for those inside this gate. */
#pragma once

/* Blocks while a fork is under way. */
void fork_gate_enter(void);

/* Any thread may leave for the one that entered. */
void fork_gate_leave(void);
