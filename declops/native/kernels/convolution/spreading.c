// A transposed convolution onto few channels. Lanes hold neighbouring windows, each row of the
// product is one tap of one channel, and it is added to the positions that this tap reads.
// Types: floats
#include "../windows.h"
#include "gathered.h"

// x[n, ic, p] gets the sum of y[n, oc, o] * weights[group, oc, ic, k].
// A task makes a patch of x, in scratch laid out as [ic][row][column % stride][column / stride], so
// that the positions of one tap follow each other. Its last axis has `pitch` elements, and a
// channel has `plane`. Both leave room for every window that reaches into the patch.
ARGUMENTS(Spreading, const T *y; const T *weights; T *x; const i64 *y_strides; i64 w_group;
          const i64 *w_strides; const i64 *x_strides; const i64 *axes; i64 batch; i64 groups;
          i64 in_channels; i64 out_channels; i64 patch_height; i64 patch_width; i64 pitch;
          i64 plane; const T *bias; const T *residual; i64 relu);

// The positions of a patch along one axis, and the windows that can reach them. The scratch starts
// with the first of these windows, `skipped` positions before the patch.
typedef struct {
    i64 position, positions, window, windows, skipped;
} Side;

typedef struct {
    i64 sample, group, slice;
    Side down, across;
} Patch;

static Side side_of(const Axis *axis, i64 number, i64 size) {
    i64 position = number * size, positions = min(size, axis->length - position);
    i64 padded = position + axis->before, reach = (axis->taps - 1) * axis->dilation;
    i64 window = min(ceil_div(max(padded - reach, 0), axis->stride), padded / axis->stride);
    i64 end = min((padded + positions - 1) / axis->stride + 1, axis->windows);
    return (Side){position, positions, window, end - window, padded - window * axis->stride};
}

// The panel after the next, which the one under way gives time to arrive.
static Stream pixels_after(const T *pixels, const i64 *strides, i64 channels, i64 rows) {
    i64 turns = tiles_in(rows, PANEL), step = PANEL * strides[4];
    if (strides[1] == 1) return stream_of(pixels, 2 * step, step, turns);
    return stream_of_runs(pixels, 2 * step, PANEL, channels, strides[1], turns);
}

static void add_windows(const Spreading *args, const Patch *patch, T *sums) {
    const Axis *axes = (const Axis *)args->axes, *down = axes + HEIGHT, *across = axes + WIDTH;
    const i64 *w_strides = args->w_strides, *y_strides = args->y_strides;
    i64 rows = across->taps * args->in_channels * down->taps, outs = args->out_channels;
    i64 row_pitch = across->stride * args->pitch;
    T *panel = declops_thread_scratch();
    i64 *a_rows = (i64 *)(sums + args->in_channels * args->plane), *c_rows = a_rows + rows;
    i64 a_steps[DEPTH_BLOCK], b_steps[DEPTH_BLOCK], offsets[PANEL];
    // Rows that overlap in the patch differ in kw, and are kept apart so that no load must wait.
    for (i64 kw = 0, r = 0; kw < across->taps; kw++) {
        i64 column = kw * across->dilation;
        i64 start = column % across->stride * args->pitch + column / across->stride;
        for (i64 ic = 0; ic < args->in_channels; ic++)
            for (i64 kh = 0; kh < down->taps; kh++, r++) {
                a_rows[r] = ic * w_strides[1] + kh * w_strides[3] + kw * w_strides[4];
                c_rows[r] = ic * args->plane + kh * down->dilation * row_pitch + start;
            }
    }
    for (i64 k = 0; k < min(outs, DEPTH_BLOCK); k++)
        a_steps[k] = k * w_strides[0], b_steps[k] = k * y_strides[1];
    for (i64 j = 0; j < PANEL; j++) offsets[j] = j * y_strides[4];

    Gathered product = {.panel = panel, .a_rows = a_rows, .a_steps = a_steps, .c_rows = c_rows,
                        .rows = rows, .accumulates = true, .stream_count = 1};
    for (i64 kd = 0; kd < axes[DEPTH].taps; kd++) {
        i64 slice = window_of(axes + DEPTH, patch->slice, kd);
        for (i64 k = 0; slice >= 0 && k < outs; k += DEPTH_BLOCK) {
            i64 channel = patch->group * outs + k;
            product.a = args->weights + patch->group * args->w_group + k * w_strides[0] +
                        kd * w_strides[2];
            product.depth = min(DEPTH_BLOCK, outs - k);
            const T *y = args->y + patch->sample * y_strides[0] + channel * y_strides[1] +
                         slice * y_strides[2] + patch->down.window * y_strides[3] +
                         patch->across.window * y_strides[4];
            for (i64 i = 0; i < patch->down.windows; i++)
                for (i64 j = 0; j < patch->across.windows; j += PANEL) {
                    product.columns = min(PANEL, patch->across.windows - j);
                    const T *pixels = y + i * y_strides[3] + j * y_strides[4];
                    Stream next = pixels_after(pixels, y_strides, product.depth, rows);
                    product.streams = &next;
                    product.c = sums + i * down->stride * row_pitch + j;
                    pack_gathered(panel, pixels, b_steps, product.depth, offsets, product.columns);
                    multiply_gathered(&product);
                }
        }
    }
}

