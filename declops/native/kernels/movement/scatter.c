// y = x; then y[indices[k]] is combined with updates[k], for each k in turn.
// Each thread owns a part of y and picks its own updates from the list, so repeated indices are
// applied in order without locks or sorting.
// Types: numbers
#include <declops/formula.h>

#include "totals.h"

// In the order of scatter_update's modes.
typedef enum { ADD, SUBTRACT, MULTIPLY, DIVIDE, SUBTRACT_FROM, DIVIDE_INTO, SET, MAX, MIN } Mode;

// x and y are [rows, width], and updates is [count, width].
// A float32 total stops absorbing its terms as it grows, so with a `crowd_limit`, a row that gets
// more updates than that is summed in float64. The scratch then has room for a Crowds' arrays.
// All four arrays are so many `batches` of such problems, one after another.
ARGUMENTS(Scatter, const T *x; const i64 *indices; const T *updates; T *y; i64 rows; i64 width;
          i64 count; i64 mode; i64 crowd_limit; i64 batches);

typedef struct {
    i64 count;
    i64 *rows;     // [most]
    f64 *totals;   // [most, width]
    u32 *tallies;  // for each row of y its updates; or crowd_limit + 1 + its place in `rows`
} Crowds;

typedef struct {
    const Scatter *args;
    i64 rows, columns;  // of one part
    Crowds crowds;
} Partition;

#define BATCH 1024
// Both rows of an update lie where the hardware cannot foresee, so their starts are prefetched,
// about this many cache lines ahead. An update is read once, and should not push y out of a cache.
#define LOOKAHEAD_LINES 64
#define PREFETCHED_BYTES 512
// Rows of this many elements for each thread are cut lengthwise, which balances any indices.
#define WIDE_PART (2048 / ELEMENT_BYTES)

INLINE i64 prefetched_bytes(i64 columns) { return min(columns * ELEMENT_BYTES, PREFETCHED_BYTES); }
INLINE i64 lookahead(i64 bytes) {
    return LOOKAHEAD_LINES / ceil_div(bytes + CACHE_LINE, CACHE_LINE);
}

INLINE Vec combine(Mode mode, Vec a, Vec u) {
    switch (mode) {
    case ADD: return a + u;
    case SUBTRACT: return a - u;
    case MULTIPLY: return a * u;
    case SUBTRACT_FROM: return u - a;
    case MAX: return maximum(a, u);
    case MIN: return minimum(a, u);
#if IS_FLOAT
    case DIVIDE: return a / u;
    case DIVIDE_INTO: return u / a;
#endif
    default: return u;
    }
}

INLINE void combine_element(Mode mode, T *a, T u) { *a = combine(mode, (Vec){*a}, (Vec){u})[0]; }

INLINE void combine_row(Mode mode, T *a, const T *u, i64 count) {
    if (count < LANES) {
        for (i64 j = 0; j < count; j++) combine_element(mode, a + j, u[j]);
        return;
    }
    // The last vector may overlap the one before, so it is read before that is written.
    Vec last = combine(mode, load(a + count - LANES), load(u + count - LANES));
    for (i64 j = 0; j < count - LANES; j += LANES)
        store(a + j, combine(mode, load(a + j), load(u + j)));
    store(a + count - LANES, last);
}

// Without `picks`, for a width of 1 only, it applies all the updates.
INLINE void apply(Mode mode, Scatter in, const i64 *picks, i64 count, i64 columns) {
    if (in.width == 1) {
        for (i64 k = 0; k < count; k++) {
            i64 pick = picks ? picks[k] : k;
            combine_element(mode, in.y + in.indices[pick], in.updates[pick]);
        }
        return;
    }
    i64 bytes = prefetched_bytes(columns), ahead = lookahead(bytes);
    for (i64 k = -ahead; k < count; k++) {
        if (k + ahead < count) {
            const char *a = (char *)(in.y + in.indices[picks[k + ahead]] * in.width);
            const char *u = (char *)(in.updates + picks[k + ahead] * in.width);
            for (i64 at = 0; at < bytes; at += CACHE_LINE)
                __builtin_prefetch(a + at, 1), __builtin_prefetch(u + at, 0, 0);
            __builtin_prefetch(a + bytes - 1, 1), __builtin_prefetch(u + bytes - 1, 0, 0);
        }
        if (k >= 0)
            combine_row(mode, in.y + in.indices[picks[k]] * in.width,
                        in.updates + picks[k] * in.width, columns);
    }
}

static void apply_picks(const Scatter *in, const i64 *picks, i64 count, i64 columns) {
#define CASE(mode) case mode: apply(mode, *in, picks, count, columns); break
    switch (in->mode) {
        CASE(ADD); CASE(SUBTRACT); CASE(MULTIPLY); CASE(SUBTRACT_FROM);
        CASE(SET); CASE(MAX); CASE(MIN);
#if IS_FLOAT
        CASE(DIVIDE); CASE(DIVIDE_INTO);
#endif
    }
}

