// Factors and triangular systems of small matrices, one to a lane.
// Types: floats
#include "factors.h"
#include "lanes.h"

#define MAX_COLUMNS 8
EXPORT(small_factors, MAX_ORDER, MAX_COLUMNS, NOT_SYMMETRIC);

// Leaves the symmetric part in the lower triangle, and zeros above. Gives the lanes whose matrices
// are less symmetric than rounding would explain.
INLINE Mask symmetrise(Vec *a, int n) {
    Vec roots[MAX_ORDER];
    Mask asymmetric = {0};
    FOR(i, 0, n) {
        roots[i] = vsqrt(absolute(a[i * n + i]));
        FOR(j, 0, i) {
            asymmetric |= are_unlike(a[i * n + j], a[j * n + i], roots[i] * roots[j]);
            a[i * n + j] = midway(a[i * n + j], a[j * n + i]), a[j * n + i] = splat(0);
        }
    }
    return asymmetric;
}

INLINE void cholesky_range(const Cholesky *in, i64 begin, i64 end, int n) {
    for (Vec a[MAX_ORDER * MAX_ORDER]; begin < end; begin += LANES) {
        i64 count = min(LANES, end - begin);
        rows_to_lanes(a, 1, in->x + begin * n * n, count, n * n);
        Mask asymmetric = symmetrise(a, n), failed = asymmetric;
        FOR(k, 0, n) {
            failed |= a[k * n + k] <= 0;
            a[k * n + k] = vsqrt(a[k * n + k]);
            FOR(i, k + 1, n) {
                Vec factor = a[i * n + k] /= a[k * n + k];
                FOR(j, k + 1, i + 1) a[i * n + j] = mul_add(-factor, a[j * n + k], a[i * n + j]);
            }
        }
        lanes_to_rows(in->y + begin * n * n, a, 1, count, n * n);
        if (!any_lane(failed)) continue;
        int lane = first_lane(failed);
        declops_report(in->fault, begin + lane, asymmetric[lane] ? NOT_SYMMETRIC : NOT_POSITIVE);
        return;
    }
}

static void cholesky_task(const Cholesky *in, i64 begin, i64 end) {
    BY_ORDER(in->n, cholesky_range, in, begin, end);
}

INLINE i64 grain_of(i64 n, i64 columns) { return round_up(grain_for(2 * n * columns), LANES); }

KERNEL(cholesky_small, Cholesky) {
    PARALLEL_FOR(args->count, grain_of(args->n, args->n), cholesky_task, args);
}

INLINE void lu_range(const Lu *in, i64 begin, i64 end, int n) {
    for (Vec a[MAX_ORDER * MAX_ORDER], rows[MAX_ORDER]; begin < end; begin += LANES) {
        i64 count = min(LANES, end - begin);
        rows_to_lanes(a, 1, in->x + begin * n * n, count, n * n);
        Mask singular = {0}, exchanged[MAX_ORDER];
        FOR(i, 0, n) rows[i] = splat(i);
        FOR(k, 0, n) {
            raise_pivot(a, n, k, 0, exchanged);
            singular |= a[k * n + k] == 0;
            FOR(i, k + 1, n) {
                exchange_where(exchanged[i], &rows[k], &rows[i]);
                a[i * n + k] /= divisor_of(a[k * n + k]);
                subtract_row(a + i * n, a + k * n, a[i * n + k], k + 1, n);
            }
        }
        lanes_to_rows(in->y + begin * n * n, a, 1, count, n * n);
        for (i64 lane = 0; lane < count; lane++)
            FOR(i, 0, n) in->rows[(begin + lane) * n + i] = (i64)rows[i][lane];
        if (!in->fault || !any_lane(singular)) continue;
        declops_report(in->fault, begin + first_lane(singular), 0);
        return;
    }
}

static void lu_task(const Lu *in, i64 begin, i64 end) { BY_ORDER(in->n, lu_range, in, begin, end); }

KERNEL(lu_small, Lu) { PARALLEL_FOR(args->count, grain_of(args->n, args->n), lu_task, args); }

INLINE void solve_range(const Triangular *in, i64 begin, i64 end, int n) {
    int columns = in->columns, down = in->transposed ? 1 : n, across = in->transposed ? n : 1;
    for (Vec a[MAX_ORDER * MAX_ORDER], x[MAX_ORDER * MAX_COLUMNS]; begin < end; begin += LANES) {
        i64 count = min(LANES, end - begin);
        rows_to_lanes(a, 1, in->a + begin * in->a_stride, in->a_stride ? count : 1, n * n);
        rows_to_lanes(x, 1, in->b + begin * n * columns, count, n * columns);
        FOR(turn, 0, n) {
            int k = in->lower ? turn : n - 1 - turn;
            for (int j = 0; j < columns && !in->unit_diagonal; j++)
                x[k * columns + j] /= a[k * n + k];
            FOR(later, turn + 1, n) {
                int i = in->lower ? later : n - 1 - later;
                subtract_row(x + i * columns, x + k * columns, a[i * down + k * across], 0,
                             columns);
            }
        }
        lanes_to_rows(in->x + begin * n * columns, x, 1, count, n * columns);
    }
}

static void solve_task(const Triangular *in, i64 begin, i64 end) {
    BY_ORDER(in->n, solve_range, in, begin, end);
}

KERNEL(triangular_solve_small, Triangular) {
    PARALLEL_FOR(args->count, grain_of(args->n, args->n + args->columns), solve_task, args);
}
