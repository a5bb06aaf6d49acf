// softmax, log_softmax and their gradients along the middle axis of [outer, length, inner].
// Each takes three passes: the maximum; exp(x - maximum) and its sums; the result.
// Types: floats
#include <declops/kernel.h>
#include <declops/vector_math.h>
#include <declops/wide.h>

#include "short_rows.h"

ARGUMENTS(Softmax, const T *x; const T *grad; T *y; i64 outer; i64 length; i64 inner;
          i64 logarithm);

typedef struct {
    bool logarithm, backward;
} Variant;

typedef enum { PEAKS, SUMS, RESULTS } Pass;

// What is known of the lines in one vector's lanes.
typedef struct {
    Vec peak;
    Wide exp_sum, grad_sum;
    Vec normaliser, correction;
} Lines;

// A strip of columns is this wide at most, so that its Lines stay in the first cache.
#define STRIP_VECTORS 64

INLINE bool keeps_exp(Variant variant) { return variant.backward || !variant.logarithm; }

INLINE void find_peak(Lines *lines, const T *x, i64 left) {
    lines->peak = at_least(lines->peak, load_upto(x, left, LOWEST));  // a NaN shows in the sum
}

INLINE void add_terms(Variant variant, Lines *lines, const Softmax *in, i64 at, i64 left) {
    Vec e = exp_of_negative(load_upto(in->x + at, left, LOWEST) - lines->peak);
    lines->exp_sum = accumulate(lines->exp_sum, e);
    if (variant.backward) {
        Vec grad = load_upto(in->grad + at, left, 0);
        lines->grad_sum = accumulate(lines->grad_sum, variant.logarithm ? grad : e * grad);
    }
    if (keeps_exp(variant)) store_upto(in->y + at, left, e);
}

INLINE void conclude(Variant variant, Lines *lines) {
    // The peak's own term is 1, and log1p keeps what the others add to it, however little.
    lines->normaliser = keeps_exp(variant) ? 1 / narrow(lines->exp_sum)
                                           : vlog1p(narrow(accumulate(lines->exp_sum, splat(-1))));
    if (variant.backward) lines->correction = narrow(lines->grad_sum) * lines->normaliser;
}

INLINE void finish(Variant variant, const Lines *lines, const Softmax *in, i64 at, i64 left) {
    Vec kept = load_upto((keeps_exp(variant) ? in->y : in->x) + at, left, 0), result;
    if (variant.backward) {
        Vec grad = load_upto(in->grad + at, left, 0);
        result = variant.logarithm ? mul_add(-kept, lines->correction, grad)
                                   : kept * lines->normaliser * (grad - lines->correction);
    } else {
        result = variant.logarithm ? kept - lines->peak - lines->normaliser
                                   : kept * lines->normaliser;
    }
    store_upto(in->y + at, left, result);
}

INLINE void along_row(Variant variant, const Softmax *in, i64 start) {
    i64 end = start + in->length, at = start;
    Lines row = {.peak = splat(LOWEST)}, other = row;
    for (; at + 2 * LANES <= end; at += 2 * LANES) {
        find_peak(&row, in->x + at, LANES);
        find_peak(&other, in->x + at + LANES, LANES);
    }
    for (; at < end; at += LANES) find_peak(&row, in->x + at, end - at);
    row.peak = lane_maximum(at_least(row.peak, other.peak));
    for (at = start; at < end; at += LANES) {
        __builtin_prefetch(in->x + at + in->length);  // memory would idle during the exponentials
        add_terms(variant, &row, in, at, end - at);
    }
    row.exp_sum = wide_splat(wide_lane_sum(row.exp_sum));
    row.grad_sum = wide_splat(wide_lane_sum(row.grad_sum));
    conclude(variant, &row);
    for (at = start; at < end; at += LANES) finish(variant, &row, in, at, end - at);
}

// One pass over `rows` rows of a strip of columns.
INLINE void sweep(Variant variant, Pass pass, const Softmax *in, i64 start, i64 rows, i64 width,
                  Lines *lines) {
    for (i64 row = start; row < start + rows * in->inner; row += in->inner)
        for (i64 k = 0; k * LANES < width; k++) {
            i64 at = row + k * LANES, left = width - k * LANES;
            if (pass == PEAKS) find_peak(&lines[k], in->x + at, left);
            if (pass == RESULTS) finish(variant, &lines[k], in, at, left);
            if (pass != SUMS) continue;
            __builtin_prefetch(in->x + at + in->inner);
            __builtin_prefetch(in->y + at + in->inner, 1);
            add_terms(variant, &lines[k], in, at, left);
        }
}

INLINE void down_columns(Variant variant, const Softmax *in, i64 start, i64 width, Lines *lines) {
    i64 vectors = ceil_div(width, LANES);
    for (i64 k = 0; k < vectors; k++) lines[k] = (Lines){.peak = splat(LOWEST)};
    sweep(variant, PEAKS, in, start, in->length, width, lines);
    sweep(variant, SUMS, in, start, in->length, width, lines);
    for (i64 k = 0; k < vectors; k++) conclude(variant, &lines[k]);
    sweep(variant, RESULTS, in, start, in->length, width, lines);
}

INLINE void across_rows(Variant variant, const Softmax *in, i64 start, i64 rows) {
    Vec x[SHORT_ROW], grad[SHORT_ROW];
    rows_to_lanes(x, in->x + start, rows, in->length);
    if (variant.backward) rows_to_lanes(grad, in->grad + start, rows, in->length);
    Softmax turned = {(T *)x, (T *)grad, (T *)x, 1, in->length, LANES, in->logarithm};
    down_columns(variant, &turned, 0, LANES, &(Lines){0});
    lanes_to_rows(in->y + start, x, rows, in->length);
}