static Crowds find_crowds(Scatter in) {
    i64 most = in.count / in.crowd_limit;
    Crowds crowds = {0, .rows = declops_thread_scratch()};
    crowds.totals = (f64 *)(crowds.rows + most);
    u32 *tallies = crowds.tallies = (u32 *)(crowds.totals + most * in.width);
    if (in.rows <= 16 * in.count) memset(tallies, 0, in.rows * sizeof *tallies);
    else
        for (i64 k = 0; k < in.count; k++) tallies[in.indices[k]] = 0;
    for (i64 k = 0; k < in.count; k++) {
        i64 row = in.indices[k], tally = tallies[row];
        if (__builtin_expect(tally < in.crowd_limit, 1)) tallies[row] = tally + 1;
        else if (tally == in.crowd_limit) {
            crowds.rows[crowds.count++] = row;
            tallies[row] = in.crowd_limit + crowds.count;
        }
    }
    return crowds;
}

// Adds up the picks that go to crowded rows. Keeps the others, and gives their number.
static i64 take_crowded(const Scatter *in, Crowds crowds, i64 *picks, i64 count, i64 columns) {
    f64 sign = in->mode == SUBTRACT ? -1 : 1;
    i64 kept = 0, bytes = prefetched_bytes(columns), ahead = lookahead(bytes);
    for (i64 k = 0; k < count; k++) {
        i64 place = crowds.tallies[in->indices[picks[k]]] - in->crowd_limit - 1;
        if (place < 0) {
            picks[kept++] = picks[k];
            continue;
        }
        const T *later = in->updates + picks[min(k + ahead, count - 1)] * in->width;
        for (i64 at = 0; at < bytes; at += CACHE_LINE) __builtin_prefetch((const char *)later + at);
        add_widely(crowds.totals + place * in->width, in->updates + picks[k] * in->width, sign,
                   columns);
    }
    return kept;
}

// Copies a part's crowded rows from y to their totals, or back.
static void move_totals(const Scatter *in, Crowds crowds, i64 row, i64 rows, i64 columns,
                        bool back) {
    for (i64 place = 0; place < crowds.count; place++) {
        i64 own = crowds.rows[place];
        if ((u64)(own - row) >= (u64)rows) continue;
        T *y = in->y + own * in->width;
        f64 *total = crowds.totals + place * in->width;
        for (i64 j = 0; j < columns; j++)
            if (back) y[j] = (T)total[j];
            else total[j] = y[j];
    }
}

static void scatter_part(Scatter in, Crowds crowds, i64 row, i64 rows, i64 column, i64 columns) {
    in.x += column, in.y += column, in.updates += column;
    if (crowds.count) crowds.totals += column;
    if (in.x != in.y) {
        i64 run = columns == in.width ? rows : 1;
        for (i64 r = row; r < row + rows; r += run)
            memcpy(in.y + r * in.width, in.x + r * in.width, run * columns * sizeof(T));
    }
    if (in.width == 1 && rows == in.rows && !crowds.count) {
        apply_picks(&in, NULL, in.count, 1);
        return;
    }
    move_totals(&in, crowds, row, rows, columns, false);
    for (i64 start = 0, picks[BATCH]; start < in.count; start += BATCH) {
        i64 picked = 0;
        for (i64 k = start; k < min(start + BATCH, in.count); k++) {
            picks[picked] = k;  // without a branch, which random indices would mispredict
            picked += (u64)(in.indices[k] - row) < (u64)rows;
        }
        if (crowds.count) picked = take_crowded(&in, crowds, picks, picked, columns);
        apply_picks(&in, picks, picked, columns);
    }
    move_totals(&in, crowds, row, rows, columns, true);
}

static void scatter_parts(const Partition *parts, i64 begin, i64 end) {
    const Scatter *args = parts->args;
    for (i64 across = ceil_div(args->width, parts->columns); begin < end; begin++) {
        i64 row = begin / across * parts->rows, column = begin % across * parts->columns;
        scatter_part(*args, parts->crowds, row, min(parts->rows, args->rows - row), column,
                     min(parts->columns, args->width - column));
    }
}

static void scatter_batches(const Scatter *args, i64 batch, i64 end) {
    for (; batch < end; batch++) {
        Scatter in = *args;
        in.x += batch * in.rows * in.width, in.y += batch * in.rows * in.width;
        in.indices += batch * in.count, in.updates += batch * in.count * in.width;
        scatter_part(in, in.crowd_limit ? find_crowds(in) : (Crowds){0}, 0, in.rows, 0, in.width);
    }
}

KERNEL(scatter, Scatter) {
    if (args->batches > 1) {
        i64 cost = (args->rows + 4 * args->count) * args->width;
        PARALLEL_FOR(args->batches, grain_for(cost), scatter_batches, args);
        return;
    }
    i64 rows_moved = args->count + (args->x == args->y ? 0 : args->rows);
    i64 threads = max(1, min(declops_team_size(), rows_moved / grain_for(args->width)));
    // Picking an update costs about as much as applying it to one element that is in the cache.
    if (args->width == 1 && args->rows * ELEMENT_BYTES <= 2 * declops_l2_bytes()) threads = 1;
    i64 across = max(1, min(threads, args->width / WIDE_PART));
    Partition parts = {args, ceil_div(args->rows, threads / across),
                       round_up(ceil_div(args->width, across), CACHE_LINE),
                       args->crowd_limit ? find_crowds(*args) : (Crowds){0}};
    i64 count = ceil_div(args->rows, parts.rows) * ceil_div(args->width, parts.columns);
    PARALLEL_FOR(count, 1, scatter_parts, &parts);
}