static void write_patch(const Spreading *args, const Patch *patch, const T *sums) {
    const i64 *strides = args->x_strides;
    i64 stride = ((const Axis *)args->axes)[WIDTH].stride, step = stride * strides[4];
    const T *residual = args->residual;
    T *x = args->x, floor = args->relu ? 0 : LOWEST;
    for (i64 phase = 0; phase < min(stride, patch->across.positions); phase++) {
        i64 count = ceil_div(patch->across.positions - phase, stride);
        i64 column = patch->across.skipped + phase;
        const T *first = sums + column % stride * args->pitch + column / stride;
        for (i64 i = 0; i < patch->down.positions; i++)
            for (i64 ic = 0; ic < args->in_channels; ic++) {
                i64 channel = patch->group * args->in_channels + ic;
                const T *from = first + ic * args->plane +
                                (patch->down.skipped + i) * stride * args->pitch;
                i64 at = patch->sample * strides[0] + channel * strides[1] +
                         patch->slice * strides[2] + (patch->down.position + i) * strides[3] +
                         (patch->across.position + phase) * strides[4];
                T bias = args->bias ? args->bias[channel] : 0;
                for (i64 j = 0; j < count; j++, at += step) {
                    T sum = from[j] + bias + (residual ? residual[at] : 0);
                    x[at] = sum < floor ? floor : sum;
                }
            }
    }
}

static void spread_patches(const Spreading *args, i64 begin, i64 end) {
    const Axis *axes = (const Axis *)args->axes;
    i64 down = ceil_div(axes[HEIGHT].length, args->patch_height);
    i64 across = ceil_div(axes[WIDTH].length, args->patch_width);
    T *sums = (T *)declops_thread_scratch() + DEPTH_BLOCK * PANEL;
    for (i64 item = begin; item < end; item++) {
        i64 layer = item / across / down, image = layer / axes[DEPTH].length;
        Patch patch = {image / args->groups, image % args->groups, layer % axes[DEPTH].length,
                       side_of(axes + HEIGHT, item / across % down, args->patch_height),
                       side_of(axes + WIDTH, item % across, args->patch_width)};
        memset(sums, 0, args->in_channels * args->plane * sizeof(T));
        add_windows(args, &patch, sums);
        write_patch(args, &patch, sums);
    }
}

KERNEL(spread_windows, Spreading) {
    const Axis *axes = (const Axis *)args->axes;
    i64 patches = args->batch * args->groups * axes[DEPTH].length *
                  ceil_div(axes[HEIGHT].length, args->patch_height) *
                  ceil_div(axes[WIDTH].length, args->patch_width);
    i64 cost = args->patch_height * args->patch_width * args->in_channels * args->out_channels;
    PARALLEL_FOR(patches, grain_for(cost), spread_patches, args);
}
