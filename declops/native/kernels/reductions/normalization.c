// Batch, layer and RMS normalisation.
// Types: floats
#include <declops/formula.h>
#include <declops/wide.h>

#include "../common/rescaling.h"

FORMULA(over_deviation, scale, variance, epsilon) { return scale / vsqrt(variance + epsilon); }
// The same from the squares of `count` deviations times `rescaling`; the variance may overflow.
FORMULA(over_found_deviation, scale, squares, rescaling, count, epsilon) {
    Vec variance = squares / count / rescaling / rescaling;
    return choose(variance < HIGHEST, over_deviation_of(scale, variance, epsilon),
                  scale / (vsqrt(squares / count) / rescaling));
}

// y = (x - centre) * factor + offset, where element k takes the parameters at k / run % channels.
ARGUMENTS(Standardise, const T *x; const T *centre; const T *factor; const T *offset; T *y;
          i64 count; i64 channels; i64 run);

// x - centre itself may not fit the type.
INLINE Vec half_deviation(Vec x, Vec centre) { return mul_add(x, splat(0.5), centre * (T)-0.5); }

INLINE void standardise_run(const Standardise *in, i64 start, i64 count, i64 channel, bool varies) {
    const T *x = in->x + start;
    T *y = in->y + start;
    bool streams = in->count * sizeof(T) >= STREAMING_BYTES && (uintptr_t)y % CACHE_LINE == 0 &&
                   count * sizeof(T) % CACHE_LINE == 0 && x != y;
    Vec centre = splat(in->centre[channel]), factor = splat(in->factor[channel]);
    Vec offset = splat(in->offset[channel]);
    for (i64 at = 0, left = count; left > 0; at += LANES, left -= LANES) {
        if (varies) {
            centre = load_upto(in->centre + channel + at, left, 0);
            factor = load_upto(in->factor + channel + at, left, 0);
            offset = load_upto(in->offset + channel + at, left, 0);
        }
        Vec half = half_deviation(load_upto(x + at, left, 0), centre);
        Vec result = mul_add(half, 2 * factor, offset);
        if (streams) stream(y + at, result);
        else store_upto(y + at, left, result);
    }
}

static void standardise_range(const Standardise *args, i64 at, i64 end) {
    const Standardise in = *args;
    i64 channel = at / in.run % in.channels, done = at % in.run;
    for (i64 count; at < end; at += count, done = 0) {
        if (in.run == 1) {
            count = min(in.channels - channel, end - at);
            standardise_run(&in, at, count, channel, true);
            channel = 0;
        } else {
            count = min(in.run - done, end - at);
            standardise_run(&in, at, count, channel, false);
            channel = channel + 1 < in.channels ? channel + 1 : 0;
        }
    }
    finish_streaming();
}

KERNEL(standardise, Standardise) {
    PARALLEL_FOR(args->count, grain_for(1), standardise_range, args);
}

// Unless it `centres`, a row's mean is taken to be 0.
ARGUMENTS(LayerNorm, const T *x; const T *scale; const T *offset; T *y; i64 rows; i64 length;
          const f64 *epsilon; i64 centres);

// Each piece of rows gives one row of `scale_sums` and of `offset_sums`.
ARGUMENTS(LayerGradient, const T *x; const T *scale; const T *grad; T *grad_x; T *scale_sums;
          T *offset_sums; i64 rows; i64 length; i64 piece; const f64 *epsilon; i64 centres);

// Two means over a row at once: of `first` and `second`, as expressions of `at` and `left` that
// are 0 in spare lanes. Short sums in T, which overlap in time, go into wide ones.
#define ROW_MEANS(means, length, first, second)                                                  \
    do {                                                                                         \
        Wide totals[2] = {0};                                                                    \
        for (i64 at = 0; at < length;) {                                                         \
            Vec sums[2] = {0};                                                                   \
            if (at + 8 * LANES <= length) {                                                      \
                const i64 left = LANES;                                                          \
                UNROLL for (int k = 0; k < 8; k++, at += LANES)                                  \
                    sums[0] += (first), sums[1] += (second);                                     \
            } else {                                                                             \
                for (i64 left; (left = length - at) > 0; at += LANES)                            \
                    sums[0] += (first), sums[1] += (second);                                     \
            }                                                                                    \
            UNROLL for (int k = 0; k < 2; k++) totals[k] = accumulate(totals[k], sums[k]);       \
        }                                                                                        \
        UNROLL for (int k = 0; k < 2; k++) means[k] = wide_lane_sum(totals[k]) * (1.0 / length); \
    } while (0)

// A row is normalised as (x - centre) * rescaling * factor + shift, which holds its mean finer than
// T does. The rescaling is 1, unless the squares of the deviations would leave the range.
typedef struct {
    T centre, rescaling, factor, shift;
} Normaliser;

INLINE Vec deviation(Normaliser row, const T *x, i64 left) {
    Vec own = load_upto(x, left, row.centre);
    return mul_add(own, splat(row.rescaling), splat(-row.centre * row.rescaling));
}

