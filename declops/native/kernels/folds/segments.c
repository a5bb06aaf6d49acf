// Reductions over runs of rows that share an id, and over the elements that share a bin.
// Types: floats i64 u64
#include "total.h"

#define STRIP (32 * LANES)
#define BLOCK 8

ARGUMENTS(Segments, const T *x; const i64 *ids; T *y; i64 fold; i64 mean; i64 rows; i64 segments;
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

INLINE Vec fold_rows(int fold, const T *x, i64 rows, i64 width, i64 lanes) {
    Vec block = identity(fold);
    for (i64 r = 0; r < rows; r++) block = combine(fold, block, load_upto(x + r * width, lanes, 0));
    return block;
}

INLINE void fold_strip(int fold, const Segments *in, const T *x, i64 rows, i64 columns, T *y) {
    Total totals[STRIP / LANES];
    i64 row = 0;
    for (; row + BLOCK < rows; row += BLOCK, x += BLOCK * in->width)
        for (i64 k = 0, at = 0; at < columns; k++, at += LANES)
            totals[k] = absorb(fold, row ? totals[k] : start(fold),
                               fold_rows(fold, x + at, BLOCK, in->width, columns - at));
    for (i64 k = 0, at = 0; at < columns; k++, at += LANES) {
        Vec result = fold_rows(fold, x + at, rows - row, in->width, columns - at);
        if (row) result = conclude(fold, totals[k], result);
        if (rows == 0) result = splat(fold == PRODUCT);
        else if (IS_FLOAT && fold == SUM && in->mean) result /= (T)rows;
        store_upto(y + at, columns - at, result);
    }
}

// The items of the parallel loop are the strips of each segment.
INLINE void fold_items(int fold, Segments in, i64 item, i64 end) {
    i64 strips = ceil_div(in.width, STRIP), segment = item / strips, at = item % strips * STRIP;
    i64 first = first_row_of(&in, segment);
    for (i64 last = first; item < end; first = last, segment++) {
        while (last < in.rows && in.ids[last] == segment) last++;
        for (; at < in.width && item < end; at += STRIP, item++)
            fold_strip(fold, &in, in.x + first * in.width + at, last - first,
                       min(STRIP, in.width - at), in.y + segment * in.width + at);
        at = 0;
    }
}

static void fold_segments(const Segments *args, i64 begin, i64 end) {
    if (args->fold == SUM) fold_items(SUM, *args, begin, end);
    else if (args->fold == PRODUCT) fold_items(PRODUCT, *args, begin, end);
    else if (args->fold == MAXIMUM) fold_items(MAXIMUM, *args, begin, end);
    else fold_items(MINIMUM, *args, begin, end);
}

KERNEL(fold_segments, Segments) {
    i64 cost = min(args->width, STRIP) * ceil_div(args->rows, args->segments) + 4 * LANES;
    i64 items = args->segments * ceil_div(args->width, STRIP);
    PARALLEL_FOR(items, grain_for(cost), fold_segments, args);
}

#if ELEMENT_BYTES == 8 && IS_SIGNED
// Each piece of the bins has a histogram of its own, a row of y. Absent weights are ones.
ARGUMENTS(Histogram, const i64 *bins; const T *weights; T *y; i64 count; i64 piece; i64 pieces;
          i64 length);

static void count_pieces(const Histogram *args, i64 begin, i64 end) {
    const Histogram in = *args;
    for (i64 piece = begin; piece < end; piece++) {
        T *y = memset(in.y + piece * in.length, 0, in.length * sizeof(T));
        for (i64 k = piece * in.piece; k < min((piece + 1) * in.piece, in.count); k++)
            if ((u64)in.bins[k] < (u64)in.length) y[in.bins[k]] += in.weights ? in.weights[k] : 1;
    }
}

KERNEL(histogram_pieces, Histogram) { PARALLEL_FOR(args->pieces, 1, count_pieces, args); }
#endif
