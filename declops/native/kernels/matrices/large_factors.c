// Factors and triangular systems, one matrix at a time. Each halves its problem until a few rows or
// columns are left, so that nearly all the work is in the products between the halves.
// Types: floats
#include "../common/ordering.h"
#include "factors.h"
#include "updates.h"

#define FEW (LANES < 8 ? 8 : LANES)
// A matrix is factored in scratch memory, of `n + SPARE` rows of `n + SPARE` elements.
#define SPARE (2 * PER_LINE + FEW)
EXPORT(large_factors, SPARE);

INLINE i64 first_half(i64 count) { return round_up(count / 2, count > 2 * PANEL ? PANEL : FEW); }

// Rows of an odd number of cache lines, so that those of a column do not collide.
INLINE Block working_matrix(i64 n) {
    return (Block){declops_thread_scratch(), (ceil_div(n, PER_LINE) | 1) * PER_LINE};
}

// Threads take whole matrices if there are enough, and else share the products of each.
INLINE i64 grain_of(i64 count, i64 n) {
    return count < declops_team_size() && n > 128 ? max(count, 1) : grain_for(8 * n * n);
}

// The square of x at a row and a column, transposed. Beyond `rows` and `columns` it has zeros.
INLINE void load_transposed(Vec *square, Matrix x, i64 rows, i64 columns) {
    UNROLL for (int r = 0; r < LANES; r++)
        square[r] = r < rows ? load_upto(x.data + r * x.row_stride, columns, 0) : splat(0);
    transpose_square(square);
}

static void copy_transposed(Block to, Matrix from, i64 rows, i64 columns) {
    for (i64 j = 0; j < columns; j += LANES)
        for (i64 i = 0; i < rows; i += LANES) {
            Vec square[LANES];
            load_transposed(square, matrix_from(from, i, j), rows - i, columns - j);
            UNROLL for (int r = 0; r < LANES; r++)
                if (j + r < columns) store_upto(at(to, j + r, i), rows - i, square[r]);
        }
}

static void copy_rows(Block to, Matrix from, i64 rows, i64 columns) {
    for (i64 i = 0; i < rows; i++)
        memcpy(at(to, i, 0), from.data + i * from.row_stride, columns * sizeof(T));
}

// Triangular systems.

// x = a^-1 @ x, for a lower triangle of FEW rows at most.
INLINE void substitute(Matrix a, Block x, i64 n, i64 columns, bool unit_diagonal) {
    for (i64 j = 0; j < columns; j += LANES) {
        Vec rows[FEW];
        UNROLL for (int i = 0; i < FEW; i++) {
            if (i >= n) break;
            Vec row = load_upto(at(x, i, j), columns - j, 0);
            UNROLL for (int k = 0; k < i; k++)
                row = mul_add(-splat(*matrix_from(a, i, k).data), rows[k], row);
            rows[i] = unit_diagonal ? row : row / *matrix_from(a, i, i).data;
            store_upto(at(x, i, j), columns - j, rows[i]);
        }
    }
}

static void solve_lower(Matrix a, Block x, i64 n, i64 columns, bool unit_diagonal) {
    if (n <= FEW) {
        substitute(a, x, n, columns, unit_diagonal);
        return;
    }
    i64 half = first_half(n);
    Block rest = block_from(x, half, 0);
    solve_lower(a, x, half, columns, unit_diagonal);
    TYPED(subtract_product)(
        &(Update){rest, matrix_from(a, half, 0), as_matrix(x), n - half, columns, half, false});
    solve_lower(matrix_from(a, half, half), rest, n - half, columns, unit_diagonal);
}

// The items are the panels of columns of each system.
static void solve_panels(const Triangular *in, i64 item, i64 end) {
    for (i64 n = in->n, panels = ceil_div(in->columns, PANEL), count; item < end; item += count) {
        i64 system = item / panels, column = item % panels * PANEL;
        count = min(end - item, panels - item % panels);
        i64 start = system * n * in->columns + column;
        i64 columns = min(count * PANEL, in->columns - column);
        Matrix a = {in->a + system * in->a_stride, n, 1};
        Block x = {in->x + start, in->columns};
        copy_rows(x, (Matrix){in->b + start, in->columns, 1}, n, columns);
        if (in->transposed) a = transposed(a);
        if (!in->lower) {  // taken backwards, it is a lower triangle
            a = (Matrix){matrix_from(a, n - 1, n - 1).data, -a.row_stride, -a.column_stride};
            x = (Block){at(x, n - 1, 0), -x.stride};
        }
        solve_lower(a, x, n, columns, in->unit_diagonal);
    }
}

