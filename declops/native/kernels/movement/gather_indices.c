// Working out the indices that a gather then follows.
// Types: i64
#include <declops/formula.h>

// The place of an index, which may count from the end, among those of the axes around its own.
FORMULA(place, index, length, stride, outer, inner) {
    return (index + zero_unless(index < 0, length)) * stride + outer + inner;
}

// The place in C order within `shape` of each of `count` rows of `rank` coordinates.
ARGUMENTS(Flat, const i64 *coordinates; i64 *positions; i64 count; i64 rank; const i64 *shape;
          i64 allow_negative; Fault *fault);

static void flatten(const Flat *args, i64 begin, i64 end) {
    for (i64 row = begin, rank = args->rank; row < end; row++) {
        i64 position = 0;
        for (i64 axis = 0; axis < rank; axis++) {
            i64 coordinate = args->coordinates[row * rank + axis];
            i64 given = coordinate;
            if (args->allow_negative && coordinate < 0) coordinate += args->shape[axis];
            if ((u64)coordinate >= (u64)args->shape[axis]) {
                declops_report(args->fault, row * rank + axis, given);
                return;
            }
            position = position * args->shape[axis] + coordinate;
        }
        args->positions[row] = position;
    }
}

KERNEL(flat_positions, Flat) { PARALLEL_FOR(args->count, grain_for(args->rank), flatten, args); }

// For each step of each sequence, the position that it comes from once its start is reversed.
ARGUMENTS(Reversed, const i64 *lengths; i64 *positions; i64 batch; i64 steps; i64 batch_stride;
          i64 step_stride);

static void reverse_starts(const Reversed *args, i64 begin, i64 end) {
    for (i64 b = begin, steps = args->steps, stride = args->step_stride; b < end; b++) {
        i64 first = b * args->batch_stride, length = args->lengths[b];
        for (i64 t = 0; t < steps; t++)
            args->positions[first + t * stride] =
                first + (t < length ? length - 1 - t : t) * stride;
    }
}

KERNEL(reversed_positions, Reversed) {
    PARALLEL_FOR(args->batch, grain_for(args->steps), reverse_starts, args);
}

// Every p[k] is known to be below `count`. Reports the second place that holds some value.
ARGUMENTS(Inversion, const i64 *p; i64 *y; i64 count; Fault *fault);

KERNEL(invert_permutation, Inversion) {
    for (i64 k = 0; k < args->count; k++) args->y[k] = -1;
    for (i64 k = 0; k < args->count; k++) {
        i64 *slot = args->y + args->p[k];
        if (*slot >= 0) {
            declops_report(args->fault, k, args->p[k]);
            return;
        }
        *slot = k;
    }
}
