// The gradients of a depthwise convolution's weights and bias.
// Types: floats
#include "depthwise.h"

// Rows are cut into stretches of `stretch` pixels. Every `chunk` of them, which for planar data is
// one sample, give one [group * taps + 1][pitch] of `parts`, whose last row is the gradient of the
// bias. It is the lanes of diff_dst that are swapped.
ARGUMENTS(DepthwiseGradients, const T *src; const T *diff_dst; T *parts; const i64 *axes; i64 batch;
          i64 channels; i64 group; i64 pitch; i64 stretch; i64 chunk; i64 planar);

#define PIXELS_A_TURN 4

// Pixel i of `grads` meets pixel `first + i * stride + t * dilation` of `row` in tap t.
typedef struct {
    const T *row, *grads;
    T *sums;
    i64 first, count, taps, channels, pitch, swap;
    Stream *streams;
} Meeting;

INLINE void add_products(const Axis *axis, const Meeting *at, i64 channel, int vectors, i64 left) {
    Vec sums[TAPS][2 * VECTORS] = {0}, grads[2 * VECTORS];
    i64 channels = at->channels;
    for (i64 i = 0, first = at->first; i < at->count; i++, first += axis->stride) {
        if (i % PIXELS_A_TURN == 0) advance(at->streams), advance(at->streams + 1);
        const T *from = at->grads + i * channels + channel;
        EACH_VECTOR grads[v] = swapped(load_upto(from + j, left, 0), at->swap);
        UNROLL for (int t = 0; t < TAPS; t++) {
            i64 column = first + t * axis->dilation;
            if (t >= at->taps || !is_within(column, axis->length)) continue;
            const T *x = at->row + column * channels + channel;
            EACH_VECTOR sums[t][v] = mul_add(load_upto(x + j, left, 0), grads[v], sums[t][v]);
        }
    }
    UNROLL for (int t = 0; t < TAPS; t++) {
        if (t >= at->taps) break;
        T *to = at->sums + t * at->pitch + channel;
        EACH_VECTOR store_upto(to + j, left, load_upto(to + j, left, 0) + sums[t][v]);
    }
}

static void add_meeting(Axis axis, Meeting at) {
    i64 c = 0;
    for (; c + 2 * PLANES <= at.channels; c += 2 * PLANES)
        add_products(&axis, &at, c, 2 * VECTORS, LANES);
    for (; c + PLANES <= at.channels; c += PLANES) add_products(&axis, &at, c, VECTORS, LANES);
    for (; c < at.channels; c += LANES) add_products(&axis, &at, c, 1, at.channels - c);
}

static void add_pixels(T *sums, const T *grads, i64 count, i64 channels) {
    for (i64 c = 0; c < channels; c += LANES) {
        Vec sum = {0};
        for (i64 i = 0; i < count; i++) sum += load_upto(grads + i * channels + c, channels - c, 0);
        store_upto(sums + c, channels - c, load_upto(sums + c, channels - c, 0) + sum);
    }
}

INLINE i64 turns_for(const Axis *axes, i64 pixels, i64 channels) {
    return axes[HEIGHT].taps * ceil_div(pixels, PIXELS_A_TURN) * ceil_div(channels, 2 * PLANES);
}

