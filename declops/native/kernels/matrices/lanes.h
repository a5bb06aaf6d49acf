// Working on small matrices with one in each lane. Rows are exchanged under masks.
#ifndef DECLOPS_LANES_H
#define DECLOPS_LANES_H

#include <declops/kernel.h>

#include "../common/short_rows.h"

#define MAX_ORDER 8

#define FOR(index, from, to) _Pragma("GCC unroll 4") for (int index = from; index < to; index++)

INLINE void exchange_where(Mask condition, Vec *a, Vec *b) {
    Mask difference = ((Mask)*a ^ (Mask)*b) & condition;
    *a = (Vec)((Mask)*a ^ difference), *b = (Vec)((Mask)*b ^ difference);
}

// Brings the largest of a[k..n][k] to row k, and notes where each row i changed places with it.
INLINE void raise_pivot(Vec *a, int n, int k, int first_column, Mask *exchanged) {
    FOR(i, k + 1, n) {
        exchanged[i] = absolute(a[i * n + k]) > absolute(a[k * n + k]);
        FOR(j, first_column, n) exchange_where(exchanged[i], &a[k * n + j], &a[i * n + j]);
    }
}

INLINE void subtract_row(Vec *row, const Vec *pivot_row, Vec multiple, int first_column, int n) {
    FOR(j, first_column, n) row[j] = mul_add(-multiple, pivot_row[j], row[j]);
}

// `function(..., n)`, compiled apart for the commonest orders.
#define BY_ORDER(n, function, ...)                                                               \
    ((n) == 2   ? function(__VA_ARGS__, 2)                                                       \
     : (n) == 3 ? function(__VA_ARGS__, 3)                                                       \
     : (n) == 4 ? function(__VA_ARGS__, 4)                                                       \
                : function(__VA_ARGS__, n))

// For a mask that holds somewhere.
INLINE int first_lane(Mask mask) {
    int lane = 0;
    while (!mask[lane]) lane++;
    return lane;
}

#endif
