// A transposed convolution onto few channels. Lanes hold neighbouring windows, each row of the
// product is one tap of one channel, and it is added to the positions that this tap reads.
// Types: floats
#include "windows.h"
#include "gathered.h"

// x[n, ic, p] gets the sum of y[n, oc, o] * weights[group, kd, kw, ic, kh, oc].
// A task makes a patch of x, in scratch laid out as [ic][row][column % stride][column / stride], so
// that the positions of one tap follow each other. Its last axis has `pitch` elements, and a
// channel has `plane`. Both leave room for every window that reaches into the largest patch.
// Spare lanes are multiplied as zeros, so `nan_flag` is set if a weight is not finite.
ARGUMENTS(Spreading, const T *y; const T *weights; T *x; const i64 *y_strides; const i64 *x_strides;
          const i64 *axes; i64 batch; i64 groups; i64 in_channels; i64 out_channels;
          i64 patch_height; i64 patch_width; i64 pitch; i64 plane; const T *bias;
          const T *residual; const i64 *activation; i64 *nan_flag);

#define PANEL_BYTES (DEPTH_BLOCK * PANEL * sizeof(T))
EXPORT(spreading, PANEL_BYTES);

#define FOLLOWED_RUNS 20  // about as many as the hardware fetches ahead by itself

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

// One vector of a panel, with zeros after the first `count` pixels.
INLINE void pack_pixels(T *to, const T *pixels, const i64 *steps, i64 depth, const i64 *offsets,
                        i64 count) {
    if (offsets[1] == 1 && count >= LANES) {
        for (i64 k = 0; k < depth; k++) store(to + k * PANEL, load(pixels + steps[k]));
        return;
    }
    pack_gathered(to, pixels, steps, depth, offsets, min(count, LANES));
    for (i64 k = 0; count < LANES && k < depth; k++, to += PANEL)
        store(to, zero_unless(first_lanes(count), load(to)));
}

// Adds what `depth` channels of one slice of y, from `y` on, give to the patch. A panel is the next
// few vectors of windows, from whichever rows. Panels are counted from the top of the image, so the
// order of the additions does not depend on where patches are cut.
static void add_slice(const Spreading *args, const Patch *patch, const T *y, Gathered product) {
    const Axis *axes = (const Axis *)args->axes;
    const i64 *strides = args->y_strides, depth = product.depth, width = patch->across.windows;
    const i64 row_step = axes[HEIGHT].stride * axes[WIDTH].stride * args->pitch;
    T *panel = declops_thread_scratch();
    i64 steps[DEPTH_BLOCK], offsets[LANES], c_vectors[TILE_VECTORS];
    for (i64 k = 0; k < depth; k++) steps[k] = k * strides[1];
    for (i64 j = 0; j < LANES; j++) offsets[j] = j * strides[4];
    // The panel after the next, which the one under way gives time to arrive.
    i64 turns = tiles_in(product.rows, PANEL), lead = (LANES + PANEL) * strides[4];
    Stream next, first = strides[1] == 1 ? stream_of(y, lead, PANEL * strides[4], turns)
                                         : stream_of_runs(y, lead, PANEL, depth, strides[1], turns);
    product.panel = panel, product.c_vectors = c_vectors;
    product.streams = &next, product.stream_count = strides[1] == 1 || depth > FOLLOWED_RUNS;
    i64 number = patch->down.window * ceil_div(width, LANES), filled = 0;
    for (i64 i = 0; i < patch->down.windows; i++)
        for (i64 j = 0; j < width; j += LANES) {
            const T *pixels = y + i * strides[3] + j * strides[4];
            pack_pixels(panel + filled * LANES, pixels, steps, depth, offsets, width - j);
            c_vectors[filled++] = i * row_step + j;
            bool is_last = i + 1 == patch->down.windows && j + LANES >= width;
            if (++number % TILE_VECTORS && !is_last) continue;
            next = shifted(first, pixels - y);
            product.columns = filled * LANES, filled = 0;
            multiply_gathered(&product);
        }
}

