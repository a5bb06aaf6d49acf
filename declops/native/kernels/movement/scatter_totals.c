// y = x + sign * the sum of the updates of each row, where the rows are few and the updates many.
// Each piece of the list has float64 totals of its own, so a thread reads its updates in one run.
// Types: f32
#include "totals.h"

// x and y are [rows, width], `updates` is [count, width], and `totals` is room for [pieces, rows,
// width].
ARGUMENTS(Totals, const T *x; const i64 *indices; const T *updates; T *y; f64 *totals; i64 rows;
          i64 width; i64 count; i64 pieces; f64 sign);

#define STRIP 512  // columns
#define AHEAD_BYTES 2048

static void sum_strip(Totals in, i64 piece, i64 column, i64 columns) {
    f64 *totals = in.totals + piece * in.rows * in.width + column;
    for (i64 row = 0; row < in.rows; row++)
        for (i64 j = 0; j < columns; j++) totals[row * in.width + j] = -0.0;  // which changes no x
    i64 k = in.count * piece / in.pieces, end = in.count * (piece + 1) / in.pieces;
    for (; in.width == 1 && k < end; k++) totals[in.indices[k]] += in.sign * in.updates[k];
    for (i64 ahead = ceil_div(AHEAD_BYTES, columns * sizeof(T)) * in.width; k < end; k++) {
        const T *update = in.updates + k * in.width + column;
        for (i64 j = 0; j < columns; j += PER_LINE)
            __builtin_prefetch(update + ahead + j);
        add_widely(totals + in.indices[k] * in.width, update, in.sign, columns);
    }
}

static void sum_strips(const Totals *in, i64 item, i64 end) {
    for (i64 strips = ceil_div(in->width, STRIP); item < end; item++) {
        i64 column = item % strips * STRIP;
        sum_strip(*in, item / strips, column, min(STRIP, in->width - column));
    }
}

static void merge_pieces(const Totals *in, i64 begin, i64 end) {
    f64 *totals = in->totals;
    for (i64 piece = 1, size = in->rows * in->width; piece < in->pieces; piece++)
        VECTORISED for (i64 k = begin; k < end; k++) totals[k] += totals[piece * size + k];
    VECTORISED for (i64 k = begin; k < end; k++) in->y[k] = (T)(in->x[k] + totals[k]);
}

KERNEL(scatter_totals, Totals) {
    i64 terms = args->count / args->pieces * min(args->width, STRIP);
    PARALLEL_FOR(args->pieces * ceil_div(args->width, STRIP), grain_for(terms), sum_strips, args);
    PARALLEL_FOR(args->rows * args->width, grain_for(args->pieces), merge_pieces, args);
}
