// Where the first extreme lies along the middle axis of [planes, length, columns]. NaN wins.
//
// The axis is cut into pieces, and each gives its winner and that one's position. A second call
// on the winners, with their positions as `origins`, settles it among the pieces.
// Types: numbers
#include "../common/ordering.h"
#if IS_FLOAT
#include "../common/short_rows.h"
#endif

#define STRIP (64 * LANES)
#define CHAINS 4
#define WORD 64  // the elements that are told apart by the bits of one u64

ARGUMENTS(Search, const T *x; const i64 *origins; T *winners; i64 *positions; i64 largest;
          i64 planes; i64 length; i64 columns; i64 piece);

// `b` only if it is a better number than `a`.
INLINE Vec better(bool largest, Vec a, Vec b) { return largest ? at_least(a, b) : at_most(a, b); }

INLINE i64 search_row(bool largest, const T *x, i64 length) {
    T worst = largest ? LOWEST : HIGHEST;
    Vec best = splat(worst);
    Mask nans = {0};
    i64 at = 0;
    for (; at + CHAINS * LANES <= length; at += CHAINS * LANES) {
        Vec v[CHAINS];
        UNROLL for (int k = 0; k < CHAINS; k++) v[k] = in_register(load(x + at + k * LANES));
        // A sum is NaN if a term is, and rarely otherwise; the search below tells which.
        nans |= is_nan((v[0] + v[1]) + (v[2] + v[3]));
        best = better(largest, best,
                      better(largest, better(largest, v[0], v[1]), better(largest, v[2], v[3])));
    }
    for (; at < length; at += LANES) {
        Vec v = load_upto(x + at, length - at, worst);
        nans |= is_nan(v);
        best = better(largest, best, v);
    }
    if (any_lane(nans))
        for (at = 0; at < length; at++)
            if (isnan((f64)x[at])) return at;
    if (largest) REDUCE_LANES(at_least, best);
    else REDUCE_LANES(at_most, best);
    for (at = 0; at + WORD < length; at += WORD) {
        Mask found = {0};
        UNROLL for (int k = 0; k < WORD; k += LANES) found |= load(x + at + k) == best;
        UNROLL for (int k = 0; k < WORD; k += PER_LINE)
            __builtin_prefetch(x + length + at + k);
        if (any_lane(found)) break;
    }
    u64 bits = 0;  // gathered without a branch, which would be mispredicted
    for (i64 k = 0; k < min(WORD, length - at); k += LANES)
        bits |= lane_bits(load_upto(x + at + k, length - at - k, worst) == best) << k;
    // None is found only if another thread of the caller's is writing to x.
    return bits ? min(at + __builtin_ctzll(bits), length - 1) : 0;
}

// The planner keeps `rows` within the range of a lane.
INLINE void search_columns(bool largest, const T *x, i64 rows, i64 pitch, i64 width, Mask *found) {
    Vec best[STRIP / LANES];
    for (i64 k = 0, at = 0; at < width; k++, at += LANES)
        best[k] = load_upto(x + at, width - at, 0), found[k] = (Mask){0};
    for (i64 first = 1; first < rows; first += 8)
        for (i64 k = 0, at = 0; at < width; k++, at += LANES) {
            Vec leader = best[k];
            Mask where = found[k];
            for (i64 row = first; row < min(first + 8, rows); row++) {
                Vec v = in_register(load_upto(x + row * pitch + at, width - at, 0));
                Mask keeps = (largest ? v <= leader : v >= leader) | is_nan(leader);
                leader = choose(keeps, leader, v);
                where = (keeps & where) | (~keeps & (Signed)row);
            }
            best[k] = leader, found[k] = where;
        }
}

INLINE void note(const Search *in, i64 result, i64 element, i64 position) {
    if (in->winners) in->winners[result] = in->x[element];
    in->positions[result] = in->origins ? in->origins[element] : position;
}

// The items of the parallel loop are the strips of each piece.
INLINE void search_items(bool largest, Search in, i64 item, i64 end) {
    i64 pieces = ceil_div(in.length, in.piece), strips = ceil_div(in.columns, STRIP);
    i64 column = item % strips * STRIP, piece = item / strips;
    i64 plane = piece / pieces, row = piece % pieces * in.piece;
    for (; item < end; item++) {
        i64 rows = min(in.piece, in.length - row);
        i64 at = (plane * in.length + row) * in.columns + column;
        if (in.columns == 1) {
            i64 found = search_row(largest, in.x + at, rows);
            note(&in, piece, at + found, row + found);
        } else {
            Mask found[STRIP / LANES];
            i64 width = min(STRIP, in.columns - column);
            search_columns(largest, in.x + at, rows, in.columns, width, found);
            for (i64 k = 0; k < width; k++) {
                i64 down = ((const Signed *)found)[k];
                note(&in, piece * in.columns + column + k, at + down * in.columns + k, row + down);
            }
        }
        if ((column += STRIP) < in.columns) continue;
        column = 0, piece++, row += in.piece;
        if (row >= in.length) row = 0, plane++;
    }
}

#if IS_FLOAT
// Rows shorter than this are transposed into columns, in a buffer.
#define TRANSPOSED_ROW (LANES < 8 ? 16 : 128)

static void search_short_rows(const Search *args, i64 row, i64 end) {
    enum { VECTORS = 4, WIDTH = VECTORS * LANES };
    THREAD_BUFFER(Vec, transposed, TRANSPOSED_ROW * VECTORS);
    for (const Search in = *args; row < end; row += WIDTH) {
        Mask found[VECTORS];
        i64 rows = min(WIDTH, end - row), width = round_up(rows, LANES);
        rows_to_lanes(transposed, VECTORS, in.x + row * in.length, rows, in.length);
        if (in.largest) search_columns(true, (T *)transposed, in.length, WIDTH, width, found);
        else search_columns(false, (T *)transposed, in.length, WIDTH, width, found);
        for (i64 k = 0; k < rows; k++) {
            i64 position = ((const Signed *)found)[k];
            note(&in, row + k, (row + k) * in.length + position, position);
        }
    }
}
#endif

static void search(const Search *args, i64 begin, i64 end) {
#if IS_FLOAT
    if (args->columns == 1 && args->length < TRANSPOSED_ROW) {
        search_short_rows(args, begin, end);
        return;
    }
#endif
    if (args->largest) search_items(true, *args, begin, end);
    else search_items(false, *args, begin, end);
}

KERNEL(find_extremes, Search) {
    i64 items = args->planes * ceil_div(args->length, args->piece) * ceil_div(args->columns, STRIP);
    PARALLEL_FOR(items, grain_for(args->piece * min(args->columns, STRIP) + 16), search, args);
}