// Finds the centre, and gives the variance and the mean of the rescaled deviations from it.
INLINE f64 find_variance(Normaliser *row, const T *x, i64 length, bool centres, f64 *mean) {
    f64 means[2] = {0};
    if (centres) ROW_MEANS(means, length, load_upto(x + at, left, 0) * row->rescaling, splat(0));
    row->centre = means[0] / row->rescaling;
#define DEVIATION deviation(*row, x + at, left)
    ROW_MEANS(means, length, DEVIATION, DEVIATION * DEVIATION);
    *mean = centres ? means[0] : 0;
    f64 variance = means[1] - *mean * *mean;
    return variance < 0 ? 0 : variance;
}

static Normaliser measure_rescaled(const T *x, i64 length, f64 epsilon, bool centres,
                                   T rescaling) {
    Normaliser row = {.rescaling = rescaling};
    f64 mean, variance = find_variance(&row, x, length, centres, &mean);
    f64 factor = 1 / hypot(sqrt(variance), sqrt(epsilon) * rescaling);
    return (Normaliser){row.centre, rescaling, factor, -mean * factor};
}

INLINE Normaliser measure(const T *x, i64 length, f64 epsilon, bool centres) {
    Normaliser row = {.rescaling = 1};
    f64 mean, variance = find_variance(&row, x, length, centres, &mean) + epsilon;
    if (!isfinite(variance)) return measure_rescaled(x, length, epsilon, centres, 1 / RESCALING);
    if (variance < SAFE_SQUARES && fabs(row.centre) < 1)
        return measure_rescaled(x, length, epsilon, centres, RESCALING);
    f64 factor = 1 / sqrt(variance);
    return (Normaliser){row.centre, 1, factor, -mean * factor};
}

INLINE Vec normalised(Normaliser row, const T *x, i64 left) {
    return mul_add(deviation(row, x, left), splat(row.factor), splat(row.shift));
}

static void normalise_rows(const LayerNorm *args, i64 begin, i64 end) {
    const LayerNorm in = *args;
    for (i64 start = begin * in.length; start < end * in.length; start += in.length) {
        const T *x = in.x + start;
        Normaliser row = measure(x, in.length, *in.epsilon, in.centres);
        for (i64 at = 0, left = in.length; left > 0; at += LANES, left -= LANES) {
            __builtin_prefetch(x + in.length + at);
            Vec y = mul_add(normalised(row, x + at, left), load_upto(in.scale + at, left, 0),
                            load_upto(in.offset + at, left, 0));
            store_upto(in.y + start + at, left, y);
        }
    }
}

KERNEL(layer_norm, LayerNorm) {
    PARALLEL_FOR(args->rows, grain_for(2 * args->length + 64), normalise_rows, args);
}

INLINE void differentiate_row(const LayerGradient *in, i64 start, T *scale_sums, T *offset_sums) {
    const T *x = in->x + start, *grad = in->grad + start;
    Normaliser row = measure(x, in->length, *in->epsilon, in->centres);
    f64 means[2];
#define SCALED_GRAD (load_upto(grad + at, left, 0) * load_upto(in->scale + at, left, 0))
    ROW_MEANS(means, in->length, SCALED_GRAD, SCALED_GRAD * normalised(row, x + at, left));
    for (i64 at = 0, left = in->length; left > 0; at += LANES, left -= LANES) {
        __builtin_prefetch(x + in->length + at);
        __builtin_prefetch(grad + in->length + at);
        Vec z = normalised(row, x + at, left), g = load_upto(grad + at, left, 0);
        Vec centred = SCALED_GRAD - (in->centres ? (T)means[0] : 0);
        Vec projected = mul_add(z, splat(-means[1]), centred);
        store_upto(in->grad_x + start + at, left, projected * (row.factor * row.rescaling));
        store_upto(scale_sums + at, left, mul_add(g, z, load_upto(scale_sums + at, left, 0)));
        store_upto(offset_sums + at, left, g + load_upto(offset_sums + at, left, 0));
    }
}

static void differentiate_pieces(const LayerGradient *args, i64 begin, i64 end) {
    const LayerGradient in = *args;
    for (i64 piece = begin; piece < end; piece++) {
        T *scale_sums = memset(in.scale_sums + piece * in.length, 0, in.length * sizeof(T));
        T *offset_sums = memset(in.offset_sums + piece * in.length, 0, in.length * sizeof(T));
        for (i64 row = piece * in.piece; row < min((piece + 1) * in.piece, in.rows); row++)
            differentiate_row(&in, row * in.length, scale_sums, offset_sums);
    }
}

KERNEL(layer_norm_bp, LayerGradient) {
    i64 grain = grain_for(4 * args->piece * args->length);
    PARALLEL_FOR(ceil_div(args->rows, args->piece), grain, differentiate_pieces, args);
}