KERNEL(triangular_solve_large, Triangular) {
    i64 items = args->count * ceil_div(args->columns, PANEL);
    PARALLEL_FOR(items, grain_for(2 * args->n * args->n), solve_panels, args);
}

// Cholesky. It finds the upper factor, whose rows run along the vectors.

// The first `count` rows of the factor of an upper triangle of order n. False if there is none.
static bool factor_few_rows(Block a, i64 count, i64 n) {
    for (i64 k = 0; k < count; k++) {
        T *row = at(a, k, 0), pivot = row[k];
        if (pivot <= 0) return false;
        row[k] = vsqrt(splat(pivot))[0];
        for (i64 j = k + 1; j < count; j++) row[j] /= row[k];
        for (i64 i = k + 1; i < count; i++)
            for (i64 j = i; j < count; j++) *at(a, i, j) -= row[i] * row[j];
    }
    solve_lower(transposed(as_matrix(a)), block_from(a, 0, count), count, n - count, false);
    return true;
}

static bool factor_rows(Block a, i64 count, i64 n) {
    if (count <= FEW) return factor_few_rows(a, count, n);
    i64 half = first_half(count);
    if (!factor_rows(a, half, n)) return false;
    Block rest = block_from(a, half, half);
    Matrix done = as_matrix(block_from(a, 0, half));
    TYPED(subtract_product)(
        &(Update){rest, transposed(done), done, count - half, n - half, half, true});
    return factor_rows(rest, count - half, n - half);
}

// The upper triangle of the symmetric part of x. False if x is far from that.
static bool symmetrise(Block a, Matrix x, i64 n) {
    T *roots = at(a, n, 0);
    Mask asymmetric = {0};
    for (i64 i = 0; i < n; i++) roots[i] = vsqrt(absolute(splat(*matrix_from(x, i, i).data)))[0];
    for (i64 i = 0; i < n; i += LANES)
        for (i64 j = i; j < n; j += LANES) {
            Vec mirrored[LANES], across = load_upto(roots + j, n - j, 0);
            load_transposed(mirrored, matrix_from(x, j, i), n - j, n - i);
            UNROLL for (int r = 0; r < LANES; r++) {
                if (i + r >= n) break;
                Vec row = load_upto(matrix_from(x, i + r, j).data, n - j, 0);
                asymmetric |= are_unlike(row, mirrored[r], across * roots[i + r]);
                store(at(a, i + r, j), midway(mirrored[r], row));
            }
        }
    return !any_lane(asymmetric);
}

static void cholesky_range(const Cholesky *in, i64 item, i64 end) {
    for (i64 n = in->n; item < end; item++) {
        Block a = working_matrix(n), y = {in->y + item * n * n, n};
        // Tiles reach below the diagonal, and stale subnormal numbers there would slow them.
        for (i64 i = 0; i < n; i++)
            memset(at(a, i, max(i - 2 * PANEL, 0)), 0, min(i, 2 * PANEL) * sizeof(T));
        bool is_symmetric = symmetrise(a, (Matrix){in->x + item * n * n, n, 1}, n);
        if (!is_symmetric || !factor_rows(a, n, n)) {
            declops_report(in->fault, item, is_symmetric ? NOT_POSITIVE : NOT_SYMMETRIC);
            return;
        }
        for (i64 i = 0; i < n; i += LANES) {
            i64 last = min(i + LANES, n);
            copy_transposed(block_from(y, i, 0), as_matrix(block_from(a, 0, i)), last, last - i);
            for (i64 r = i; r < last; r++) memset(at(y, r, r + 1), 0, (n - r - 1) * sizeof(T));
        }
    }
}