// The items of the parallel loop are rows or, if there is an inner axis, vectors of columns.
INLINE void run_variant(Variant variant, Softmax in, i64 begin, i64 end) {
    if (in.inner > 1) {
        Lines lines[STRIP_VECTORS];
        for (i64 across = ceil_div(in.inner, LANES), vectors; begin < end; begin += vectors) {
            i64 plane = begin / across, column = begin % across * LANES;
            vectors = min(min(end - begin, across - begin % across), STRIP_VECTORS);
            down_columns(variant, &in, plane * in.length * in.inner + column,
                         min(vectors * LANES, in.inner - column), lines);
        }
    } else if (in.length < SHORT_ROW) {
        for (i64 row = begin; row < end; row += LANES)
            across_rows(variant, &in, row * in.length, min(LANES, end - row));
    } else {
        for (i64 row = begin; row < end; row++) along_row(variant, &in, row * in.length);
    }
}

static void run_lines(const Softmax *args, i64 begin, i64 end) {
    if (args->grad && args->logarithm) run_variant((Variant){true, true}, *args, begin, end);
    else if (args->grad) run_variant((Variant){false, true}, *args, begin, end);
    else if (args->logarithm) run_variant((Variant){true, false}, *args, begin, end);
    else run_variant((Variant){false, false}, *args, begin, end);
}

KERNEL(softmax, Softmax) {
    if (args->inner == 1) {
        i64 grain = round_up(grain_for(4 * args->length), args->length < SHORT_ROW ? LANES : 1);
        PARALLEL_FOR(args->outer, grain, run_lines, args);
        return;
    }
    // Wide strips read memory in long runs, so they are made narrow only to occupy the threads.
    i64 vectors = args->outer * ceil_div(args->inner, LANES);
    i64 strip = min(STRIP_VECTORS, ceil_div(vectors, declops_team_size()));
    PARALLEL_FOR(vectors, max(strip, grain_for(4 * LANES * args->length)), run_lines, args);
}

// Columns too tall for a cache are cut into bands of `band` rows, so that each thread reads whole
// rows and shares none. The bands' Lines are merged, in order, between the passes. `lines` has
// 40 bytes for each band of each column, with the columns rounded up to a multiple of 16.
ARGUMENTS(Tall, const T *x; const T *grad; T *y; i64 outer; i64 length; i64 inner; i64 logarithm;
          i64 band; void *lines);
_Static_assert(sizeof(Lines) <= 40 * LANES, "the planner's room for the Lines");

typedef struct {
    Softmax in;
    i64 band, bands, vectors;
    Lines *lines;
    Pass pass;
} Bands;

INLINE void sweep_bands(Variant variant, const Bands *all, i64 begin, i64 end) {
    Softmax in = all->in;
    for (i64 item = begin; item < end; item++) {
        i64 row = item % all->bands * all->band, rows = min(all->band, in.length - row);
        i64 start = (item / all->bands * in.length + row) * in.inner;
        Lines *lines = all->lines + item * all->vectors;
        if (all->pass == PEAKS) {
            for (i64 k = 0; k < all->vectors; k++) lines[k] = (Lines){.peak = splat(LOWEST)};
            sweep(variant, PEAKS, &in, start, rows, in.inner, lines);
        } else if (all->pass == SUMS) {
            sweep(variant, SUMS, &in, start, rows, in.inner, lines);
        } else {
            sweep(variant, RESULTS, &in, start, rows, in.inner, lines);
        }
    }
}

static void run_bands(const Bands *all, i64 begin, i64 end) {
    if (all->in.grad && all->in.logarithm) sweep_bands((Variant){true, true}, all, begin, end);
    else if (all->in.grad) sweep_bands((Variant){false, true}, all, begin, end);
    else if (all->in.logarithm) sweep_bands((Variant){true, false}, all, begin, end);
    else sweep_bands((Variant){false, false}, all, begin, end);
}

static void merge_bands(const Bands *all, i64 begin, i64 end) {
    for (i64 item = begin, vectors = all->vectors; item < end; item++) {
        Lines *lines = all->lines + item / vectors * all->bands * vectors + item % vectors;
        Lines whole = lines[0];
        for (i64 k = 1; k < all->bands; k++) {
            whole.peak = at_least(whole.peak, lines[k * vectors].peak);
            whole.exp_sum = wide_add(whole.exp_sum, lines[k * vectors].exp_sum);
            whole.grad_sum = wide_add(whole.grad_sum, lines[k * vectors].grad_sum);
        }
        if (all->pass == SUMS) conclude((Variant){all->in.logarithm, all->in.grad != NULL}, &whole);
        for (i64 k = 0; k < all->bands; k++) lines[k * vectors] = whole;
    }
}

KERNEL(tall_softmax, Tall) {
    Bands all = {
        {args->x, args->grad, args->y, args->outer, args->length, args->inner, args->logarithm},
        args->band, ceil_div(args->length, args->band), ceil_div(args->inner, LANES), args->lines,
        PEAKS};
    for (; all.pass <= RESULTS; all.pass++) {
        PARALLEL_FOR(args->outer * all.bands, 1, run_bands, &all);
        if (all.pass != RESULTS)
            PARALLEL_FOR(args->outer * all.vectors, grain_for(64 * all.bands), merge_bands, &all);
    }
}
