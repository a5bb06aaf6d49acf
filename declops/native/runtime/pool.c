// The thread pool. It runs one loop at a time; a caller that finds it taken starts alone.
//
// A loop is cut into one share per thread. Each thread works through its own share and then takes
// from the others', so a worker that wakes late, or never, delays nobody. A cache line can take as
// long to pass between cores as a thousand elements take to compute, so all that a thread must
// learn and report of a share lies in one line.
#include <stdatomic.h>
#include <stddef.h>

#include "internal.h"

// Waking a sleeper takes tens of microseconds, so a worker first waits this long for the next loop.
#define SPIN_NANOSECONDS 200000
// A kernel's arguments point to lists beside them, which are better fetched all at once.
#define ARGUMENT_LINES 5
// If every worker looked at every share, their lines would pass between all pairs of cores.
#define SHARES_HELPED 8

// Part of a loop, up to `end`.
typedef struct {
    Task task;
    const void *args;
    int64_t end, grain;
    char *scratch;
    int64_t scratch_bytes;
} Range;

// `offer` holds the number of grains that are unclaimed, and below it the size of the team. Only a
// claim makes the range safe to read: the loop cannot end while any of its grains is unfinished.
#define TEAM_BITS 9
typedef struct {
    _Alignas(2 * CACHE_LINE) _Atomic int64_t offer;  // processors fetch lines in pairs
    _Atomic int64_t unfinished;
    Range range;
} Share;

typedef struct {
    _Alignas(CACHE_LINE) atomic_bool asleep;
    Lock lock;
    Condition wake;
} Bed;

static struct {
    _Alignas(CACHE_LINE) atomic_bool taken;
    int workers;
    Share shares[MAX_THREADS];
    Bed beds[MAX_THREADS];
} pool;

static atomic_int thread_limit = 1;

// What this thread may use. Inside a task it is a team of one, with its own part of the scratch.
static _Thread_local Team team = {.size = 1};

void declops_set_threads(int count) { thread_limit = count < MAX_THREADS ? count : MAX_THREADS; }
int declops_get_threads(void) { return thread_limit; }
void lead_team(Team led) { team = led; }
int declops_team_size(void) { return team.size; }
void *declops_thread_scratch(void) { return team.scratch; }
void *declops_thread_buffer(void) { return team.buffer; }

// Only the forking thread lives on in a child, which starts workers of its own when it needs them.
static void forget_workers(void) {
    pool.taken = false;
    pool.workers = 0;
    for (int member = 0; member < MAX_THREADS; member++) {
        pool.shares[member].offer = 0;
        pool.beds[member].asleep = false;
    }
}

__attribute__((constructor)) static void guard_against_fork(void) {
    around_fork(NULL, NULL, forget_workers);
}

