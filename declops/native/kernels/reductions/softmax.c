// Softmax and its kin along the middle axis of [outer, length, inner], in three passes: the peak of
// each line; the sums of exp(x - peak); the results. Cross entropy needs only the first two, since
//
//     loss = sum(labels * (peak - x)) + sum(labels) * log(sum(exp(x - peak)))
//
// LOG_SUM_EXP stops there too, and gives that logarithm and the peak apart.
// Types: floats
#include <declops/kernel.h>
#include <declops/vector_math.h>
#include <declops/wide.h>

#include "../common/short_rows.h"

typedef enum {
    SOFTMAX, LOG_SOFTMAX, LOG_SUM_EXP, SOFTMAX_BP, LOG_SOFTMAX_BP, CROSS_ENTROPY
} Variant;

// `weights` is the gradient or the labels. With `notes`, lines are cut into bands of `band`
// elements; it has NOTE_BYTES for each band of each column, the columns rounded up to LANES.
// LOG_SUM_EXP writes each peak `peak_offset` elements after its logarithm.
ARGUMENTS(Softmax, const T *x; const T *weights; T *y; i64 variant; i64 outer; i64 length;
          i64 inner; i64 band; void *notes; i64 peak_offset);

typedef enum { PEAKS, SUMS, RESULTS } Pass;

// Before a logarithm, the exponentials of 1 are counted apart from the lesser ones, as TIES, so
// that a confident prediction's tiny loss is not rounded away.
enum { EXPS, TIES, WEIGHTS, PRODUCTS, SUM_COUNT };

// Terms are summed in T in runs of this many, and the runs in float64.
#define ROW_RUN 16
#define COLUMN_RUN 8

// One exponential is too long a chain to keep the processor busy, so this many are interleaved.
#define BATCH 4
#define EACH(k, count) UNROLL for (int k = 0; k < count; k++)

// What makes a result of an element.
typedef struct {
    Vec peak, normaliser, correction;
} Scaling;

// What is known of LANES lines, one to a lane.
typedef struct {
    Scaling scaling;
    Wide sums[SUM_COUNT];
} Lines;

#define NOTE_BYTES (sizeof(Lines) / LANES)
EXPORT(softmax, NOTE_BYTES, SOFTMAX, LOG_SOFTMAX, LOG_SUM_EXP, SOFTMAX_BP, LOG_SOFTMAX_BP,
       CROSS_ENTROPY);

// `length` elements of each of `count` adjacent lines, from the offset `start` on.
typedef struct {
    i64 start, length, count;
    Lines *lines;
} Section;

// The sizes of blocks, which keep them, or at least their Lines, in the first cache.
#define ROW_BLOCK_ELEMENTS 2048
#define STRIP_VECTORS 64
#define TRANSPOSED_VECTORS 8
#define BUFFER_VECTORS (SHORT_ROW * TRANSPOSED_VECTORS)

INLINE bool reduces(Variant variant) { return variant == LOG_SUM_EXP || variant == CROSS_ENTROPY; }
INLINE bool takes_log(Variant variant) { return variant == LOG_SOFTMAX || reduces(variant); }
INLINE bool has_weights(Variant variant) { return variant >= SOFTMAX_BP; }
INLINE bool needs_sum(Variant variant, int sum) {
    if (sum == EXPS || variant == CROSS_ENTROPY) return true;
    if (sum == TIES) return takes_log(variant);
    return variant == (sum == WEIGHTS ? LOG_SOFTMAX_BP : SOFTMAX_BP);
}

