// Inverses and determinants, one matrix at a time. The columns of a narrow panel are eliminated
// first; the panel then holds the row operations, and a matrix product applies them to the rest.
// Types: floats
#include "elimination.h"

#define PANEL 16
#define PANEL_VECTORS (PANEL / LANES)
#define TILE_ROWS (8 / PANEL_VECTORS)
EXPORT(large_matrices, PANEL);

// The matrix, padded with zeros to `size` and stored panel by panel, and its companions.
// The planner asks for scratch of size * (size + 8) elements.
typedef struct {
    T *panels, *pivots, *row_scales, *column_scales;
    i64 *sources;  // the row that each pivot came from; then room for as many offsets
    i64 n, size;
    bool inverts;
    i64 start;  // the first column of the panel that is being eliminated
} Work;

// Where row i crosses the panel that begins at column j.
INLINE T *piece(const Work *w, i64 i, i64 j) { return w->panels + j * w->size + i * PANEL; }
// The vector of row i that begins at column j, or just that element.
INLINE T *element(const Work *w, i64 i, i64 j) {
    return piece(w, i, j & -PANEL) + (j & (PANEL - 1));
}

INLINE void exchange_pieces(T *a, T *b) {
    UNROLL for (int j = 0; j < PANEL; j += LANES) {
        Vec first = load(a + j);
        store(a + j, load(b + j));
        store(b + j, first);
    }
}

// A determinant needs only what lies below and right of the pivots.
INLINE i64 first_needed(const Work *w) { return w->inverts ? 0 : w->start; }

static void eliminate_column(const Work *w, i64 k) {
    T *panel = piece(w, 0, w->start), *column = panel + (k - w->start), largest = -1;
    i64 source = k, n = w->n;
    for (i64 i = k; i < n; i++) {
        T magnitude = BY_PRECISION(fabsf, fabs)(column[i * PANEL]);
        if (magnitude > largest) largest = magnitude, source = i;
    }
    w->sources[k] = source;
    exchange_pieces(panel + k * PANEL, panel + source * PANEL);
    T pivot = w->pivots[k] = column[k * PANEL];
    Vec pivot_row[PANEL_VECTORS];
    Mask others[PANEL_VECTORS];
    UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
        others[v] = lane_numbers() + v * LANES != (Signed)(k - w->start);
        pivot_row[v] = choose(others[v], load(panel + k * PANEL + v * LANES), splat(1));
    }
    for (i64 i = first_needed(w); i < n; i++) {
        Vec multiple = splat(-column[i * PANEL] / pivot);
        UNROLL for (int v = 0; v < PANEL_VECTORS; v++) {
            T *at = panel + i * PANEL + v * LANES;
            store(at, mul_add(multiple, pivot_row[v], zero_unless(others[v], load(at))));
        }
    }
    memcpy(panel + k * PANEL, pivot_row, sizeof pivot_row);
}

INLINE void update_tile(T *tile, const T *operations, const T *pivot_rows) {
    Vec sums[TILE_ROWS][PANEL_VECTORS];
    UNROLL for (int i = 0; i < TILE_ROWS; i++)
        UNROLL for (int v = 0; v < PANEL_VECTORS; v++)
            sums[i][v] = load(tile + i * PANEL + v * LANES);
    _Pragma("GCC unroll 4") for (int k = 0; k < PANEL; k++)
        UNROLL for (int i = 0; i < TILE_ROWS; i++)
            UNROLL for (int v = 0; v < PANEL_VECTORS; v++)
                sums[i][v] = mul_add(splat(operations[i * PANEL + k]),
                                     load(pivot_rows + k * PANEL + v * LANES), sums[i][v]);
    UNROLL for (int i = 0; i < TILE_ROWS; i++)
        UNROLL for (int v = 0; v < PANEL_VECTORS; v++)
            store(tile + i * PANEL + v * LANES, sums[i][v]);
}

static void update_panels(const Work *w, i64 begin, i64 end) {
    i64 depth = min(PANEL, w->n - w->start), first = first_needed(w), n = w->n;
    const T *operations = piece(w, 0, w->start);
    for (i64 j = first + begin * PANEL; j < first + end * PANEL; j += PANEL) {
        if (j == w->start) continue;
        for (i64 k = w->start; k < w->start + depth; k++)
            exchange_pieces(piece(w, k, j), piece(w, w->sources[k], j));
        _Alignas(CACHE_LINE) T pivot_rows[PANEL * PANEL];
        memcpy(pivot_rows, piece(w, w->start, j), sizeof pivot_rows);
        memset(piece(w, w->start, j), 0, sizeof pivot_rows);
        T *panel = piece(w, 0, j);
        for (i64 i = first; i < n; i += TILE_ROWS)
            update_tile(panel + i * PANEL, operations + i * PANEL, pivot_rows);
    }
}

