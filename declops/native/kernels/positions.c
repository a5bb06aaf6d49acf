// Kernels that read a list of positions and write at them.
// Types: i64
#include <declops/kernel.h>

// Every p[k] is known to be below `count`. Reports the second place that holds some value.
ARGUMENTS(Inversion, const T *p; T *y; i64 count; Fault *fault);

KERNEL(invert_permutation, Inversion) {
    for (i64 k = 0; k < args->count; k++) args->y[k] = -1;
    for (i64 k = 0; k < args->count; k++) {
        T *slot = args->y + args->p[k];
        if (*slot >= 0) {
            declops_report(args->fault, k, args->p[k]);
            return;
        }
        *slot = k;
    }
}

// Sets y[i, positions[i, j], j] in a y of [outer, length, inner], and leaves the rest alone.
ARGUMENTS(Marks, const T *positions; u8 *y; i64 outer; i64 length; i64 inner);

static void mark_planes(const Marks *args, i64 begin, i64 end) {
    Marks in = *args;
    for (i64 i = begin; i < end; i++)
        for (i64 j = 0; j < in.inner; j++)
            in.y[(i * in.length + in.positions[i * in.inner + j]) * in.inner + j] = 1;
}

KERNEL(mark, Marks) { PARALLEL_FOR(args->outer, grain_for(4 * args->inner), mark_planes, args); }