// exp(z) * 2^RAISE for z <= 0. Raised so, it is normal wherever exp(z) would not round to 0, and
// exactly 0 below that: masked logits then meet no underflow, which some processors take slowly.
#define RAISE (MANTISSA_BITS + 1)
#define LOWER (EPSILON / 2)
INLINE void take_raised_exps(Vec *z, int count) {
    Vec rounded[BATCH], r[BATCH];
    EACH(k, count) {
        z[k] = at_least(z[k], splat(-(EXPONENT_BIAS + RAISE) / LOG2_E));
        rounded[k] = mul_add(z[k], splat(LOG2_E), splat(EXPONENT_ROUNDER(RAISE)));
    }
    EACH(k, count) {
        Vec n = rounded[k] - EXPONENT_ROUNDER(RAISE);
        r[k] = mul_add(n, splat(-LN2_LOW), mul_add(n, splat(-LN2_HIGH), z[k]));
    }
    EACH(k, count) r[k] = mul_add(r[k] * r[k], exp_curvature(r[k]), r[k]);
    EACH(k, count) z[k] = mul_add(as_exponent(rounded[k]), r[k], as_exponent(rounded[k]));
}

// The three passes, on one vector. The exponentials wait in y, unless a logarithm is taken.

INLINE Vec raise_peak(Vec peak, const Softmax *in, i64 at, i64 left) {
    return at_least(peak, load_upto(in->x + at, left, LOWEST));  // a NaN shows in the sums
}

INLINE void add_term(Variant variant, Vec *run, Vec peak, Vec e, const Softmax *in, i64 at,
                     i64 left) {
    Vec x = load_upto(in->x + at, left, LOWEST);
    Vec weight = has_weights(variant) ? load_upto(in->weights + at, left, 0) : splat(0);
    if (takes_log(variant)) {
        // Only a sum is defined at an infinite peak.
        Mask is_lesser = variant == LOG_SUM_EXP ? x != peak : x - peak != 0;
        run[TIES] += zero_unless(~is_lesser, splat(1));
        e = zero_unless(is_lesser, e);
    } else {
        if (has_weights(variant)) e *= LOWER;  // or its product with a weight could overflow
        store_upto(in->y + at, left, e);
    }
    // Halved, a gap cannot overflow; and under a label of 0 an infinite one is dropped.
    Vec half_gap = zero_unless(weight != 0, mul_add(x, splat(-0.5), peak / 2));
    run[EXPS] += e;
    run[WEIGHTS] += weight;
    run[PRODUCTS] = mul_add(weight, variant == CROSS_ENTROPY ? half_gap : e, run[PRODUCTS]);
}

// Of `count` vectors that lie `step` apart. Memory would idle during the exponentials, so what lies
// `ahead` is fetched.
INLINE void add_terms(Variant variant, Vec *run, Vec peak, const Softmax *in, i64 at, i64 left,
                      int count, i64 step, i64 ahead) {
    Vec e[BATCH];
    EACH(k, count) {
        __builtin_prefetch(in->x + at + k * step + ahead);
        if (has_weights(variant)) __builtin_prefetch(in->weights + at + k * step + ahead);
        if (!reduces(variant)) __builtin_prefetch(in->y + at + k * step + ahead, 1);
        e[k] = load_upto(in->x + at + k * step, left, LOWEST) - peak;
    }
    take_raised_exps(e, count);
    EACH(k, count) add_term(variant, run, peak, e[k], in, at + k * step, left);
}

INLINE void finish(Variant variant, Scaling by, const Softmax *in, i64 at, i64 left) {
    Vec kept = load_upto((takes_log(variant) ? in->x : in->y) + at, left, 0);
    Vec grad = has_weights(variant) ? load_upto(in->weights + at, left, 0) : splat(0);
    store_upto(in->y + at, left,
               variant == SOFTMAX       ? kept * by.normaliser
               : variant == LOG_SOFTMAX ? kept - by.peak - by.normaliser
               : variant == SOFTMAX_BP  ? kept * by.normaliser * (grad - by.correction)
                                        : mul_add(-kept, by.correction, grad));
}

#define EACH_SUM(variant, sum) EACH(sum, SUM_COUNT) if (needs_sum(variant, sum))

// The passes on a block of up to LANES rows.

INLINE T peak_of_row(const Softmax *in, i64 at, i64 end) {
    Vec peaks[4] = {splat(LOWEST), splat(LOWEST), splat(LOWEST), splat(LOWEST)};
    for (; at + 4 * LANES <= end; at += 4 * LANES)
        EACH(k, 4) peaks[k] = raise_peak(peaks[k], in, at + k * LANES, LANES);
    Vec peak = at_least(at_least(peaks[0], peaks[1]), at_least(peaks[2], peaks[3]));
    for (; at < end; at += LANES) peak = raise_peak(peak, in, at, end - at);
    REDUCE_LANES(at_least, peak);
    return peak[0];
}