KERNEL(cholesky_large, Cholesky) {
    PARALLEL_FOR(args->count, grain_of(args->count, args->n), cholesky_range, args);
}

// LU, with partial pivoting.

typedef struct {
    Block a, strip;  // the strip has FEW columns of `a` as its rows
    i64 n, *rows;
} Pivoting;

// The position of the first of the largest magnitudes from `first` on.
INLINE i64 find_pivot(const T *column, i64 first, i64 n) {
    Vec largest = splat(0);
    for (i64 i = first; i < n; i += LANES)
        largest = at_least(largest, absolute(load_upto(column + i, n - i, 0)));
    largest = lane_maximum(largest);
    for (i64 i = first; i < n; i += LANES) {
        u64 found = lane_bits(absolute(load_upto(column + i, n - i, 0)) == largest);
        if (found) return min(i + __builtin_ctzll(found), n - 1);
    }
    return first;  // of a column of NaN
}

#define EXCHANGE(a, b)                                                                           \
    do {                                                                                         \
        __typeof__(a) kept = a;                                                                  \
        a = b, b = kept;                                                                         \
    } while (0)

static void exchange_rows(const Pivoting *in, i64 first, i64 second) {
    Vec *a = (Vec *)at(in->a, first, 0), *b = (Vec *)at(in->a, second, 0);
    for (i64 j = 0, count = ceil_div(in->n, LANES); j < count; j++) EXCHANGE(a[j], b[j]);
    EXCHANGE(in->rows[first], in->rows[second]);
}

static void factor_few_columns(const Pivoting *in, i64 first, i64 count) {
    Block corner = block_from(in->a, first, first), strip = in->strip;
    i64 length = in->n - first;
    copy_transposed(strip, as_matrix(corner), length, count);
    for (i64 k = 0; k < count; k++) {
        T *column = at(strip, k, 0);
        i64 source = find_pivot(column, k, length);
        for (i64 j = 0; j < count; j++) EXCHANGE(*at(strip, j, k), *at(strip, j, source));
        if (source != k) exchange_rows(in, first + k, first + source);
        Vec divisor = divisor_of(splat(column[k]));
        for (i64 i = (k + 1) / LANES * LANES; i < length; i += LANES) {
            Mask below = lane_numbers() > (Signed)(k - i);
            Vec given = load_upto(column + i, length - i, 0), factors = given / divisor;
            store(column + i, choose(below, factors, given));
            for (i64 j = k + 1; j < count; j++) {
                Vec old = load_upto(at(strip, j, i), length - i, 0);
                Vec updated = mul_add(-factors, splat(*at(strip, j, k)), old);
                store(at(strip, j, i), choose(below, updated, old));
            }
        }
    }
    copy_transposed(corner, as_matrix(strip), count, length);
}

static void factor_columns(const Pivoting *in, i64 first, i64 count) {
    if (count <= FEW) {
        factor_few_columns(in, first, count);
        return;
    }
    i64 half = first_half(count), next = first + half;
    Block a = in->a, right = block_from(a, first, next);
    factor_columns(in, first, half);
    solve_lower(as_matrix(block_from(a, first, first)), right, half, count - half, true);
    TYPED(subtract_product)(&(Update){block_from(a, next, next),
                                      as_matrix(block_from(a, next, first)), as_matrix(right),
                                      in->n - next, count - half, half, false});
    factor_columns(in, next, count - half);
}

static void lu_range(const Lu *in, i64 item, i64 end) {
    for (i64 n = in->n; item < end; item++) {
        Block a = working_matrix(n);
        Pivoting pivoting = {a, block_from(a, n, 0), n, in->rows + item * n};
        for (i64 i = 0; i < n; i++) pivoting.rows[i] = i;
        copy_rows(a, (Matrix){in->x + item * n * n, n, 1}, n, n);
        factor_columns(&pivoting, 0, n);
        copy_rows((Block){in->y + item * n * n, n}, as_matrix(a), n, n);
        for (i64 k = 0; in->fault && k < n; k++)
            if (*at(a, k, k) == 0) declops_report(in->fault, item, 0);
    }
}

KERNEL(lu_large, Lu) { PARALLEL_FOR(args->count, grain_of(args->count, args->n), lu_range, args); }
