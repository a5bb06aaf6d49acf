// The reference kernel: the three passes of a convolution, element by element.
//
// Faster algorithms multiply by padding or mix neighbouring windows, and so can spread a NaN or an
// infinity too far. They leave NaN wherever that may have happened, and this kernel fixes it up.
// Types: floats
#include "../common/epilogue.h"
#include "../common/stored.h"
#include "windows.h"

// Each pass sums products of two of these to get the third.
enum { SRC, WEIGHTS, DST, ROLES };
EXPORT(roles, SRC, WEIGHTS, DST);

// `result` plays `role`, and `factors` are the other two in their order. `strides` has five for
// each role, and `residual` is laid out like the result. With `nan_flags`, only strips with NaNs
// are redone, and only if one of these flags is set.
ARGUMENTS(Reference, const void *const *factors; i64 weights_format; T *result; i64 role;
          const i64 *shape; const i64 *strides; const i64 *axes; i64 batch; i64 in_channels;
          i64 out_channels; const T *bias; const T *residual; const i64 *activation;
          const i64 *const *nan_flags; i64 nan_flag_count);

typedef i64 Strides[2 + SPATIAL];

// Where the factors of one term lie.
typedef struct {
    i64 of[ROLES];
} Offsets;

// Elements of the result that differ only in the channel, and so have one factor of each term in
// common. The innermost sum is over input channels, output channels or the batch.
#define STRIP 64
typedef struct {
    const Reference *args;
    i64 index[2 + SPATIAL];
    i64 width, terms;
    Offsets step;
    int common, own;
    i64 own_stride;
    f64 sums[STRIP];
} Strip;

INLINE const T *factor(const Reference *args, int role) {
    return args->factors[role - (role > args->role)];
}

static void add_terms(Strip *strip, Offsets at) {
    const T *common = factor(strip->args, strip->common) + at.of[strip->common];
    const T *own = factor(strip->args, strip->own);
    for (i64 k = 0, width = strip->width, stride = strip->own_stride; k < strip->terms; k++) {
        f64 x = common[k * strip->step.of[strip->common]];
        i64 row = at.of[strip->own] + k * strip->step.of[strip->own];
        i64 format = strip->args->weights_format;
        if (stride == 1 && format == PLAIN)
            for (i64 j = 0; j < width; j++) strip->sums[j] += x * own[row + j];
        else
            for (i64 j = 0; j < width; j++)
                strip->sums[j] += x * stored_element(format, own, row + j * stride);
    }
}

// Stopping once all sums are NaN keeps this quick when the data is full of them.
static bool is_settled(const Strip *strip) {
    for (i64 j = 0; j < strip->width; j++)
        if (!isnan(strip->sums[j])) return false;
    return true;
}

static void add_along(Strip *strip, int along, Offsets at) {
    if (along == SPATIAL) {
        add_terms(strip, at);
        return;
    }
    const Reference *args = strip->args;
    const Axis *axis = (const Axis *)args->axes + along;
    const Strides *strides = (const Strides *)args->strides;
    i64 own = strip->index[2 + along], terms = args->role == WEIGHTS ? axis->windows : axis->taps;
    for (i64 term = 0; term < terms && !is_settled(strip); term++) {
        i64 tap = args->role == WEIGHTS ? own : term;
        i64 window = args->role == SRC ? window_of(axis, own, tap) : args->role == DST ? own : term;
        i64 position = window < 0 ? -1 : position_of(axis, window, tap);
        if (position < 0) continue;
        add_along(strip, along + 1,
                  (Offsets){{at.of[SRC] + position * strides[SRC][2 + along],
                             at.of[WEIGHTS] + tap * strides[WEIGHTS][2 + along],
                             at.of[DST] + window * strides[DST][2 + along]}});
    }
}