INLINE void sum_row(Variant variant, const Softmax *in, Section block, i64 row) {
    i64 at = block.start + row * in->length, end = at + block.length;
    i64 ahead = block.count * block.length;
    Vec peak = splat(block.lines->scaling.peak[row]);
    Wide sums[SUM_COUNT] = {0};
    for (i64 stop; at < end; at = stop) {
        Vec run[SUM_COUNT] = {0};
        stop = min(at + ROW_RUN * LANES, end);
        for (; at + BATCH * LANES <= stop; at += BATCH * LANES)
            add_terms(variant, run, peak, in, at, LANES, BATCH, LANES, ahead);
        for (; at < stop; at += LANES)
            add_terms(variant, run, peak, in, at, stop - at, 1, 0, ahead);
        EACH_SUM(variant, k) sums[k] = accumulate(sums[k], run[k]);
    }
    EACH_SUM(variant, k) ((f64 *)&block.lines->sums[k])[row] = wide_lane_sum(sums[k]);
}

INLINE void sweep_rows(Variant variant, Pass pass, const Softmax *in, Section block) {
    Scaling *all = &block.lines->scaling;
    for (i64 row = 0; row < block.count; row++) {
        i64 at = block.start + row * in->length, end = at + block.length;
        if (pass == PEAKS) all->peak[row] = peak_of_row(in, at, end);
        if (pass == SUMS) sum_row(variant, in, block, row);
        if (pass != RESULTS) continue;
        Scaling by = {splat(all->peak[row]), splat(all->normaliser[row]),
                      splat(all->correction[row])};
        for (; at + LANES <= end; at += LANES) finish(variant, by, in, at, LANES);
        if (at < end) finish(variant, by, in, at, end - at);
    }
}

// The passes on a block of columns.

INLINE void run_down(Variant variant, Pass pass, const Softmax *in, Lines *lines, i64 at, i64 rows,
                     i64 left) {
    Scaling by = lines->scaling;
    Vec run[SUM_COUNT] = {0};
    i64 step = in->inner, end = at + rows * step, ahead = COLUMN_RUN * step;
    for (; pass == SUMS && left == LANES && at + BATCH * step <= end; at += BATCH * step)
        add_terms(variant, run, by.peak, in, at, LANES, BATCH, step, ahead);
    for (; at < end; at += step) {
        if (pass == PEAKS) by.peak = raise_peak(by.peak, in, at, left);
        if (pass == SUMS) add_terms(variant, run, by.peak, in, at, left, 1, 0, ahead);
        if (pass == RESULTS) finish(variant, by, in, at, left);
    }
    if (pass == PEAKS) lines->scaling.peak = by.peak;
    if (pass != SUMS) return;
    EACH_SUM(variant, k) lines->sums[k] = accumulate(lines->sums[k], run[k]);
}

INLINE void sweep_columns(Variant variant, Pass pass, const Softmax *in, Section block) {
    for (i64 row = 0; row < block.length; row += COLUMN_RUN) {
        i64 rows = min(COLUMN_RUN, block.length - row), at = block.start + row * in->inner;
        Lines *lines = block.lines;
        i64 left = block.count;
        for (; left >= LANES; left -= LANES, at += LANES)
            run_down(variant, pass, in, lines++, at, rows, LANES);
        if (left > 0) run_down(variant, pass, in, lines, at, rows, left);
    }
}

INLINE void sweep(Variant variant, Pass pass, Softmax in, Section block) {
    if (in.inner == 1) sweep_rows(variant, pass, &in, block);
    else sweep_columns(variant, pass, &in, block);
}

static void find_peaks(const Softmax *in, const Section *block) {
    for (i64 k = 0; k * LANES < block->count; k++) {
        block->lines[k].scaling.peak = splat(LOWEST);
        EACH(sum, SUM_COUNT) block->lines[k].sums[sum] = wide_splat(0);
    }
    sweep(SOFTMAX, PEAKS, *in, *block);
}

