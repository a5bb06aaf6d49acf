// What the parts of the runtime share.
#ifndef DECLOPS_INTERNAL_H
#define DECLOPS_INTERNAL_H

#include <declops/runtime.h>

#include "platform.h"

#pragma GCC visibility push(default)
#include "api.h"
#pragma GCC visibility pop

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

#endif
