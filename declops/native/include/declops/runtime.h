// What the runtime offers to kernels: threads, their scratch memory, and a way to refuse input.
#ifndef DECLOPS_RUNTIME_H
#define DECLOPS_RUNTIME_H

#include <stdint.h>

// For what Python is to find in a library of kernels.
#ifdef _WIN32
#define DECLOPS_EXPORT __declspec(dllexport)
#else
#define DECLOPS_EXPORT __attribute__((visibility("default")))
#endif

#pragma GCC visibility push(default)

typedef void (*Task)(const void *args, int64_t begin, int64_t end);

// Calls `task` on ranges that together cover [0, count), each starting at a multiple of `grain`.
// How they are cut depends on the number of threads, so no result may. A thread is offered the
// same share at every call of one size, and so finds its data in its own cache. One grain, or a
// call from inside a task, stays on the calling thread.
void declops_parallel_for(int64_t count, int64_t grain, Task task, const void *args);

// The number of threads that a parallel loop can use from here, for choosing a partition.
int declops_team_size(void);

// One turn of a busy wait, counted from 1. It yields now and then, in case the awaited thread needs
// this core.
void declops_relax(unsigned turn);

// The bytes of a core's second-level cache. No order of additions may depend on it, so that a
// result is the same on every machine with the same instruction set.
int64_t declops_l2_bytes(void);

// This thread's own memory, of the size that the planner asked for, aligned to a cache line.
void *declops_thread_scratch(void);

// This thread's room for what is too large for its stack; see THREAD_BUFFER.
#define THREAD_BUFFER_BYTES (96 << 10)
void *declops_thread_buffer(void);

// Stops the program after this kernel, with the error that its planner attached. Of several
// reports, from any threads, that with the lowest position is kept.
typedef struct Fault Fault;
void declops_report(Fault *fault, int64_t position, int64_t value);

#pragma GCC visibility pop

// A kernel or a formula as Python finds it: the signature lists its fields or operands.
typedef struct {
    void (*function)(void);
    const char *signature;
} Symbol;

// Likewise the values of some constants, and their names.
typedef struct {
    const int64_t *values;
    const char *names;
} Constants;

#endif
