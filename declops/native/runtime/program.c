// Runs a plan: places its arguments and temporary memory, then calls its kernels in turn.
#include <stdatomic.h>
#include <string.h>

#include "guards.h"

// A small program's words, arena and scratch fit on the stack.
#define STACK_BYTES 16384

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

// Opens or closes the grants of one step, which start at `first`. Gives the next step's first.
static int64_t set_grants(const Program *program, int step, int64_t first, Team team, bool open) {
    char *arena = team.scratch + team.size * team.scratch_bytes;
    for (; GUARD_BYTES && first < program->grant_count; first++) {
        Grant grant = program->grants[first];
        if (grant.step != step) break;
        Access access = !open ? FORBIDDEN : grant.kind == OLD_TEMPORARY ? ALLOWED : UNWRITTEN;
        if (grant.kind != SCRATCH) guard(arena + grant.offset, grant.bytes, access);
        for (int member = 0; grant.kind == SCRATCH && member < team.size; member++)
            guard(team.scratch + member * team.scratch_bytes, grant.bytes, access);
    }
    return first;
}

static int run_steps(const Program *program, char *const *operands, Team team) {
    char *arena = team.scratch + team.size * team.scratch_bytes;
    int64_t *words = (int64_t *)(arena + program->arena_bytes), grant = 0;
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
        set_grants(program, k, grant, team, true);
        ((void (*)(const void *))step.kernel)(words + step.first_word);
        grant = set_grants(program, k, grant, team, false);
        if (program->seconds) program->seconds[k] = (nanoseconds() - start) * 1e-9;
        if (fault.reported) {
            last_position = fault.position;
            last_value = fault.value;
            return k + 1;
        }
    }
    return RUN_OK;
}

int declops_run(const Program *program, char *const *operands) {
    // Everything is allocated before the first kernel, so a lack of memory leaves no array changed.
    int threads = declops_get_threads();
    int64_t scratch, bytes;
    if (__builtin_mul_overflow(program->scratch_bytes, threads, &scratch) ||
        __builtin_add_overflow(scratch, program->arena_bytes + 8 * program->word_count, &bytes))
        return RUN_NO_MEMORY;
    _Alignas(CACHE_LINE) char stack[STACK_BYTES];
    char *memory = bytes <= STACK_BYTES ? stack : declops_take_block(bytes);
    if (!memory) return RUN_NO_MEMORY;

    Team team = {threads, memory, program->scratch_bytes};
    lead_team(team);
    guard(memory, scratch + program->arena_bytes, FORBIDDEN);
    int outcome = run_steps(program, operands, team);
    guard(memory, bytes, ALLOWED);
    if (memory != stack) declops_return_block(memory);
    return outcome;
}