static void add_windows(const Spreading *args, const Patch *patch, T *sums) {
    const Axis *axes = (const Axis *)args->axes, *down = axes + HEIGHT, *across = axes + WIDTH;
    const i64 *strides = args->y_strides;
    i64 rows = across->taps * args->in_channels * down->taps, outs = args->out_channels;
    i64 *a_rows = (i64 *)(sums + args->in_channels * args->plane), *c_rows = a_rows + rows;
    i64 a_steps[DEPTH_BLOCK], row_step = down->dilation * across->stride * args->pitch;
    // Rows that overlap in the patch differ in kw, and are kept apart so that no load must wait.
    for (i64 kw = 0, r = 0; kw < across->taps; kw++) {
        i64 column = kw * across->dilation;
        i64 start = column % across->stride * args->pitch + column / across->stride;
        for (i64 ic = 0; ic < args->in_channels; ic++)
            for (i64 kh = 0; kh < down->taps; kh++, r++)
                a_rows[r] = r * outs, c_rows[r] = ic * args->plane + kh * row_step + start;
    }
    for (i64 k = 0; k < min(outs, DEPTH_BLOCK); k++) a_steps[k] = k;

    Gathered product = {.c = sums, .a_rows = a_rows, .a_steps = a_steps, .c_rows = c_rows,
                        .rows = rows};
    const T *y = args->y + patch->sample * strides[0] + patch->group * outs * strides[1] +
                 patch->down.window * strides[3] + patch->across.window * strides[4];
    for (i64 kd = 0; kd < axes[DEPTH].taps; kd++) {
        i64 slice = window_of(axes + DEPTH, patch->slice, kd);
        for (i64 k = 0; slice >= 0 && k < outs; k += DEPTH_BLOCK) {
            product.a = args->weights + (patch->group * axes[DEPTH].taps + kd) * rows * outs + k;
            product.depth = min(DEPTH_BLOCK, outs - k);
            add_slice(args, patch, y + k * strides[1] + slice * strides[2], product);
        }
    }
}

static void write_patch(const Spreading *args, const Patch *patch, const T *sums) {
    const i64 *strides = args->x_strides;
    i64 stride = ((const Axis *)args->axes)[WIDTH].stride, step = stride * strides[4];
    const bool is_copy = is_plain(EPILOGUE_OF(args)) && step != 1;
    Epilogue rest = EPILOGUE_OF(args);  // without the bias, since all lanes are of one channel
    rest.bias = NULL;
    T *x = args->x;
    i64 offsets[LANES];
    for (i64 j = 0; j < LANES; j++) offsets[j] = j * step;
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
                for (i64 j = 0; is_copy && j < count; j++) x[at + j * step] = from[j];
                for (i64 j = 0; !is_copy && j < count; j += LANES, at += LANES * step) {
                    Vec biased = load_upto(from + j, count - j, 0) + bias;
                    if (step == 1 && !has_formula(rest)) store_sums(rest, biased, x, at, count - j);
                    else scatter_sums(rest, biased, x, at, offsets, min(count - j, LANES));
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

// The windows at the edges of patches are multiplied twice, so these are as tall as an even sharing
// out allows.
KERNEL(spread_windows, Spreading) {
    const Axis *axes = (const Axis *)args->axes, *down = axes + HEIGHT;
    i64 count = args->groups * args->in_channels * args->out_channels * tap_count(axes);
    Vec probe = {0};
    for (i64 i = 0; i < count; i += LANES) probe += 0 * load_upto(args->weights + i, count - i, 0);
    *args->nan_flag = any_lane(is_nan(probe));

    i64 layers = args->batch * args->groups * axes[DEPTH].length *
                 ceil_div(axes[WIDTH].length, args->patch_width);
    i64 cuts = ceil_div(down->length, args->patch_height);
    while (!shares_evenly(layers * cuts) && cuts * extent_of(down) < down->length) cuts++;
    Spreading cut = *args;
    cut.patch_height = ceil_div(down->length, cuts);
    i64 unused = (args->patch_height - cut.patch_height) * axes[WIDTH].stride * args->pitch;
    cut.plane -= unused / PER_LINE * PER_LINE;
    i64 cost = cut.patch_height * args->patch_width * args->in_channels * args->out_channels;
    PARALLEL_FOR(layers * ceil_div(down->length, cut.patch_height), grain_for(cost), spread_patches,
                 &cut);
}