void declops_relax(unsigned turn) {
    if (turn % 1024 == 0) yield_core();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static int64_t grains_in(int64_t offer) { return offer >> TEAM_BITS; }
static int members_in(int64_t offer) { return offer & ((1 << TEAM_BITS) - 1); }

static int64_t grains_up_to(int64_t end, int64_t grain) { return (end + grain - 1) / grain; }

// Runs the first `grains` of the `left` that a range ends with.
static void run_piece(Range range, int64_t left, int64_t grains, int member) {
    for (int line = 0; line < ARGUMENT_LINES; line++)
        __builtin_prefetch((const char *)range.args + line * CACHE_LINE);
    int64_t begin = (grains_up_to(range.end, range.grain) - left) * range.grain;
    team = (Team){1, range.scratch + member * range.scratch_bytes, 0, team.buffer};
    range.task(range.args, begin, grains < left ? begin + grains * range.grain : range.end);
}

// Each piece is half of what is left, so that there are few, and yet the last ones are small.
static void drain(Share *share, int member) {
    for (int64_t offer; offer = share->offer, grains_in(offer) && member < members_in(offer);) {
        int64_t left = grains_in(offer), grains = (left + 1) / 2;
        if (!atomic_compare_exchange_weak(&share->offer, &offer, offer - (grains << TEAM_BITS)))
            continue;
        run_piece(share->range, left, grains, member);
        share->unfinished -= grains;
    }
}

static void wake(Bed *bed) {
    acquire(&bed->lock);
    bed->asleep = false;
    release(&bed->lock);
    notify(&bed->wake);
}

// Each member wakes two others, so that a large team is up in a few rounds. The leader looks at
// every share, and so finishes the loop whoever comes.
static void work(int member) {
    int members = members_in(pool.shares[member].offer);
    for (int next = 2 * member + 1; next <= 2 * member + 2 && next < members; next++)
        if (pool.beds[next].asleep) wake(&pool.beds[next]);
    int shares = member && members > SHARES_HELPED ? SHARES_HELPED : members;
    for (int k = 0; k < shares; k++) drain(&pool.shares[(member + k) % members], member);
}

// Returns when the member's share has work, or after a sleep, when the others' may still have.
static void await_loop(int member) {
    const Share *share = &pool.shares[member];
    int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
    for (unsigned turn = 1; turn % 64 || nanoseconds() < deadline; turn++) {
        if (grains_in(share->offer)) return;
        declops_relax(turn);
    }
    Bed *bed = &pool.beds[member];
    acquire(&bed->lock);
    bed->asleep = true;
    if (!grains_in(share->offer)) await(&bed->wake, &bed->lock);
    bed->asleep = false;
    release(&bed->lock);
}

// A worker has the default floating-point mode, as has the running program that starts it.
static void *serve(void *number) {
    _Alignas(CACHE_LINE) char buffer[THREAD_BUFFER_BYTES];
    team.buffer = buffer;
    for (int member = (int)(intptr_t)number;;) {
        await_loop(member);
        work(member);
    }
    return NULL;
}

// If a thread cannot be started, the others take its share.
static void start_workers(int count) {
    for (intptr_t member = pool.workers + 1; member <= count; pool.workers = member++) {
        pool.beds[member].lock = (Lock)NEW_LOCK;
        pool.beds[member].wake = (Condition)NEW_CONDITION;
        if (!start_thread(serve, (void *)member)) break;
    }
}

// Offers the last `grains` of the range. The caller's own share is last, and its store orders every
// offer before the look at the beds.
static void offer_shares(Range range, int64_t grains, int members) {
    int64_t even = grains / members, spare = grains % members;
    int64_t end = grains_up_to(range.end, range.grain);
    for (int member = members - 1; member >= 0; member--) {
        Share *share = &pool.shares[member];
        int64_t size = even + (member < spare), offer = size << TEAM_BITS | members;
        share->range = range;
        atomic_store_explicit(&share->unfinished, size, memory_order_relaxed);
        if (member) atomic_store_explicit(&share->offer, offer, memory_order_release);
        else share->offer = offer;
        end -= size;
        range.end = end * range.grain;
    }
}

void declops_parallel_for(int64_t count, int64_t grain, Task task, const void *args) {
    if (count <= 0) return;
    Team own = team;
    if (count <= grain || own.size == 1) {
        task(args, 0, count);
        return;
    }
    Range whole = {task, args, count, grain, own.scratch, own.scratch_bytes};
    int64_t grains = grains_up_to(count, grain);
    for (int64_t piece = grains_up_to(grains, 2 * own.size); atomic_exchange(&pool.taken, true);) {
        run_piece(whole, grains, piece, 0);
        team = own;
        if ((grains -= piece) <= 0) return;
    }
    int members = grains < own.size ? (int)grains : own.size;
    if (pool.workers < members - 1) start_workers(members - 1);
    offer_shares(whole, grains, members);
    work(0);
    for (int member = 0; member < members; member++)
        for (unsigned turn = 1; pool.shares[member].unfinished; turn++) declops_relax(turn);

    team = own;
    atomic_store_explicit(&pool.taken, false, memory_order_release);
}