#define SWEEP(variant, pass) case variant: sweep(variant, pass, *in, *block); break

static void find_sums(const Softmax *in, const Section *block) {
    switch (in->variant) {
        SWEEP(SOFTMAX, SUMS); SWEEP(SOFTMAX_BP, SUMS);
        SWEEP(LOG_SOFTMAX, SUMS); SWEEP(LOG_SOFTMAX_BP, SUMS);
        SWEEP(LOG_SUM_EXP, SUMS); SWEEP(CROSS_ENTROPY, SUMS);
    }
}

static void write_results(const Softmax *in, const Section *block) {
    switch (in->variant) {
        SWEEP(SOFTMAX, RESULTS); SWEEP(SOFTMAX_BP, RESULTS);
        SWEEP(LOG_SOFTMAX, RESULTS); SWEEP(LOG_SOFTMAX_BP, RESULTS);
    }
}

// Turns the sums of `count` lines into their scalings, or into what they are `reduced` to.
static void conclude(const Softmax *in, Lines *lines, i64 count, T *reduced) {
    Variant variant = in->variant;
    for (i64 at = 0; at < count; at += LANES, lines++) {
        const Wide *sums = lines->sums;
        Vec exps = narrow(sums[EXPS]);
        Vec normaliser = !takes_log(variant)
                             ? 1 / exps
                             : vlog1p(mul_add(exps, splat(LOWER), narrow(sums[TIES]) - 1));
        Vec weighted = narrow(sums[variant == SOFTMAX_BP ? PRODUCTS : WEIGHTS]) * normaliser;
        lines->scaling.normaliser = normaliser;
        lines->scaling.correction = weighted;
        if (variant == CROSS_ENTROPY)
            store_upto(reduced + at, count - at, weighted + 2 * narrow(sums[PRODUCTS]));
        if (variant != LOG_SUM_EXP) continue;
        store_upto(reduced + at, count - at, normaliser);
        store_upto(reduced + in->peak_offset + at, count - at, lines->scaling.peak);
    }
}

// All the passes, on a block of whole lines.
static void normalise(const Softmax *in, const Section *block, T *reduced) {
    find_peaks(in, block);
    find_sums(in, block);
    conclude(in, block->lines, block->count, reduced);
    write_results(in, block);
}

static void normalise_rows(const Softmax *in, i64 row, i64 end) {
    Lines lines;
    for (i64 most = min(ceil_div(ROW_BLOCK_ELEMENTS, in->length), LANES); row < end; row += most)
        normalise(in, &(Section){row * in->length, in->length, min(most, end - row), &lines},
                  in->y + row);
}

// Short rows are transposed into columns, in a buffer, so many vectors of them at a time.
INLINE void normalise_transposed(const int vectors, const Softmax *in, i64 row, i64 end) {
    THREAD_BUFFER(Vec, x, 2 * BUFFER_VECTORS);
    Vec *weights = x + BUFFER_VECTORS;
    Lines lines[TRANSPOSED_VECTORS];
    const i64 length = in->length, width = vectors * LANES;
    Softmax transposed = {(T *)x, (T *)weights, (T *)x, in->variant, 1, length, width,
                          .peak_offset = in->peak_offset};
    for (; row < end; row += width) {
        i64 rows = min(width, end - row), at = row * length;
        for (int k = 0; k <= has_weights(in->variant); k++)
            rows_to_lanes(k ? weights : x, vectors, (k ? in->weights : in->x) + at, rows, length);
        normalise(&transposed, &(Section){0, length, rows, lines}, in->y + row);
        if (!reduces(in->variant)) lanes_to_rows(in->y + at, x, vectors, rows, length);
    }
}

// A row of fewer than a batch of vectors is short here too.
#define MAX_TRANSPOSED max(SHORT_ROW, BATCH * LANES)
static void normalise_short_rows(const Softmax *in, i64 row, i64 end) {
    if (MAX_TRANSPOSED == SHORT_ROW || in->length < SHORT_ROW)
        normalise_transposed(TRANSPOSED_VECTORS, in, row, end);
    else normalise_transposed(TRANSPOSED_VECTORS / 2, in, row, end);
}

