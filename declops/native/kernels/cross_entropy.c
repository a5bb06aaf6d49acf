// Softmax cross entropy along the middle axis of [outer, length, inner]. With m the maximum,
//
//     loss = sum(z * (m - x)) + sum(z) * log(sum(exp(x - m)))
//
// so one pass finds m, and a second, with x still in the cache, forms the three sums.
// Types: floats
#include <declops/kernel.h>
#include <declops/vector_math.h>
#include <declops/wide.h>

#include "short_rows.h"

ARGUMENTS(CrossEntropy, const T *x; const T *labels; T *loss; i64 outer; i64 length; i64 inner);

// Terms are summed in T in runs of this many, and the runs in float64.
#define RUN 16
#define STRIP_VECTORS 32

// What is known of the lines in one vector's lanes. The exponentials of 1, at the peak, are kept
// apart from the lesser ones, so that a confident prediction's tiny loss is not rounded away.
typedef struct {
    Vec peak;
    Wide peak_count, lesser_exps, label_sum, half_gaps;
} Lines;

// Adds `count` vectors that lie `step` apart, each of `width` elements. `ahead` is where x is read
// next, since memory would idle during the exponentials.
INLINE void add_run(Lines *lines, const T *x, const T *labels, i64 count, i64 step, i64 width,
                    i64 ahead) {
    const Vec peak = lines->peak, half_peak = peak / 2;
    Vec peak_count = {0}, lesser_exps = {0}, label_sum = {0}, half_gaps = {0};
    for (i64 at = 0; at < count * step; at += step) {
        __builtin_prefetch(x + at + ahead);
        Vec logit = load_upto(x + at, width, LOWEST), label = load_upto(labels + at, width, 0);
        Mask is_peak = logit - peak == 0;
        peak_count += zero_unless(is_peak, splat(1));
        lesser_exps = mul_add(zero_unless(~is_peak, raised_exp_of_negative(logit - peak)),
                              splat(EXP_HEADROOM_UNDO), lesser_exps);
        label_sum += label;
        // Halved, the gap cannot overflow; and under a label of 0 an infinite one is dropped.
        Vec half_gap = mul_add(logit, splat(-0.5), half_peak);
        half_gaps = mul_add(label, zero_unless(label != 0, half_gap), half_gaps);
    }
    lines->peak_count = accumulate(lines->peak_count, peak_count);
    lines->lesser_exps = accumulate(lines->lesser_exps, lesser_exps);
    lines->label_sum = accumulate(lines->label_sum, label_sum);
    lines->half_gaps = accumulate(lines->half_gaps, half_gaps);
}

INLINE Vec loss_of(Vec peak_count, Vec lesser_exps, Vec label_sum, Vec half_gaps) {
    return mul_add(label_sum, vlog1p(peak_count - 1 + lesser_exps), 2 * half_gaps);
}

// A NaN is passed over here, and shows in the sums.
INLINE Vec peak_of_row(const T *x, i64 length) {
    Vec peaks[4] = {splat(LOWEST), splat(LOWEST), splat(LOWEST), splat(LOWEST)};
    i64 at = 0;
    for (; at + 4 * LANES <= length; at += 4 * LANES)
        UNROLL for (int k = 0; k < 4; k++) peaks[k] = at_least(peaks[k], load(x + at + k * LANES));
    Vec peak = at_least(at_least(peaks[0], peaks[1]), at_least(peaks[2], peaks[3]));
    for (; at < length; at += LANES) peak = at_least(peak, load_upto(x + at, length - at, LOWEST));
    return lane_maximum(peak);
}

