// Runs a plan: places its arguments and temporary memory, then calls its kernels in turn.
#include <stdatomic.h>
#include <string.h>

#include "guards.h"

#define SMALL_RUN_BYTES 16384
#define POLL_NANOSECONDS 100000000

// What a thread that runs programs keeps until it ends. Its stack may be too small for this.
typedef struct {
    _Alignas(CACHE_LINE) char buffer[THREAD_BUFFER_BYTES];
    char small_run[SMALL_RUN_BYTES];  // the scratch, arena and words of a small program
} Workspace;

// A signal's handler may run a program while a loop polls.
static _Thread_local bool is_in_small_run;

struct Fault {
    atomic_flag busy;
    bool reported;
    int64_t position, value;
};

static _Thread_local const Program *last_program;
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

uintptr_t declops_fault_program(void) { return (uintptr_t)last_program; }
int64_t declops_fault_position(void) { return last_position; }
int64_t declops_fault_value(void) { return last_value; }

int declops_guard_bytes(void) { return GUARD_BYTES; }

static int64_t scratch_users(const Launch *step, int threads) {
    return step->scratch_users < threads ? step->scratch_users : threads;
}

// A run's memory holds the arena, the words, and then the scratch.
static int64_t scratch_offset(const Program *program) {
    int64_t word_lines = (8 * program->word_count + CACHE_LINE - 1) / CACHE_LINE;
    return program->arena_bytes + word_lines * CACHE_LINE;
}

// The linker limits the arena and each scratch, so that these sums and products fit an int64.
int64_t declops_scratch_bytes(const Program *program, int threads) {
    int64_t most = 0;
    for (int64_t k = 0; k < program->step_count; k++) {
        const Launch *step = program->steps[k];
        int64_t bytes = step->scratch_bytes * scratch_users(step, threads);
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

// What a program and those within it share.
typedef struct {
    Team team;
    Fault fault;
    int64_t next_poll;
} Run;

// The arguments of a LOOP, whose parts are its condition and its body, or of a BRANCH. Each part
// has a frame for its arena and words, and both have the same operands.
typedef struct {
    const Program *const *parts;
    char *const *frames;
    char *const *operands;
    const char *flag;  // the branch's predicate, or the operand that the condition writes
} Nested;

static int (*is_interrupted)(void);

void declops_poll_with(int (*function)(void)) { is_interrupted = function; }

static bool must_stop(Run *run) {
    int64_t now = nanoseconds();
    if (now < run->next_poll) return false;
    bool is_due = run->next_poll && is_interrupted;
    run->next_poll = now + POLL_NANOSECONDS;
    return is_due && is_interrupted();
}

static intptr_t address_of(Place place, char *const *operands, const char *arena) {
    if (place.base == ABSOLUTE) return place.offset;
    return (intptr_t)(place.base == IN_ARENA ? arena : operands[place.base]) + place.offset;
}

// Puts the words of every step into the program's frame, with the addresses of this run.
static void relocate(const Program *program, char *const *operands, char *frame, Run *run) {
    int64_t *words = (int64_t *)(frame + program->arena_bytes);
    guard(frame, program->arena_bytes, FORBIDDEN);
    guard(words, program->word_count * sizeof *words, ALLOWED);
    const Place *places = program->places;
    for (int64_t k = 0; k < program->step_count; k++) {
        const Launch *step = program->steps[k];
        const int64_t *own = (const int64_t *)(step + 1);
        const Relocation *relocations = (const Relocation *)(own + step->word_count);
        memcpy(words, own, step->word_count * sizeof *words);
        for (int64_t j = 0; j < step->relocation_count; j++) {
            int64_t target = relocations[j].target;
            words[relocations[j].word] += target >= 0 ? address_of(places[target], operands, frame)
                                          : target == TO_WORDS ? (intptr_t)words
                                                               : (intptr_t)&run->fault;
        }
        words += step->word_count;
        places += step->array_count;
    }
}

static int run_steps(const Program *program, char *frame, Run *run);

static int run_branch(const Nested *branch, Run *run) {
    int taken = !*branch->flag;
    relocate(branch->parts[taken], branch->operands, branch->frames[taken], run);
    return run_steps(branch->parts[taken], branch->frames[taken], run);
}

static int run_loop(const Nested *loop, Run *run) {
    for (int k = 0; k < 2; k++) relocate(loop->parts[k], loop->operands, loop->frames[k], run);
    for (;;) {
        int outcome = run_steps(loop->parts[0], loop->frames[0], run);
        if (outcome || !*loop->flag) return outcome;
        if ((outcome = run_steps(loop->parts[1], loop->frames[1], run))) return outcome;
        if (must_stop(run)) return RUN_INTERRUPTED;
    }
}

static int run_steps(const Program *program, char *frame, Run *run) {
    const int64_t *words = (const int64_t *)(frame + program->arena_bytes);
    Team team = run->team;
    int outcome = RUN_OK;
    for (int64_t k = 0, grant = 0; k < program->step_count && outcome == RUN_OK; k++) {
        const Launch *step = program->steps[k];
        const void *args = words;
        words += step->word_count;
        int64_t start = program->seconds ? nanoseconds() : 0;
        team.scratch_bytes = step->scratch_bytes;
        lead_team(team);
        set_grants(program, k, grant, frame, team, true);
        if (step->kernel == LOOP) outcome = run_loop(args, run);
        else if (step->kernel == BRANCH) outcome = run_branch(args, run);
        else ((void (*)(const void *))step->kernel)(args);
        grant = set_grants(program, k, grant, frame, team, false);
        if (program->seconds) program->seconds[k] = (nanoseconds() - start) * 1e-9;
        if (run->fault.reported && outcome == RUN_OK) {
            last_program = program;
            last_position = run->fault.position;
            last_value = run->fault.value;
            outcome = k + 1;
        }
    }
    return outcome;
}

// Everything is allocated before the first kernel, so a lack of memory leaves no array changed.
int declops_run(const Program *program, char *const *operands) {
    Workspace *workspace = thread_memory(sizeof *workspace);
    if (!workspace) return RUN_NO_MEMORY;
    int threads = declops_get_threads();
    int64_t bytes;
    char *memory;
    bool is_small;
    for (;; threads /= 2) {  // fewer threads need less scratch, and give the same results
        bytes = scratch_offset(program) + declops_scratch_bytes(program, threads);
        is_small = bytes <= SMALL_RUN_BYTES && !is_in_small_run;
        memory = is_small ? workspace->small_run : borrow_block(bytes);
        if (memory) break;
        if (threads == 1) return RUN_NO_MEMORY;
    }

    Team team = {threads, memory + scratch_offset(program), 0, workspace->buffer};
    Run run = {team, {ATOMIC_FLAG_INIT, false, 0, 0}, 0};
    if (is_small) is_in_small_run = true;
    guard(memory, bytes, FORBIDDEN);
    uint64_t mode = declops_default_float_mode();
    relocate(program, operands, memory, &run);
    int outcome = run_steps(program, memory, &run);
    declops_restore_float_mode(mode);
    guard(memory, bytes, ALLOWED);
    if (is_small) is_in_small_run = false;
    else declops_return_block(memory);
    return outcome;
}
