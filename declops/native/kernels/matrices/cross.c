// Cross products of `count` pairs of vectors. The compiler vectorises the loop.
// Types: floats u64
#include <declops/kernel.h>

ARGUMENTS(Cross, const T *a; const T *b; T *y; i64 count);

static void cross_range(const Cross *args, i64 begin, i64 end) {
    const T *a = args->a, *b = args->b;
    T *restrict y = args->y;
    for (i64 i = 3 * begin; i < 3 * end; i += 3)
        UNROLL for (int k = 0; k < 3; k++) {
            i64 next = i + (k + 1) % 3, last = i + (k + 2) % 3;
            y[i + k] = a[next] * b[last] - a[last] * b[next];
        }
}

KERNEL(cross, Cross) { PARALLEL_FOR(args->count, grain_for(6), cross_range, args); }