// Up to LANES rows, which share the taking of the logarithm.
static Vec along_rows(const T *x, const T *labels, i64 rows, i64 length) {
    Vec peak_count = {0}, lesser_exps = {0}, label_sum = {0}, half_gaps = {0};
    for (i64 r = 0, whole = length / LANES * LANES; r < rows; r++, x += length, labels += length) {
        Lines row = {.peak = peak_of_row(x, length)};
        for (i64 at = 0; at < whole; at += RUN * LANES)
            add_run(&row, x + at, labels + at, min(RUN, (whole - at) / LANES), LANES, LANES,
                    length);
        if (whole < length) add_run(&row, x + whole, labels + whole, 1, LANES, length - whole, 0);
        peak_count[r] = wide_lane_sum(row.peak_count);
        lesser_exps[r] = wide_lane_sum(row.lesser_exps);
        label_sum[r] = wide_lane_sum(row.label_sum);
        half_gaps[r] = wide_lane_sum(row.half_gaps);
    }
    return loss_of(peak_count, lesser_exps, label_sum, half_gaps);
}

// `width` adjacent columns of a matrix [length, pitch].
INLINE void down_columns(const T *x, const T *labels, T *loss, i64 length, i64 pitch, i64 width) {
    Lines strip[STRIP_VECTORS];
    for (i64 j = 0; j < width; j += LANES) strip[j / LANES] = (Lines){.peak = splat(LOWEST)};
    for (i64 row = 0; row < length * pitch; row += pitch)
        for (i64 j = 0; j < width; j += LANES) {
            Vec *peak = &strip[j / LANES].peak;
            *peak = at_least(*peak, load_upto(x + row + j, width - j, LOWEST));
        }
    for (i64 row = 0; row < length; row += RUN)
        for (i64 j = 0, at = row * pitch; j < width; j += LANES, at += LANES)
            add_run(&strip[j / LANES], x + at, labels + at, min(RUN, length - row), pitch,
                    width - j, 2 * LANES);
    for (i64 j = 0; j < width; j += LANES) {
        const Lines *lines = &strip[j / LANES];
        store_upto(loss + j, width - j,
                   loss_of(narrow(lines->peak_count), narrow(lines->lesser_exps),
                           narrow(lines->label_sum), narrow(lines->half_gaps)));
    }
}

static Vec across_rows(const T *x, const T *labels, i64 rows, i64 length) {
    Vec turned_x[SHORT_ROW], turned_labels[SHORT_ROW], loss;
    rows_to_lanes(turned_x, x, rows, length);
    rows_to_lanes(turned_labels, labels, rows, length);
    down_columns((T *)turned_x, (T *)turned_labels, (T *)&loss, length, LANES, LANES);
    return loss;
}

static void run_rows(const CrossEntropy *args, i64 begin, i64 end) {
    for (i64 row = begin, length = args->length; row < end; row += LANES) {
        i64 rows = min(LANES, end - row), at = row * length;
        Vec loss = (length < SHORT_ROW ? across_rows : along_rows)(args->x + at, args->labels + at,
                                                                   rows, length);
        store_upto(args->loss + row, rows, loss);
    }
}

static void run_strips(const CrossEntropy *args, i64 begin, i64 end) {
    for (i64 inner = args->inner, across = ceil_div(inner, LANES), vectors; begin < end;
         begin += vectors) {
        i64 plane = begin / across, column = begin % across * LANES;
        i64 at = plane * args->length * inner + column;
        vectors = min(min(end - begin, across - begin % across), STRIP_VECTORS);
        down_columns(args->x + at, args->labels + at, args->loss + plane * inner + column,
                     args->length, inner, min(vectors * LANES, inner - column));
    }
}

// For at least one class.
KERNEL(cross_entropy, CrossEntropy) {
    i64 grain = grain_for(4 * args->length), vectors = args->outer * ceil_div(args->inner, LANES);
    if (args->inner == 1) {
        PARALLEL_FOR(args->outer, grain > LANES ? round_up(grain, LANES) : grain, run_rows, args);
        return;
    }
    i64 strip = min(STRIP_VECTORS, ceil_div(vectors, declops_team_size()));
    PARALLEL_FOR(vectors, max(strip, grain / LANES), run_strips, args);
}
