// A bounded store of used memory blocks. The kernel of the system zeroes every fresh page, which
// takes longer than an elementwise op does, so large results and arenas are recycled.
#include <string.h>

#include "guards.h"

#define MAX_SPARE_BLOCKS 32
#define MAX_SPARE_BYTES ((int64_t)256 << 20)
// One block that is too large for the store is kept this long, for a loop to take it again.
#define LINGER_NANOSECONDS 200000000
#define HUGE_PAGE (2 << 20)

// Stands before the memory that the user gets, and puts that half a page in. Other large arrays
// start a few bytes into a page. A result that lay just past them, modulo the page, would make each
// load seem to depend on the store before it, and an elementwise op take up to three times as long.
typedef struct {
    _Alignas(2048) int64_t bytes;
} Header;

static struct {
    Lock lock;
    Header *blocks[MAX_SPARE_BLOCKS];  // oldest first
    int count;
    int64_t bytes, limit;
    Header *oversized;
    int64_t deadline;  // for `oversized`; 0 when no thread is waiting for it
} spare = {.lock = NEW_LOCK, .limit = MAX_SPARE_BYTES};

static bool advises_huge_pages;

void declops_advise_huge_pages(int advises) { advises_huge_pages = advises; }

static void lock_spare(void) { acquire(&spare.lock); }
static void unlock_spare(void) { release(&spare.lock); }

static Header *remove_spare(int index) {
    Header *block = spare.blocks[index];
    spare.count--;
    spare.bytes -= block->bytes;
    memmove(spare.blocks + index, spare.blocks + index + 1, (spare.count - index) * sizeof block);
    return block;
}

static void unmap(Header *block) {
    guard(block, block->bytes, ALLOWED);
    unmap_pages(block, block->bytes);
}

static void drop_oversized(void) {
    if (spare.oversized) unmap(spare.oversized);
    spare.oversized = NULL;
}

static void *drop_oversized_when_due(void *unused) {
    lock_spare();
    for (int64_t wait; (wait = spare.deadline - nanoseconds()) > 0; lock_spare()) {
        unlock_spare();
        sleep_for(wait);
    }
    drop_oversized();
    spare.deadline = 0;
    unlock_spare();
    return unused;
}

static bool keep_oversized(Header *block) {
    if (spare.limit < MAX_SPARE_BYTES) return false;  // somebody is counting the memory
    if (!spare.deadline && !start_thread(drop_oversized_when_due, NULL)) return false;
    drop_oversized();
    spare.oversized = block;
    spare.deadline = nanoseconds() + LINGER_NANOSECONDS;
    return true;
}

static void reset_in_child(void) {
    drop_oversized();
    spare.deadline = 0;
    unlock_spare();
}

__attribute__((constructor)) static void guard_against_fork(void) {
    around_fork(lock_spare, unlock_spare, reset_in_child);
}

static void forbid_all_but_the_size(Header *block) {
    guard(&block->bytes + 1, block->bytes - sizeof block->bytes, FORBIDDEN);
}

// Four sizes to an octave, so that calls whose shapes vary still reuse each other's blocks.
// Pages beyond those asked for are never touched, and so take no memory.
static int64_t size_class(int64_t bytes) {
    int64_t step = (int64_t)1 << (61 - __builtin_clzll(bytes));
    return (bytes + step - 1) / step * step;
}

static Header *map(int64_t bytes) {
    Header *block = map_pages(bytes, advises_huge_pages && bytes >= HUGE_PAGE);
    if (block) block->bytes = bytes;
    return block;
}

// Whether there were any. Near a limit on memory they may be what stands in the way.
static bool drop_spares(void) {
    lock_spare();
    bool had_any = spare.count > 0 || spare.oversized;
    drop_oversized();
    while (spare.count) unmap(remove_spare(0));
    unlock_spare();
    return had_any;
}

static void *take_block(int64_t wanted, bool may_be_larger) {
    if (wanted > INT64_MAX / 2) return NULL;
    int64_t bytes = size_class(wanted + sizeof(Header) + GUARD_BYTES);
    Header *block = NULL;
    lock_spare();
    // The smallest that will do; and of those the newest, the likeliest to be in a cache still.
    int best = -1;
    for (int k = 0; k < spare.count; k++) {
        int64_t size = spare.blocks[k]->bytes;
        bool fits = size == bytes || (size > bytes && may_be_larger);
        if (fits && (best < 0 || size <= spare.blocks[best]->bytes)) best = k;
    }
    if (best >= 0) block = remove_spare(best);
    if (bytes > MAX_SPARE_BYTES) {
        if (spare.oversized && spare.oversized->bytes != bytes) drop_oversized();
        block = spare.oversized;
        spare.oversized = NULL;
    }
    unlock_spare();
    if (!block) block = map(bytes);
    if (!block && drop_spares()) block = map(bytes);
    if (!block) return NULL;
    forbid_all_but_the_size(block);
    guard(block + 1, wanted, UNWRITTEN);
    return block + 1;
}

void *declops_take_block(int64_t bytes) { return take_block(bytes, false); }
void *borrow_block(int64_t bytes) { return take_block(bytes, true); }

void declops_return_block(void *memory) {
    Header *block = (Header *)memory - 1;
    forbid_all_but_the_size(block);
    lock_spare();
    bool fits = block->bytes <= spare.limit;
    if (fits) {
        while (spare.count == MAX_SPARE_BLOCKS || spare.bytes + block->bytes > spare.limit)
            unmap(remove_spare(0));
        spare.blocks[spare.count++] = block;
        spare.bytes += block->bytes;
    }
    bool is_kept = fits || keep_oversized(block);
    unlock_spare();
    if (!is_kept) unmap(block);
}

void declops_limit_spare_bytes(int64_t bytes) {
    lock_spare();
    if (bytes < spare.limit) spare.limit = bytes;
    while (spare.count && spare.bytes > spare.limit) unmap(remove_spare(0));
    unlock_spare();
}
