// Evenly spaced numbers. Each is computed from its position, so that no rounding accumulates.
// Types: f64 i64
#include <declops/kernel.h>

ARGUMENTS(Progression, const T *start; const T *step; T *y; i64 count);

static void progress(const Progression *args, i64 begin, i64 end) {
    T start = *args->start, step = *args->step, *y = args->y;
    for (i64 k = begin; k < end; k++) y[k] = start + (T)k * step;
}

KERNEL(progression, Progression) { PARALLEL_FOR(args->count, grain_for(1), progress, args); }
