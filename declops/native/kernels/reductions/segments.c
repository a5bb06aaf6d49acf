// Reductions over runs of rows that share an id, and over the elements that share a bin.
// Types: floats i64 u64
#include "total.h"

#define STRIP (32 * LANES)
#define BLOCK 8
#define SETTLED_ROWS 1024
// A sum that overflows is taken again at this scale, in case only a part of it did.
#define RESCUE_SCALE 0x1p-50

ARGUMENTS(Segments, const T *x; const i64 *ids; T *y; i64 reducer; i64 mean; i64 rows; i64 segments;
          i64 width);

static i64 first_row_of(const Segments *args, i64 segment) {
    i64 low = 0, high = args->rows;
    while (low < high) {
        i64 middle = low + (high - low) / 2;
        if (args->ids[middle] < segment) low = middle + 1;
        else high = middle;
    }
    return low;
}

// Float sums are taken of the elements times `scale`.
INLINE Vec reduce_rows(int kind, const T *x, i64 rows, i64 width, i64 lanes, T scale) {
    Vec block = identity(kind);
    for (i64 r = 0; r < rows; r++)
        block = combine(kind, block, load_upto(x + r * width, lanes, 0) * scale);
    return block;
}

// Gives whether all the results are finite. A rescue replaces only those that were not.
INLINE bool reduce_strip(int kind, bool is_rescue, const Segments *in, const T *x, i64 rows,
                         i64 columns, T *y) {
    const T scale = is_rescue ? (T)RESCUE_SCALE : 1;
    Total totals[STRIP / LANES];
    i64 row = 0;
    for (; row + BLOCK < rows; row += BLOCK, x += BLOCK * in->width)
        for (i64 k = 0, at = 0; at < columns; k++, at += LANES) {
            totals[k] = absorb(kind, row ? totals[k] : start(kind),
                               reduce_rows(kind, x + at, BLOCK, in->width, columns - at, scale));
            if (row % SETTLED_ROWS == 0) totals[k] = settle(kind, totals[k]);
        }
    Mask all_finite = ~(Mask){0};
    for (i64 k = 0, at = 0; at < columns; k++, at += LANES) {
        Vec result = reduce_rows(kind, x + at, rows - row, in->width, columns - at, scale);
        if (row) result = conclude(kind, totals[k], result);
        if (rows == 0) result = splat(kind == PRODUCT);
        else if (IS_FLOAT && kind == SUM && in->mean) result /= (T)rows;
        if (is_rescue) {
            Vec first = load_upto(y + at, columns - at, 0);
            result = choose(is_finite(first), first, result / scale);
        }
        all_finite &= is_finite(result);
        store_upto(y + at, columns - at, result);
    }
    return !any_lane(~all_finite);
}

static void rescue_strip(const Segments *in, const T *x, i64 rows, i64 columns, T *y) {
    reduce_strip(SUM, IS_FLOAT, in, x, rows, columns, y);
}

// The items of the parallel loop are the strips of each segment.
INLINE void reduce_items(int kind, Segments in, i64 item, i64 end) {
    i64 strips = ceil_div(in.width, STRIP), segment = item / strips, at = item % strips * STRIP;
    i64 first = first_row_of(&in, segment);
    for (i64 last = first; item < end; first = last, segment++) {
        while (last < in.rows && in.ids[last] == segment) last++;
        for (; at < in.width && item < end; at += STRIP, item++) {
            const T *x = in.x + first * in.width + at;
            T *y = in.y + segment * in.width + at;
            i64 rows = last - first, columns = min(STRIP, in.width - at);
            if (!reduce_strip(kind, false, &in, x, rows, columns, y) && IS_FLOAT && kind == SUM)
                rescue_strip(&in, x, rows, columns, y);
        }
        at = 0;
    }
}

static void reduce_segments(const Segments *args, i64 begin, i64 end) {
    if (args->reducer == SUM) reduce_items(SUM, *args, begin, end);
    else if (!IS_FLOAT && args->reducer == PRODUCT) reduce_items(PRODUCT, *args, begin, end);
    else if (args->reducer == MAXIMUM) reduce_items(MAXIMUM, *args, begin, end);
    else reduce_items(MINIMUM, *args, begin, end);
}

KERNEL(reduce_segments, Segments) {
    i64 cost = min(args->width, STRIP) * ceil_div(args->rows, args->segments) + 4 * LANES;
    i64 items = args->segments * ceil_div(args->width, STRIP);
    PARALLEL_FOR(items, grain_for(cost), reduce_segments, args);
}

#if ELEMENT_BYTES == 8 && IS_SIGNED
// Each piece of the bins has a histogram of its own, a row of y. Absent weights are ones.
// The bins are unsigned, of `bin_bytes` each.
ARGUMENTS(Histogram, const void *bins; i64 bin_bytes; const T *weights; T *y; i64 count; i64 piece;
          i64 pieces; i64 length);

#define COUNT_PIECE(Bin)                                                                         \
    for (i64 k = piece * in.piece, stop = min(k + in.piece, in.count); k < stop; k++) {          \
        u64 bin = ((const Bin *)in.bins)[k];                                                     \
        if (bin < (u64)in.length) y[bin] += in.weights ? in.weights[k] : 1;                      \
    }

static void count_pieces(const Histogram *args, i64 begin, i64 end) {
    const Histogram in = *args;
    for (i64 piece = begin; piece < end; piece++) {
        T *y = memset(in.y + piece * in.length, 0, in.length * sizeof(T));
        if (in.bin_bytes == 1) COUNT_PIECE(u8)
        else if (in.bin_bytes == 2) COUNT_PIECE(u16)
        else if (in.bin_bytes == 4) COUNT_PIECE(u32)
        else COUNT_PIECE(u64)
    }
}

KERNEL(histogram_pieces, Histogram) { PARALLEL_FOR(args->pieces, 1, count_pieces, args); }
#endif
