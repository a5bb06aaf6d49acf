// Adding rows of float32 to totals in float64, which keep absorbing small terms.
#ifndef DECLOPS_TOTALS_H
#define DECLOPS_TOTALS_H

#include <declops/formula.h>
#if IS_FLOAT
#include <declops/wide.h>
#endif

INLINE void add_widely(f64 *total, const T *update, f64 sign, i64 count) {
    i64 j = 0;
#if IS_FLOAT
    typedef Doubles Unaligned __attribute__((aligned(1)));
    for (; j + LANES <= count; j += LANES) {
        Wide terms = widen(load(update + j));
        UNROLL for (int k = 0; k < WIDE_PARTS; k++)
            ((Unaligned *)(total + j))[k] += sign * terms.part[k];
    }
#endif
    enum { HALF = VECTOR_BYTES / 8 };
    if (j + HALF <= count) {
        VECTORISED for (int k = 0; k < HALF; k++) total[j + k] += sign * update[j + k];
        j += HALF;
    }
    for (; j < count; j++) total[j] += sign * update[j];
}

#endif