// The items of the parallel loop are vectors of columns.
static void normalise_strips(const Softmax *in, i64 item, i64 end) {
    THREAD_BUFFER(Lines, lines, STRIP_VECTORS);
    for (i64 across = ceil_div(in->inner, LANES), vectors; item < end; item += vectors) {
        i64 plane = item / across, column = item % across * LANES;
        vectors = min(min(end - item, across - item % across), STRIP_VECTORS);
        Section block = {plane * in->length * in->inner + column, in->length,
                         min(vectors * LANES, in->inner - column), lines};
        normalise(in, &block, in->y + plane * in->inner + column);
    }
}

// Long lines are cut into bands, so that each thread reads a stretch of memory of its own. The
// bands' Lines are merged, in order, between the passes.
typedef struct {
    const Softmax *in;
    i64 count, vectors;  // the bands of a plane, and the Lines of a band
    Pass pass;
} Bands;

static void sweep_bands(const Bands *bands, i64 item, i64 end) {
    for (const Softmax *in = bands->in; item < end; item++) {
        i64 plane = item / bands->count, done = item % bands->count * in->band;
        Section block = {(plane * in->length + done) * in->inner, min(in->band, in->length - done),
                         in->inner, (Lines *)in->notes + item * bands->vectors};
        if (bands->pass == PEAKS) find_peaks(in, &block);
        else if (bands->pass == SUMS) find_sums(in, &block);
        else write_results(in, &block);
    }
}

static void merge_bands(const Bands *bands, i64 item, i64 end) {
    const Softmax *in = bands->in;
    for (i64 vectors = bands->vectors; item < end; item++) {
        i64 plane = item / vectors, column = item % vectors * LANES;
        Lines *lines = (Lines *)in->notes + plane * bands->count * vectors + column / LANES;
        Lines whole = lines[0];
        for (i64 k = vectors; k < bands->count * vectors; k += vectors) {
            whole.scaling.peak = at_least(whole.scaling.peak, lines[k].scaling.peak);
            for (int sum = 0; sum < SUM_COUNT; sum++)
                whole.sums[sum] = wide_add(whole.sums[sum], lines[k].sums[sum]);
        }
        if (bands->pass == SUMS)
            conclude(in, &whole, min(LANES, in->inner - column),
                     in->y + plane * in->inner + column);
        for (i64 k = 0; k < bands->count * vectors; k += vectors) lines[k].scaling = whole.scaling;
    }
}

static void normalise_in_bands(const Softmax *in) {
    Bands bands = {in, ceil_div(in->length, in->band), ceil_div(in->inner, LANES), PEAKS};
    for (; bands.pass < RESULTS; bands.pass++) {
        PARALLEL_FOR(in->outer * bands.count, 1, sweep_bands, &bands);
        PARALLEL_FOR(in->outer * bands.vectors, grain_for(64 * bands.count), merge_bands, &bands);
    }
    if (!reduces(in->variant)) PARALLEL_FOR(in->outer * bands.count, 1, sweep_bands, &bands);
}

// For lines of at least one element.
KERNEL(softmax, Softmax) {
    i64 grain = grain_for(4 * args->length);
    if (args->notes) {
        normalise_in_bands(args);
    } else if (args->inner > 1) {
        // Wide strips read memory in long runs, so they are made narrow only to occupy the threads.
        i64 vectors = args->outer * ceil_div(args->inner, LANES);
        i64 strip = min(STRIP_VECTORS, ceil_div(vectors, declops_team_size()));
        PARALLEL_FOR(vectors, max(strip, ceil_div(grain, LANES)), normalise_strips, args);
    } else if (args->length < MAX_TRANSPOSED) {
        grain = round_up(grain, TRANSPOSED_VECTORS * LANES);
        PARALLEL_FOR(args->outer, grain, normalise_short_rows, args);
    } else {
        PARALLEL_FOR(args->outer, grain, normalise_rows, args);
    }
}
