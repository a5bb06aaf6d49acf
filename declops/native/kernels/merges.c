// Combining any number of arrays element by element, a block at a time, in one pass over each.
// Types: floats i32 i64 u64
#include <declops/kernel.h>

typedef enum { SUM, MEAN, MAXIMUM, INDEX_OF_MAXIMUM } Mode;

// y is of T, or of i64 for the index.
ARGUMENTS(Merge, const T *const *arrays; i64 array_count; void *y; i64 count; i64 mode);

// A few cache lines, so that the hardware sees all the arrays advance together.
#define BLOCK (256 / ELEMENT_BYTES)

#if IS_FLOAT
typedef f64 Total;
#else
typedef T Total;
#endif

// The mean of terms whose sum is not finite.
static T mean_of_huge(const Merge *in, i64 at) {
    f64 sum = 0;
    for (i64 k = 0; k < in->array_count; k++) sum += in->arrays[k][at] * 0x1p-64;
    return sum / in->array_count * 0x1p64;
}

INLINE void add_up(const Merge *in, i64 start, i64 count) {
    Total totals[BLOCK];
    T *restrict y = (T *)in->y + start;
    for (i64 i = 0; i < count; i++) totals[i] = in->arrays[0][start + i];
    for (i64 k = 1; k < in->array_count; k++)
        for (i64 i = 0; i < count; i++) totals[i] += in->arrays[k][start + i];
    if (!IS_FLOAT || in->mode == SUM) {
        for (i64 i = 0; i < count; i++) y[i] = totals[i];
        return;
    }
    i64 overflows = 0;
    for (i64 i = 0; i < count; i++) {
        y[i] = totals[i] / (Total)in->array_count;
        if (IS_DOUBLE) overflows += totals[i] - totals[i] != 0;
    }
    for (i64 i = 0; overflows && i < count; i++)
        if (totals[i] - totals[i] != 0) y[i] = mean_of_huge(in, start + i);
}

INLINE bool is_number(T x) { return !IS_FLOAT || !isnan((f64)x); }

INLINE void find_maximum(const Merge *in, i64 start, i64 count) {
    T best[BLOCK];
    Signed winners[BLOCK];
    for (i64 i = 0; i < count; i++) best[i] = in->arrays[0][start + i], winners[i] = 0;
    for (i64 k = 1; k < in->array_count; k++)
        for (i64 i = 0; i < count; i++) {
            T x = in->arrays[k][start + i];
            bool wins = !(x <= best[i]) & is_number(best[i]);
            winners[i] = wins ? (Signed)k : winners[i];
            best[i] = wins ? x : best[i];
        }
    if (in->mode == MAXIMUM) memcpy((T *)in->y + start, best, count * sizeof(T));
    else for (i64 i = 0; i < count; i++) ((i64 *)in->y)[start + i] = winners[i];
}

static void merge_range(const Merge *args, i64 begin, i64 end) {
    for (Merge in = *args; begin < end; begin += BLOCK)
        if (in.mode <= MEAN) add_up(&in, begin, min(BLOCK, end - begin));
        else find_maximum(&in, begin, min(BLOCK, end - begin));
}

KERNEL(merge, Merge) {
    PARALLEL_FOR(args->count, round_up(grain_for(args->array_count), BLOCK), merge_range, args);
}
