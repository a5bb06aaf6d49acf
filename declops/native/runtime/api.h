// What the runtime offers to Python and to the glue.
// cffi parses this file, so it has no preprocessor lines.

// A plan as the runtime sees it: kernels to call in turn, and their arguments as 8-byte words.

// What a word that is an address points to. From 0 up, it is one of the step's arrays.
typedef enum { TO_WORDS = -2, TO_FAULT = -1 } Target;

// At each run, the address of `target` is added to a word.
typedef struct {
    int64_t word, target;
} Relocation;

// In place of a kernel. Both run other programs: see `Nested` in program.c.
typedef enum { LOOP, BRANCH } Control;

// A kernel and its arguments, which any number of steps and programs share. Its words follow it,
// and then its relocations.
typedef struct {
    uintptr_t kernel;       // or a Control
    int64_t scratch_bytes;  // of each thread
    int64_t scratch_users;  // the most threads that can touch theirs
    int64_t word_count, relocation_count, array_count;
} Launch;

// Where an array starts. A base from 0 up is an operand.
typedef enum { ABSOLUTE = -2, IN_ARENA = -1 } Base;
typedef struct {
    int64_t base, offset;
} Place;

// Memory that a step may touch. A sanitized build forbids it the rest of the arena and the scratch.
typedef enum { NEW_TEMPORARY, OLD_TEMPORARY, SCRATCH } GrantKind;
typedef struct {
    int64_t step, kind, offset, bytes;
} Grant;

// The room to leave after each temporary and each thread's scratch: 0 unless sanitized.
int declops_guard_bytes(void);

typedef struct {
    const Launch *const *steps;
    const Place *places;  // of each step's arrays, in turn
    const Grant *grants;  // in the order of their steps
    int64_t step_count, word_count, grant_count, operand_count;
    int64_t arena_bytes;
    double *seconds;  // if not null, it receives the time of each step
} Program;

// Unaligned operands and a lack of memory are found before anything is written. A result above 0 is
// the number, from 1, of the step that reported a fault.
typedef enum { RUN_INTERRUPTED = -3, RUN_UNALIGNED = -2, RUN_NO_MEMORY = -1, RUN_OK = 0 } Outcome;

int declops_run(const Program *program, char *const *operands);
// The scratch memory of a run on this many threads: that of the step that needs most.
int64_t declops_scratch_bytes(const Program *program, int threads);

// The details of the last fault of a program that this thread ran. It may be a nested one's.
uintptr_t declops_fault_program(void);
int64_t declops_fault_position(void);
int64_t declops_fault_value(void);

// A long loop calls this now and then, and stops if the result is not 0.
void declops_poll_with(int (*is_interrupted)(void));

// Large blocks, which start half a page in, and are recycled: fresh pages cost more than most ops.
void *declops_take_block(int64_t bytes);
void declops_return_block(void *block);
// Lowers the bytes that may lie unused in the store.
void declops_limit_spare_bytes(int64_t bytes);

// Whether large blocks ask the system for huge pages.
void declops_advise_huge_pages(int advises);

// Gives this thread IEEE 754's default mode: subnormals kept, rounding to nearest, and no traps.
// The result is for `declops_restore_float_mode`.
uint64_t declops_default_float_mode(void);
void declops_restore_float_mode(uint64_t saved);

enum { MAX_THREADS = 256 };
void declops_set_threads(int count);
int declops_get_threads(void);

int declops_cpu_supports(const char *isa);
int64_t declops_l2_bytes(void);

// What a library of kernels exports: a Symbol or the Constants of declops/runtime.h.
typedef struct {
    uintptr_t address;
    const char *signature;
} Export;
