// The thread pool. It runs one loop at a time; a caller that finds it taken works alone.
//
// A loop is cut into one share per thread. Each thread works through its own share and then takes
// from the others', so a worker that wakes late, or never, delays nobody.
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "internal.h"

// Waking a sleeper takes tens of microseconds, so a worker first waits this long for the next loop.
#define SPIN_NANOSECONDS 200000
#define PIECES_PER_SHARE 4

typedef struct {
    _Alignas(CACHE_LINE) _Atomic int64_t next;
    int64_t end;
} Share;

typedef struct {
    _Alignas(CACHE_LINE) atomic_bool asleep;
    pthread_mutex_t lock;
    pthread_cond_t wake;
} Bed;

static struct {
    _Alignas(CACHE_LINE) atomic_bool taken;
    int workers;

    // Odd while a loop is open. A worker counts itself in `inside` before it trusts the loop.
    _Alignas(CACHE_LINE) atomic_uint epoch;
    atomic_int helpers_wanted;
    Task task;
    const void *args;
    int64_t piece;
    Team team;

    _Alignas(CACHE_LINE) atomic_int inside;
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

// Only the forking thread lives on in a child, which starts workers of its own when it needs them.
static void forget_workers(void) {
    pool.taken = false;
    pool.workers = 0;
    pool.inside = 0;
    pool.epoch += pool.epoch % 2;
}

__attribute__((constructor)) static void guard_against_fork(void) {
    pthread_atfork(NULL, NULL, forget_workers);
}

// One turn of a busy wait. It yields now and then, in case the awaited thread needs this core.
static void relax(unsigned turn) {
    if (turn % 1024 == 0) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void work(int member) {
    team = (Team){1, pool.team.scratch + member * pool.team.scratch_bytes, 0};
    for (int k = 0; k < pool.team.size; k++) {
        Share *share = &pool.shares[(member + k) % pool.team.size];
        while (share->next < share->end) {
            int64_t begin = atomic_fetch_add(&share->next, pool.piece), end = begin + pool.piece;
            if (begin >= share->end) break;
            pool.task(pool.args, begin, end < share->end ? end : share->end);
        }
    }
}

static bool is_wanted(int member, unsigned epoch, unsigned last_epoch) {
    return epoch % 2 && epoch != last_epoch && member <= pool.helpers_wanted;
}

// Gives the epoch of the next loop that wants this member.
static unsigned await_loop(int member, unsigned last_epoch) {
    for (;;) {
        int64_t deadline = nanoseconds() + SPIN_NANOSECONDS;
        for (unsigned turn = 1; turn % 64 || nanoseconds() < deadline; turn++) {
            unsigned epoch = pool.epoch;
            if (is_wanted(member, epoch, last_epoch)) return epoch;
            relax(turn);
        }
        // A sleeper that wakes too late for its loop spins again: more loops tend to follow.
        Bed *bed = &pool.beds[member];
        pthread_mutex_lock(&bed->lock);
        bed->asleep = true;
        if (!is_wanted(member, pool.epoch, last_epoch)) pthread_cond_wait(&bed->wake, &bed->lock);
        bed->asleep = false;
        pthread_mutex_unlock(&bed->lock);
    }
}

static void *serve(void *number) {
    int member = (int)(intptr_t)number;
    for (unsigned epoch = 0;;) {
        epoch = await_loop(member, epoch);
        pool.inside++;
        if (pool.epoch == epoch) work(member);
        pool.inside--;
    }
    return NULL;
}

// If a thread cannot be started, the others take its share.
static void start_workers(int count) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);  // signals are for the program's own threads
    for (pthread_t thread; pool.workers < count; pool.workers++) {
        pool.beds[pool.workers + 1] =
            (Bed){false, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
        if (pthread_create(&thread, NULL, serve, (void *)(intptr_t)(pool.workers + 1))) break;
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static void wake(Bed *bed) {
    pthread_mutex_lock(&bed->lock);
    bed->asleep = false;
    pthread_mutex_unlock(&bed->lock);
    pthread_cond_signal(&bed->wake);
}

static void cut_into_shares(int64_t count, int64_t grain, int members) {
    int64_t grains = (count + grain - 1) / grain, begin = 0;
    pool.piece = (1 + (grains - 1) / (members * PIECES_PER_SHARE)) * grain;
    for (int member = 0; member < members; member++) {
        int64_t end = begin + (grains / members + (member < grains % members)) * grain;
        atomic_store_explicit(&pool.shares[member].next, begin, memory_order_relaxed);
        pool.shares[member].end = end < count ? end : count;
        begin = end;
    }
}

void declops_parallel_for(int64_t count, int64_t grain, Task task, const void *args) {
    if (count <= 0) return;
    Team own = team;
    if (count <= grain || own.size == 1 || atomic_exchange(&pool.taken, true)) {
        task(args, 0, count);
        return;
    }
    int64_t grains = (count + grain - 1) / grain;
    int members = grains < own.size ? (int)grains : own.size;
    if (pool.workers < members - 1) start_workers(members - 1);
    cut_into_shares(count, grain, members);
    pool.task = task;
    pool.args = args;
    pool.team = (Team){members, own.scratch, own.scratch_bytes};
    atomic_store_explicit(&pool.helpers_wanted, members - 1, memory_order_relaxed);

    pool.epoch++;
    for (int member = 1; member < members && member <= pool.workers; member++)
        if (pool.beds[member].asleep) wake(&pool.beds[member]);
    work(0);
    pool.epoch++;
    for (unsigned turn = 1; pool.inside; turn++) relax(turn);

    team = own;
    atomic_store_explicit(&pool.taken, false, memory_order_release);
}
