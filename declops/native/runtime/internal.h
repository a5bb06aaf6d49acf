// What the parts of the runtime share.
#ifndef DECLOPS_INTERNAL_H
#define DECLOPS_INTERNAL_H

#include <declops/runtime.h>
#include <stdbool.h>
#include <time.h>

#pragma GCC visibility push(default)
#include "api.h"
#pragma GCC visibility pop

#define CACHE_LINE 64

// The threads that one run of a program may use, and their scratch memory.
typedef struct {
    int size;
    char *scratch;
    int64_t scratch_bytes;
    char *buffer;  // the leader's; see `declops_thread_buffer`
} Team;

// Makes the calling thread the first member of `team`, until the next call.
void lead_team(Team team);

// As `declops_take_block`, for one run: any spare block that is large enough will do.
void *borrow_block(int64_t bytes);

// Starts a detached thread of the runtime's own.
bool start_thread(void *(*run)(void *), void *argument);

static inline int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

#endif
