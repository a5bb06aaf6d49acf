// AddressSanitizer cannot see the edges of arrays that share an arena or a mapped block, so a
// sanitized build shows them to it. In any other build all this is nothing.
#ifndef DECLOPS_GUARDS_H
#define DECLOPS_GUARDS_H

#include <string.h>

#include "internal.h"

#ifdef DECLOPS_SANITIZE
#include <sanitizer/asan_interface.h>
#define GUARD_BYTES 1024
#else
#define ASAN_POISON_MEMORY_REGION(memory, bytes) ((void)(memory), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(memory, bytes) ((void)(memory), (void)(bytes))
#define GUARD_BYTES 0
#endif

typedef enum { FORBIDDEN, ALLOWED, UNWRITTEN } Access;

// Unwritten memory is allowed too, and is NaN in every float type, so that a read of it shows.
static inline void guard(void *memory, int64_t bytes, Access access) {
    if (access == FORBIDDEN) ASAN_POISON_MEMORY_REGION(memory, bytes);
    else ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    if (GUARD_BYTES && access == UNWRITTEN) memset(memory, 0xFF, bytes);
}

#endif