static void eliminate(Work *w) {
    for (w->start = 0; w->start < w->n; w->start += PANEL) {
        for (i64 k = w->start; k < min(w->start + PANEL, w->n); k++) eliminate_column(w, k);
        i64 left = w->size - first_needed(w);
        PARALLEL_FOR(left / PANEL, grain_for(left * PANEL * 2), update_panels, w);
    }
}

// Copies x in, with its rows balanced if it is to be inverted. False if an element is NaN.
static bool fill(const Work *w, const T *x) {
    Mask has_nan = {0};
    memset(w->panels, 0, w->size * w->size * sizeof(T));
    for (i64 i = 0, n = w->n; i < n; i++, x += n) {
        Vec largest = splat(0);
        for (i64 j = 0; j < n; j += LANES)
            largest = maximum(largest, absolute(load_upto(x + j, n - j, 0)));
        has_nan |= is_nan(largest);
        w->row_scales[i] = w->inverts ? balancing_scale(lane_maximum(largest))[0] : 1;
        for (i64 j = 0; j < n; j += LANES)
            store(element(w, i, j), load_upto(x + j, n - j, 0) * w->row_scales[i]);
    }
    return !any_lane(has_nan);
}

// Balances the columns, and gives the 1-norm.
static Vec balance_columns(const Work *w) {
    Vec norm = splat(0);
    for (i64 j = 0, n = w->n; j < n; j += LANES) {
        T *top = element(w, 0, j);
        Vec largest = splat(0), sum = splat(0);
        for (i64 i = 0; i < n; i++) {
            largest = at_least(largest, absolute(load(top + i * PANEL)));
            sum += absolute(load(top + i * PANEL));
        }
        Vec scale = balancing_scale(largest);
        for (i64 i = 0; i < n; i++) store(top + i * PANEL, load(top + i * PANEL) * scale);
        store(w->column_scales + j, scale);
        norm = maximum(norm, sum * scale);
    }
    return lane_maximum(norm);
}

// Divides each row by its pivot, and gives the 1-norm.
static Vec divide_rows(const Work *w) {
    Vec norm = splat(0);
    for (i64 j = 0, n = w->n; j < n; j += LANES) {
        T *top = element(w, 0, j);
        Vec sum = splat(0);
        for (i64 i = 0; i < n; i++) {
            store(top + i * PANEL, load(top + i * PANEL) / w->pivots[i]);
            sum += absolute(load(top + i * PANEL));
        }
        norm = maximum(norm, sum);
    }
    return lane_maximum(norm);
}

// False if x is singular.
static bool invert(Work *w, const T *x, T *y) {
    i64 n = w->n, *offsets = w->sources + w->size;
    fill(w, x);
    Vec norm = balance_columns(w);
    if (!isfinite(norm[0])) {
        for (i64 k = 0; k < n * n; k++) y[k] = NAN;
        return true;
    }
    eliminate(w);
    if (any_lane(is_singular(norm, divide_rows(w)))) return false;
    // The exchanges of rows are undone on the columns, last first.
    for (i64 j = 0; j < n; j++) offsets[j] = element(w, 0, j) - w->panels;
    for (i64 k = n - 1; k >= 0; k--) {
        i64 offset = offsets[k];
        offsets[k] = offsets[w->sources[k]], offsets[w->sources[k]] = offset;
    }
    for (i64 i = 0; i < n; i++) {
        const T *row = piece(w, i, 0), *row_scales = w->row_scales, scale = w->column_scales[i];
        for (i64 j = 0; j < n; j++) y[i * n + j] = row[offsets[j]] * row_scales[j] * scale + 0;
    }
    return true;
}

static T determinant(Work *w, const T *x) {
    if (!fill(w, x)) return NAN;
    eliminate(w);
    for (i64 k = 0; k < w->n; k++)
        if (w->sources[k] != k) w->pivots[k] = -w->pivots[k];
    return product_of(w->pivots, w->n, 1);
}

static void eliminate_range(const Matrices *in, i64 begin, i64 end) {
    i64 n = in->n, size = round_up(n, PANEL);
    T *panels = declops_thread_scratch(), *lists = panels + size * size;
    Work w = {panels, lists, lists + size, lists + 2 * size, (i64 *)(lists + 3 * size),
              n, size, in->fault != NULL, 0};
    for (i64 k = begin; k < end; k++) {
        if (!w.inverts) {
            in->y[k] = determinant(&w, in->x + k * n * n);
        } else if (!invert(&w, in->x + k * n * n, in->y + k * n * n)) {
            declops_report(in->fault, k, 0);
            return;
        }
    }
}

// Threads take whole matrices if there are enough, and else share the panels of each.
KERNEL(eliminate_large, Matrices) {
    i64 grain = grain_for(8 * args->n * args->n);
    if (args->count < declops_team_size() && args->n > 8 * PANEL) grain = max(args->count, 1);
    PARALLEL_FOR(args->count, grain, eliminate_range, args);
}
