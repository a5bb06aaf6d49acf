// Defining a kernel: one C function, whose arguments Python fills in by name.
#ifndef DECLOPS_KERNEL_H
#define DECLOPS_KERNEL_H

#include "runtime.h"
#include "vector.h"

#define MAX_RANK 64  // as in NumPy

// Declares the struct `Name` of a kernel's arguments. A field is an i64, an f64 or a pointer,
// and `const` tells the planner which arrays are only read.
//
//     ARGUMENTS(Scale, const T *x; T *y; i64 count; f64 factor);
#define ARGUMENTS(Name, ...)                                                                     \
    typedef struct {                                                                             \
        __VA_ARGS__;                                                                             \
    } Name;                                                                                      \
    static const char Name##_fields[] __attribute__((unused)) = #__VA_ARGS__

// Opens the definition of the kernel that Python launches as `name`. The body sees `args`.
//
//     KERNEL(scale, Scale) { PARALLEL_FOR(args->count, grain_for(1), scale_range, args); }
#define KERNEL(name, Name)                                                                       \
    static void name##_kernel(const Name *args);                                                 \
    DECLOPS_EXPORT const Symbol TYPED(kernel_##name) = {(void (*)(void))name##_kernel,           \
                                                        Name##_fields};                          \
    static void name##_kernel(const Name *args)

// Lets planners read the integer constants that they must agree on, as `native.constants(group)`.
//
//     EXPORT(gemm, PANEL, TILE_ROWS);
#define EXPORT(group, ...)                                                                       \
    static const i64 group##_values[] = {__VA_ARGS__};                                           \
    DECLOPS_EXPORT const Constants TYPED(constants_##group) = {group##_values, #__VA_ARGS__}

// declops_parallel_for, for a `void task(const Name *args, i64 begin, i64 end)`.
#define PARALLEL_FOR(count, grain, task, args)                                                   \
    ((void)sizeof((task(args, 0, 0), 0)), declops_parallel_for(count, grain, (Task)task, args))

// Declares `name` as a pointer to `count` of a type in the thread's buffer, in place of a large
// local array. There is one buffer, so nothing that the function calls may use it too.
#define THREAD_BUFFER(Type, name, count)                                                         \
    _Static_assert(sizeof(Type) * (count) <= THREAD_BUFFER_BYTES, "too large for the buffer");   \
    __typeof__(Type) *name = __builtin_assume_aligned(declops_thread_buffer(), CACHE_LINE)

// How many items of `cost` cheap element operations each are worth handing to another thread.
INLINE i64 grain_for(i64 cost) { return ceil_div(16384, max(cost, 1)); }

#endif