// Fetches the next stretch meanwhile, unless it is given other streams.
static void add_stretch(const DepthwiseGradients *args, i64 item, T *sums, Stream *streams) {
    const Axis *axes = (const Axis *)args->axes, *across = axes + WIDTH;
    i64 stretches = ceil_div(across->windows, args->stretch), channels = args->channels;
    i64 row = item / stretches, column = item % stretches * args->stretch;
    i64 plane = row / axes[HEIGHT].windows, sample = plane / axes[DEPTH].windows;
    i64 pixel = row * across->windows + column;
    i64 count = min(args->stretch, across->windows - column);
    i64 row_size = across->length * channels;
    Stream own[2];
    if (!streams) {
        i64 lead = axes[HEIGHT].taps / 2 * axes[HEIGHT].dilation * row_size;
        i64 turns = turns_for(axes, count, channels);
        streams = own;
        own[0] = paced_stream(args->src, position_count(axes) * channels, lead, pixel + count,
                              count, window_count(axes), turns);
        own[1] = stream_of(args->diff_dst, (pixel + count) * channels, count * channels, turns);
    }
    Meeting meeting = {.grads = args->diff_dst + pixel * channels, .count = count,
                       .channels = channels, .pitch = args->pitch, .streams = streams};
    for (; meeting.swap < args->group; meeting.swap++)
        for (i64 k = 0; k < axes[DEPTH].taps * axes[HEIGHT].taps; k++) {
            i64 d = position_of(axes + DEPTH, plane % axes[DEPTH].windows, k / axes[HEIGHT].taps);
            i64 h = position_of(axes + HEIGHT, row % axes[HEIGHT].windows, k % axes[HEIGHT].taps);
            i64 src_row = (sample * axes[DEPTH].length + d) * axes[HEIGHT].length + h;
            for (i64 kw = 0; d >= 0 && h >= 0 && kw < across->taps; kw += TAPS) {
                meeting.row = args->src + src_row * row_size;
                meeting.sums = sums + kw * args->pitch;
                meeting.first = column * across->stride + kw * across->dilation - across->before;
                meeting.taps = across->taps - kw;
                add_meeting(*across, meeting);
            }
            sums += across->taps * args->pitch;
        }
    add_pixels(sums, meeting.grads, count, channels);
}

INLINE i64 stretch_count(const DepthwiseGradients *args) {
    const Axis *axes = (const Axis *)args->axes;
    i64 rows = args->batch * axes[DEPTH].windows * axes[HEIGHT].windows;
    return rows * ceil_div(axes[WIDTH].windows, args->stretch);
}

static T *cleared_part(const DepthwiseGradients *args, i64 chunk, i64 channel, i64 count) {
    i64 rows = args->group * tap_count((const Axis *)args->axes) + 1;
    T *sums = args->parts + chunk * rows * args->pitch + channel;
    for (i64 row = 0; row < rows; row++) memset(sums + row * args->pitch, 0, count * sizeof(T));
    return sums;
}

static void sum_chunks(const DepthwiseGradients *args, i64 begin, i64 end) {
    for (i64 chunk = begin; chunk < end; chunk++) {
        T *sums = cleared_part(args, chunk, 0, args->channels);
        i64 last = min((chunk + 1) * args->chunk, stretch_count(args));
        for (i64 item = chunk * args->chunk; item < last; item++)
            add_stretch(args, item, sums, NULL);
    }
}

static void sum_planes(const DepthwiseGradients *args, i64 begin, i64 end) {
    const Axis *axes = (const Axis *)args->axes;
    i64 blocks = ceil_div(args->channels, PLANES);
    i64 positions = position_count(axes), windows = window_count(axes);
    T *src = declops_thread_scratch(), *grads = src + PLANES * positions;
    for (i64 item = begin; item < end; item++) {
        i64 channel = item % blocks * PLANES, first = item / blocks * args->channels + channel;
        i64 count = min(PLANES, args->channels - channel), turns = turns_for(axes, windows, count);
        DepthwiseGradients staged = *args;
        staged.src = src, staged.diff_dst = grads, staged.channels = count;
        Stream streams[] = {
            stream_of(args->src, (first + count) * positions, count * positions, turns),
            stream_of(args->diff_dst, (first + count) * windows, count * windows, turns)};
        transpose_planes(src, args->src + first * positions, count, positions);
        transpose_planes(grads, args->diff_dst + first * windows, count, windows);
        T *sums = cleared_part(args, item / blocks, channel, count);
        for (i64 k = 0; k < args->chunk; k++) add_stretch(&staged, k, sums, streams);
    }
}

KERNEL(depthwise_weight_gradients, DepthwiseGradients) {
    i64 chunks = ceil_div(stretch_count(args), args->chunk), cost = 4 * args->chunk * args->stretch;
    i64 blocks = ceil_div(args->channels, PLANES);
    if (args->planar) PARALLEL_FOR(chunks * blocks, grain_for(cost * PLANES), sum_planes, args);
    else PARALLEL_FOR(chunks, grain_for(cost * PLANES * blocks), sum_chunks, args);
}
