// Drives the runtime from several threads at once, for ThreadSanitizer: programs whose loops share
// the pool and nest, changing thread counts, workers that sleep and wake, faults, and blocks.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "internal.h"

#define CALLERS 4
#define ROUNDS 1500
#define MAX_COUNT 200
#define COLUMNS 3
#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))

static void fail(const char *condition, int line) {
    fprintf(stderr, "stress.c:%d: %s does not hold\n", line, condition);
    abort();
}

typedef struct {
    int64_t *cells;  // plain memory, so that a missing ordering in the pool is a race
    Fault *fault;
    int64_t count, grain, first_bad;
} Visit;

static _Thread_local bool is_caller;
static atomic_long pieces_by_workers;

static void visit_cells(const void *row, int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; k++) ((int64_t *)row)[k]++;
}

static void visit_rows(const void *args, int64_t begin, int64_t end) {
    const Visit *visit = args;
    CHECK(begin % visit->grain == 0 && begin < end && end <= visit->count);
    if (!is_caller) atomic_fetch_add_explicit(&pieces_by_workers, 1, memory_order_relaxed);
    if (begin == 0 && visit->count % 8 == 0) sched_yield();  // lets workers in, even on one core
    volatile int64_t *scratch = declops_thread_scratch();
    for (int64_t row = begin; row < end; row++) {
        *scratch = row;
        declops_parallel_for(COLUMNS, 1, visit_cells, visit->cells + row * COLUMNS);
        CHECK(*scratch == row);
        if (row >= visit->first_bad) declops_report(visit->fault, row, -row);
    }
}

static void visit_kernel(const Visit *visit) {
    declops_parallel_for(visit->count, visit->grain, visit_rows, visit);
}

// Runs the kernel twice in one program, or once if it reports a fault.
static void run_once(unsigned *seed) {
    int64_t cells[MAX_COUNT * COLUMNS] = {0}, count = rand_r(seed) % MAX_COUNT;
    int64_t first_bad = rand_r(seed) % (4 * MAX_COUNT);
    struct {
        Launch launch;
        int64_t words[5];
        Relocation relocations[2];
    } step = {{(uintptr_t)visit_kernel, CACHE_LINE, MAX_THREADS, 5, 2, 1},
              {0, 0, count, 1 + rand_r(seed) % 9, first_bad},
              {{0, 0}, {1, TO_FAULT}}};
    Program program = {
        .steps = (const Launch *[]){&step.launch, &step.launch},
        .places = (Place[]){{0, 0}, {0, 0}},
        .word_count = 2 * 5,
        .step_count = 2,
        .arena_bytes = rand_r(seed) % 64 * 1024,  // small, or in more sizes than are stored
    };
    bool fails = first_bad < count;
    CHECK(declops_run(&program, (char *[]){(char *)cells}) == (fails ? 1 : RUN_OK));
    CHECK(!fails || (declops_fault_position() == first_bad && declops_fault_value() == -first_bad));
    for (int k = 0; k < MAX_COUNT * COLUMNS; k++)
        CHECK(cells[k] == (k >= count * COLUMNS ? 0 : fails ? 1 : 2));
}

static void *call_repeatedly(void *number) {
    unsigned seed = (uintptr_t)number;
    is_caller = true;
    for (int round = 0; round < ROUNDS; round++) {
        if (rand_r(&seed) % 8 == 0) declops_set_threads(1 + rand_r(&seed) % 12);
        // Pauses around the time for which a worker spins, so that loops open as it lies down.
        struct timespec pause = {.tv_nsec = rand_r(&seed) % 500000};
        if (rand_r(&seed) % 4 == 0) nanosleep(&pause, NULL);
        run_once(&seed);
    }
    return NULL;
}

int main(void) {
    call_repeatedly(NULL);
    pthread_t callers[CALLERS];
    for (intptr_t k = 0; k < CALLERS; k++)
        CHECK(!pthread_create(&callers[k], NULL, call_repeatedly, (void *)(k + 1)));
    for (int k = 0; k < CALLERS; k++) pthread_join(callers[k], NULL);
    CHECK(pieces_by_workers > 0);
    printf("No races; workers ran %ld pieces.\n", (long)pieces_by_workers);
}
