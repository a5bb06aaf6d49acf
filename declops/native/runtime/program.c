// Runs a plan: places its arguments and temporary memory, then calls its kernels in turn.
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "guards.h"

#define SMALL_RUN_BYTES 16384

// What a thread that runs programs keeps until it ends. Its stack may be too small for this.
typedef struct {
    _Alignas(CACHE_LINE) char buffer[THREAD_BUFFER_BYTES];
    char small_run[SMALL_RUN_BYTES];  // the scratch, arena and words of a small program
} Workspace;

static pthread_key_t workspace_key;

__attribute__((constructor)) static void create_workspace_key(void) {
    pthread_key_create(&workspace_key, free);
}

static Workspace *own_workspace(void) {
    Workspace *workspace = pthread_getspecific(workspace_key);
    if (workspace) return workspace;
    workspace = aligned_alloc(CACHE_LINE, sizeof *workspace);
    if (workspace && !pthread_setspecific(workspace_key, workspace)) return workspace;
    free(workspace);
    return NULL;
}

struct Fault {
    atomic_flag busy;
    bool reported;
    int64_t position, value;
};

static _Thread_local int64_t last_position, last_value;

void declops_report(Fault *fault, int64_t position, int64_t value) {
    while (atomic_flag_test_and_set(&fault->busy)) {}
    if (!fault->reported || position < fault->position) {
        fault->reported = true;
        fault->position = position;
        fault->value = value;
    }
    atomic_flag_clear(&fault->busy);
}

int64_t declops_fault_position(void) { return last_position; }
int64_t declops_fault_value(void) { return last_value; }

int declops_guard_bytes(void) { return GUARD_BYTES; }

static int64_t scratch_users(Step step, int threads) {
    return step.scratch_users < threads ? step.scratch_users : threads;
}

// A run's memory holds the arena, the words, and then the scratch.
static int64_t scratch_offset(const Program *program) {
    int64_t word_lines = (8 * program->word_count + CACHE_LINE - 1) / CACHE_LINE;
    return program->arena_bytes + word_lines * CACHE_LINE;
}

// The linker limits the arena and each scratch, so that these sums and products fit an int64.
int64_t declops_scratch_bytes(const Program *program, int threads) {
    int64_t most = 0;
    for (const Step *step = program->steps; step < program->steps + program->step_count; step++) {
        int64_t bytes = step->scratch_bytes * scratch_users(*step, threads);
        if (bytes > most) most = bytes;
    }
    return most;
}

// Opens or closes the grants of one step, which start at `first`. Gives the next step's first.
static int64_t set_grants(const Program *program, int step, int64_t first, char *arena, Team team,
                          bool open) {
    for (; GUARD_BYTES && first < program->grant_count; first++) {
        Grant grant = program->grants[first];
        if (grant.step != step) break;
        Access access = !open ? FORBIDDEN : grant.kind == OLD_TEMPORARY ? ALLOWED : UNWRITTEN;
        int64_t users = scratch_users(program->steps[step], team.size);
        if (grant.kind != SCRATCH) guard(arena + grant.offset, grant.bytes, access);
        for (int member = 0; grant.kind == SCRATCH && member < users; member++)
            guard(team.scratch + member * team.scratch_bytes, grant.bytes, access);
    }
    return first;
}

static int run_steps(const Program *program, char *const *operands, char *arena, Team team) {
    int64_t *words = (int64_t *)(arena + program->arena_bytes), grant = 0;
    guard(words, program->word_count * sizeof *words, ALLOWED);
    Fault fault = {ATOMIC_FLAG_INIT, false, 0, 0};
    memcpy(words, program->words, program->word_count * sizeof *words);
    for (int64_t k = 0; k < program->relocation_count; k++) {
        Relocation relocation = program->relocations[k];
        const void *base = relocation.base >= 0            ? (void *)operands[relocation.base]
                           : relocation.base == FROM_ARENA ? (void *)arena
                           : relocation.base == FROM_WORDS ? (void *)words
                                                           : (void *)&fault;
        words[relocation.word] += (intptr_t)base;
    }
    for (int k = 0; k < program->step_count; k++) {
        Step step = program->steps[k];
        int64_t start = program->seconds ? nanoseconds() : 0;
        team.scratch_bytes = step.scratch_bytes;
        lead_team(team);
        set_grants(program, k, grant, arena, team, true);
        ((void (*)(const void *))step.kernel)(words + step.first_word);
        grant = set_grants(program, k, grant, arena, team, false);
        if (program->seconds) program->seconds[k] = (nanoseconds() - start) * 1e-9;
        if (fault.reported) {
            last_position = fault.position;
            last_value = fault.value;
            return k + 1;
        }
    }
    return RUN_OK;
}

// Everything is allocated before the first kernel, so a lack of memory leaves no array changed.
int declops_run(const Program *program, char *const *operands) {
    Workspace *workspace = own_workspace();
    if (!workspace) return RUN_NO_MEMORY;
    int threads = declops_get_threads();
    int64_t bytes;
    char *memory;
    for (;; threads /= 2) {  // fewer threads need less scratch, and give the same results
        bytes = scratch_offset(program) + declops_scratch_bytes(program, threads);
        memory = bytes <= SMALL_RUN_BYTES ? workspace->small_run : declops_take_block(bytes);
        if (memory) break;
        if (threads == 1) return RUN_NO_MEMORY;
    }

    Team team = {threads, memory + scratch_offset(program), 0, workspace->buffer};
    guard(memory, bytes, FORBIDDEN);
    uint64_t mode = declops_default_float_mode();
    int outcome = run_steps(program, operands, memory, team);
    declops_restore_float_mode(mode);
    guard(memory, bytes, ALLOWED);
    if (memory != workspace->small_run) declops_return_block(memory);
    return outcome;
}
