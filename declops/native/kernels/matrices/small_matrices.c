// Inverses and determinants of small matrices, one to a lane.
// Types: floats
#include "elimination.h"
#include "lanes.h"

EXPORT(small_matrices, MAX_ORDER);

// Scales n lines of n elements. `pitch` is from line to line, and `step` along one.
INLINE void balance(Vec *a, int n, int pitch, int step, Vec *scales) {
    FOR(i, 0, n) {
        Vec largest = splat(0);
        FOR(j, 0, n) largest = at_least(largest, absolute(a[i * pitch + j * step]));
        scales[i] = balancing_scale(largest);
        FOR(j, 0, n) a[i * pitch + j * step] *= scales[i];
    }
}

// The largest sum of magnitudes in a column, or NaN.
INLINE Vec norm1(const Vec *a, int n) {
    Vec norm = splat(0);
    FOR(j, 0, n) {
        Vec sum = absolute(a[j]);
        FOR(i, 1, n) sum += absolute(a[i * n + j]);
        norm = maximum(norm, sum);
    }
    return norm;
}

// Gives the lanes whose matrices are singular.
INLINE Mask invert(Vec *a, int n) {
    Vec row_scales[MAX_ORDER], column_scales[MAX_ORDER], pivots[MAX_ORDER];
    Mask exchanged[MAX_ORDER][MAX_ORDER];
    balance(a, n, n, 1, row_scales);
    balance(a, n, 1, n, column_scales);
    Vec norm = norm1(a, n), spoiled = norm - norm;  // NaN unless all elements are finite
    FOR(k, 0, n) {
        raise_pivot(a, n, k, 0, exchanged[k]);
        pivots[k] = a[k * n + k];
        a[k * n + k] = splat(1);
        FOR(i, 0, n) {
            if (i == k) continue;
            Vec multiple = a[i * n + k] / pivots[k];
            a[i * n + k] = splat(0);
            subtract_row(a + i * n, a + k * n, multiple, 0, n);
        }
    }
    FOR(i, 0, n) {
        Vec reciprocal = 1 / pivots[i] + spoiled;
        FOR(j, 0, n) a[i * n + j] *= reciprocal;
    }
    Mask singular = is_singular(norm, norm1(a, n)) & ~is_nan(spoiled);
    // The exchanges of rows are undone on the columns, last first.
    FOR(undone, 1, n) FOR(back, 0, undone) {
        int k = n - 1 - undone, j = n - 1 - back;
        FOR(i, 0, n) exchange_where(exchanged[k][j], &a[i * n + k], &a[i * n + j]);
    }
    FOR(i, 0, n) FOR(j, 0, n) a[i * n + j] = a[i * n + j] * row_scales[j] * column_scales[i] + 0;
    return singular;
}

INLINE void take_determinants(Vec *a, int n, T *y, i64 count) {
    Mask has_nan = {0}, exchanged[MAX_ORDER];
    Vec sign = splat(1);
    for (int k = 0; k < n * n; k++) has_nan |= is_nan(a[k]);
    for (int k = 0; k < n; k++) {
        raise_pivot(a, n, k, k, exchanged);
        for (int i = k + 1; i < n; i++) {
            sign = choose(exchanged[i], -sign, sign);
            subtract_row(a + i * n, a + k * n, a[i * n + k] / a[k * n + k], k + 1, n);
        }
    }
    a[0] *= sign;
    for (i64 lane = 0; lane < count; lane++)
        y[lane] = has_nan[lane] ? NAN : product_of((T *)a + lane, n, (n + 1) * LANES);
}

INLINE void invert_range(const Matrices *in, i64 begin, i64 end, int n) {
    for (Vec a[MAX_ORDER * MAX_ORDER]; begin < end; begin += LANES) {
        i64 count = min(LANES, end - begin);
        rows_to_lanes(a, 1, in->x + begin * n * n, count, n * n);
        Mask singular = invert(a, n);
        lanes_to_rows(in->y + begin * n * n, a, 1, count, n * n);
        if (!any_lane(singular)) continue;
        declops_report(in->fault, begin + first_lane(singular), 0);
        return;
    }
}

static void invert_matrices(const Matrices *in, i64 begin, i64 end) {
    BY_ORDER(in->n, invert_range, in, begin, end);
}

static void find_determinants(const Matrices *in, i64 begin, i64 end) {
    for (Vec a[MAX_ORDER * MAX_ORDER]; begin < end; begin += LANES) {
        i64 count = min(LANES, end - begin);
        rows_to_lanes(a, 1, in->x + begin * in->n * in->n, count, in->n * in->n);
        take_determinants(a, in->n, in->y + begin, count);
    }
}

KERNEL(eliminate_small, Matrices) {
    i64 grain = round_up(grain_for(4 * args->n * args->n * args->n), LANES);
    if (args->fault) PARALLEL_FOR(args->count, grain, invert_matrices, args);
    else PARALLEL_FOR(args->count, grain, find_determinants, args);
}
