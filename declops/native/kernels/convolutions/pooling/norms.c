// The p-norms of windows, and their gradient. The lanes are always channels.
// Types: floats
#include <declops/vector_math.h>

#include "engine.h"

// The norm is scale * root. Dividing by the largest magnitude keeps the powers within range.
typedef struct {
    Vec scale, root;
} Norm;

INLINE Vec raised(Vec x, i64 power) {
    Vec result = power & 1 ? x : splat(1);
    while (power >>= 1) {
        x *= x;
        if (power & 1) result *= x;
    }
    return result;
}

INLINE Norm norm_of(Reader x, Taps taps, i64 power, Vectors block) {
    Vec peak = splat(0), total = splat(0);
    FOR_EACH_TAP(at, taps) peak = at_least(peak, absolute(load_tap(x, at, block, 0)));
    Vec scale = choose((peak > 0) & (peak < HIGHEST), peak, splat(1));
    FOR_EACH_TAP(at, taps) total += raised(absolute(load_tap(x, at, block, 0)) / scale, power);
    if (power > 2) return (Norm){scale, vexp(vlog(total) / (T)power)};
    return (Norm){scale, power == 2 ? vsqrt(total) : total};
}

static void norms_of_row(const Pooling *args, const Row *row) {
    const Axis across = *axis_of(args, 2);
    const i64 channels = args->channels;
    const Reader x = {args->x + row->input, channels, 1};
    T *y = args->y + row->output;
    for (i64 j = 0; j < across.windows; j++, y += channels) {
        Taps taps = taps_of(row->taps, &across, j);
        for (i64 i = 0; i < channels; i += LANES) {
            Norm norm = norm_of(x, taps, args->power, adjacent(1, i, channels - i));
            store_upto(y + i, channels - i, norm.scale * norm.root);
        }
    }
}

static void norms_task(const Pooling *args, i64 begin, i64 end) {
    visit_rows(args, begin, end, norms_of_row);
}

KERNEL(norm_pool, Pooling) { TYPED(pool_forward)(norms_task, args); }

static void slopes_of_row(const Pooling *args, const Row *row) {
    const Axis across = *axis_of(args, 2);
    const i64 channels = args->channels, power = args->power;
    const Reader x = {args->x + row->input, channels, 1};
    const T *grad = args->operand + row->output;
    T *grad_x = args->y + row->input;
    for (i64 j = 0; j < across.windows; j++, grad += channels) {
        Taps taps = taps_of(row->taps, &across, j), owned = taps_of(row->owned, &across, j);
        for (i64 i = 0, left = channels; left > 0; i += LANES, left -= LANES) {
            Vectors block = adjacent(1, i, left);
            Norm norm = norm_of(x, taps, power, block);
            Vec g = load_upto(grad + i, left, 0);
            FOR_EACH_TAP(at, owned) {
                Vec value = load_tap(x, at, block, 0);
                Vec slope = raised(absolute(value) / norm.scale / norm.root, power - 1);
                Vec share = g * nan_where(value, with_sign_of(value, slope));
                deposit(grad_x + at * channels + i, left, zero_unless(value != 0, share),
                        args->tiled);
            }
        }
    }
}

static void slopes_task(const Pooling *args, i64 begin, i64 end) {
    visit_slabs(args, begin, end, slopes_of_row);
}

KERNEL(norm_pool_bp, Pooling) { TYPED(pool_backward)(slopes_task, args); }