static void sum_strip(Strip *strip) {
    const Reference *args = strip->args;
    const Strides *strides = (const Strides *)args->strides;
    const i64 *src = strides[SRC], *weights = strides[WEIGHTS], *dst = strides[DST];
    i64 ins = args->in_channels, outs = args->out_channels, sample = strip->index[0], in, out;
    if (args->role == SRC) {
        in = strip->index[1], out = in / ins * outs;
        strip->terms = outs, strip->step = (Offsets){{0, weights[0], dst[1]}};
        strip->common = DST, strip->own = WEIGHTS, strip->own_stride = weights[1];
    } else if (args->role == DST) {
        out = strip->index[1], in = out / outs * ins;
        strip->terms = ins, strip->step = (Offsets){{src[1], weights[1], 0}};
        strip->common = SRC, strip->own = WEIGHTS, strip->own_stride = weights[0];
    } else {
        sample = 0, out = strip->index[0], in = out / outs * ins + strip->index[1];
        strip->terms = args->batch, strip->step = (Offsets){{src[0], 0, dst[0]}};
        strip->common = SRC, strip->own = DST, strip->own_stride = dst[1];
    }
    memset(strip->sums, 0, sizeof strip->sums);
    if (!strip->terms) return;  // an empty operand's other axes may be of any length
    add_along(strip, 0,
              (Offsets){{sample * src[0] + in * src[1], out * weights[0] + in % ins * weights[1],
                         sample * dst[0] + out * dst[1]}});
}

INLINE int channel_axis(const Reference *args) { return args->role != WEIGHTS; }
INLINE i64 group_size(const Reference *args) {
    return args->role == SRC ? args->in_channels : args->out_channels;
}

// The strips along an axis of the result. None crosses from one group to the next.
INLINE i64 strips_along(const Reference *args, int axis) {
    i64 size = group_size(args), length = args->shape[axis];
    return axis == channel_axis(args) ? length / size * ceil_div(size, STRIP) : length;
}

static void sum_strips(const Reference *args, i64 begin, i64 end) {
    const i64 *strides = ((const Strides *)args->strides)[args->role];
    i64 size = group_size(args), per_group = ceil_div(size, STRIP);
    Strip strip = {.args = args};
    i64 *channel = strip.index + channel_axis(args), step = strides[channel_axis(args)];
    i64 offsets[LANES];
    for (i64 j = 0; j < LANES; j++) offsets[j] = j * step;
    for (i64 item = begin; item < end; item++) {
        i64 at = 0;
        for (i64 k = 1 + SPATIAL, rest = item; k >= 0; rest /= strips_along(args, k--))
            strip.index[k] = rest % strips_along(args, k);
        strip.width = min(STRIP, size - *channel % per_group * STRIP);
        *channel = *channel / per_group * size + *channel % per_group * STRIP;
        for (int k = 0; k < 2 + SPATIAL; k++) at += strip.index[k] * strides[k];
        if (args->nan_flags) {
            const T *result = args->result;
            while (strip.width && !isnan(result[at])) strip.width--, ++*channel, at += step;
            while (strip.width && !isnan(result[at + (strip.width - 1) * step])) strip.width--;
            if (!strip.width) continue;
        }
        sum_strip(&strip);
        for (i64 j = 0; j < strip.width; j += LANES, at += LANES * step) {
            Vec sums;
            for (int lane = 0; lane < LANES; lane++) sums[lane] = (T)strip.sums[j + lane];
            scatter_sums(epilogue_at(EPILOGUE_OF(args), *channel + j, 0), sums, args->result, at,
                         offsets, min(strip.width - j, LANES));
        }
    }
}

KERNEL(convolve_reference, Reference) {
    bool needed = !args->nan_flags;
    for (i64 k = 0; k < args->nan_flag_count; k++) needed |= *args->nan_flags[k] != 0;
    if (!needed) return;
    i64 count = 1;
    for (int k = 0; k < 2 + SPATIAL; k++) count *= strips_along(args, k);
    PARALLEL_FOR(count, 16, sum_strips, args);
}
