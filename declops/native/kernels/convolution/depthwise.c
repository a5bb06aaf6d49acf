// A depthwise convolution, and its transpose.
// Types: floats
#include "depthwise.h"

// The weights of a tap are `pitch` after those of the last. If `transposed`, x has the windows and
// y has the positions. Planar data has no residual.
ARGUMENTS(Depthwise, const T *x; const T *weights; T *y; const i64 *axes; i64 batch; i64 channels;
          i64 pitch; i64 transposed; i64 planar; const T *bias; const T *residual; i64 relu);

#define PIXELS 4
// Rows are cut into stretches, so that a long signal is shared among threads too.
#define STRETCH 256

// For pixel i of a run, a tap reads pixel `first + i * step` of its row, if there is one.
typedef struct {
    const T *row, *weights;
    i64 first;
} Tap;

// Pixels of one row of y that have the same taps. `y_start` and `y_stride` count elements.
typedef struct {
    const Tap *taps, *taps_end;
    i64 step, x_width, y_start, y_stride, count;
} Run;

INLINE void filter_tile(const Depthwise *args, const Run *run, i64 pixel, i64 channel, int vectors,
                        i64 left, bool at_edge) {
    i64 channels = args->channels, x_stride = run->step * channels;
    Vec sums[PIXELS][VECTORS] = {0}, factors[VECTORS], bias[VECTORS] = {0};
    for (const Tap *tap = run->taps; tap < run->taps_end; tap++) {
        i64 first = tap->first + pixel * run->step, at = first * channels + channel;
        EACH_VECTOR factors[v] = load_upto(tap->weights + channel + j, left, 0);
        UNROLL for (int i = 0; i < PIXELS; i++) {
            if (at_edge && !is_within(first + i * run->step, run->x_width)) continue;
            const T *x = tap->row + (at + i * x_stride);
            EACH_VECTOR sums[i][v] = mul_add(load_upto(x + j, left, 0), factors[v], sums[i][v]);
        }
    }
    if (args->bias) EACH_VECTOR bias[v] = load_upto(args->bias + channel + j, left, 0);
    UNROLL for (int i = 0; i < PIXELS; i++) {
        if (at_edge && pixel + i >= run->count) break;
        i64 at = run->y_start + (pixel + i) * run->y_stride + channel;
        EACH_VECTOR sums[i][v] += bias[v];
        if (args->residual) EACH_VECTOR sums[i][v] += load_upto(args->residual + at + j, left, 0);
        if (args->relu) EACH_VECTOR sums[i][v] = at_least(sums[i][v], splat(0));
        EACH_VECTOR store_upto(args->y + at + j, left, sums[i][v]);
    }
}

static void filter_run(Depthwise args, Run run, Stream streams[2]) {
    i64 lowest = 0, highest = 0, whole = args.channels - args.channels % PLANES;
    for (const Tap *tap = run.taps; tap < run.taps_end; tap++)
        lowest = min(lowest, tap->first), highest = max(highest, tap->first);
    for (i64 pixel = 0; pixel < run.count; pixel += PIXELS) {
        bool is_inside = pixel + PIXELS <= run.count && lowest + pixel * run.step >= 0 &&
                         highest + (pixel + PIXELS - 1) * run.step < run.x_width;
        for (i64 c = 0; c < whole; c += PLANES) {
            advance(streams), advance(streams + 1);
            if (is_inside) filter_tile(&args, &run, pixel, c, VECTORS, LANES, false);
            else filter_tile(&args, &run, pixel, c, VECTORS, LANES, true);
        }
        for (i64 c = whole; c < args.channels; c += LANES)
            filter_tile(&args, &run, pixel, c, 1, args.channels - c, true);
    }
}

INLINE i64 x_length(const Depthwise *args, int along) {
    const Axis *axis = (const Axis *)args->axes + along;
    return args->transposed ? axis->windows : axis->length;
}
INLINE i64 y_length(const Depthwise *args, int along) {
    const Axis *axis = (const Axis *)args->axes + along;
    return args->transposed ? axis->length : axis->windows;
}
INLINE i64 x_pixels(const Depthwise *args) {
    return x_length(args, DEPTH) * x_length(args, HEIGHT) * x_length(args, WIDTH);
}
INLINE i64 y_pixels(const Depthwise *args) {
    return y_length(args, DEPTH) * y_length(args, HEIGHT) * y_length(args, WIDTH);
}
INLINE i64 stretch_count(const Depthwise *args) {
    i64 rows = args->batch * y_length(args, DEPTH) * y_length(args, HEIGHT);
    return rows * ceil_div(y_length(args, WIDTH), STRETCH);
}
INLINE i64 source_of(const Depthwise *args, int along, i64 index, i64 tap) {
    const Axis *axis = (const Axis *)args->axes + along;
    return args->transposed ? window_of(axis, index, tap) : position_of(axis, index, tap);
}

// Lists the taps of the run that starts at a column of a row of y, and gives the list's end.
static Tap *list_taps(const Depthwise *args, i64 row, i64 column, Tap *taps) {
    const Axis *axes = (const Axis *)args->axes, *across = axes + WIDTH;
    i64 plane = row / y_length(args, HEIGHT), sample = plane / y_length(args, DEPTH);
    for (i64 kd = 0; kd < axes[DEPTH].taps; kd++) {
        i64 d = source_of(args, DEPTH, plane % y_length(args, DEPTH), kd);
        for (i64 kh = 0; d >= 0 && kh < axes[HEIGHT].taps; kh++) {
            i64 h = source_of(args, HEIGHT, row % y_length(args, HEIGHT), kh);
            i64 x_row = (sample * x_length(args, DEPTH) + d) * x_length(args, HEIGHT) + h;
            for (i64 kw = 0; h >= 0 && kw < across->taps; kw++) {
                i64 shift = kw * across->dilation - across->before;
                if (args->transposed && (column - shift) % across->stride) continue;
                i64 tap = (kd * axes[HEIGHT].taps + kh) * across->taps + kw;
                *taps++ = (Tap){args->x + x_row * x_length(args, WIDTH) * args->channels,
                                args->weights + tap * args->pitch,
                                args->transposed ? (column - shift) / across->stride
                                                 : column * across->stride + shift};
            }
        }
    }
    return taps;
}

// Fetches the next stretch meanwhile, unless it is given other streams.
static void filter_stretch(const Depthwise *args, i64 item, Stream *streams) {
    const Axis *axes = (const Axis *)args->axes;
    i64 stride = axes[WIDTH].stride, width = y_length(args, WIDTH), channels = args->channels;
    i64 stretches = ceil_div(width, STRETCH), row = item / stretches;
    i64 first = item % stretches * STRETCH, last = min(first + STRETCH, width);
    Stream own[2];
    if (!streams) {
        i64 count = last - first, next = row * width + last;
        i64 turns = ceil_div(count, PIXELS) * max(channels / PLANES, 1);
        i64 lead = axes[HEIGHT].taps / 2 * axes[HEIGHT].dilation * x_length(args, WIDTH) * channels;
        streams = own;
        own[0] = paced_stream(args->x, x_pixels(args) * channels, lead, next, count, y_pixels(args),
                              turns);
        own[1] = stream_of(args->y, next * channels, count * channels, turns);
    }
    Tap *taps = declops_thread_scratch();
    i64 phases = args->transposed ? stride : 1;
    for (i64 column = first; column < min(first + phases, last); column++) {
        Run run = {taps, list_taps(args, row, column, taps), stride / phases, x_length(args, WIDTH),
                   (row * width + column) * channels, phases * channels,
                   ceil_div(last - column, phases)};
        filter_run(*args, run, streams);
    }
}

static void filter_stretches(const Depthwise *args, i64 begin, i64 end) {
    for (i64 item = begin; item < end; item++) filter_stretch(args, item, NULL);
}

static void filter_planes(const Depthwise *args, i64 begin, i64 end) {
    i64 blocks = ceil_div(args->channels, PLANES);
    i64 x_plane = x_pixels(args), y_plane = y_pixels(args);
    i64 list_size = round_up(tap_count((const Axis *)args->axes) * sizeof(Tap), CACHE_LINE);
    T *x = (T *)((char *)declops_thread_scratch() + list_size), *y = x + PLANES * x_plane;
    for (i64 item = begin; item < end; item++) {
        i64 channel = item % blocks * PLANES, first = item / blocks * args->channels + channel;
        i64 count = min(PLANES, args->channels - channel), turns = ceil_div(y_plane, PIXELS);
        Depthwise turned = *args;
        turned.x = x, turned.y = y, turned.weights += channel;
        turned.batch = 1, turned.channels = count;
        if (turned.bias) turned.bias += channel;
        Stream streams[] = {stream_of(args->x, (first + count) * x_plane, count * x_plane, turns),
                            stream_of(args->y, first * y_plane, count * y_plane, turns)};
        turn(x, count, args->x + first * x_plane, x_plane, count, x_plane);
        for (i64 k = 0, stretches = stretch_count(&turned); k < stretches; k++)
            filter_stretch(&turned, k, streams);
        turn(args->y + first * y_plane, y_plane, y, count, y_plane, count);
    }
}

KERNEL(convolve_depthwise, Depthwise) {
    if (args->planar) {
        i64 items = args->batch * ceil_div(args->channels, PLANES);
        PARALLEL_FOR(items, grain_for(4 * PLANES * y_pixels(args)), filter_planes, args);
        return;
    }
    i64 cost = 4 * min(y_length(args, WIDTH), STRETCH) * max(args->channels, LANES);
    PARALLEL_FOR(stretch_count(args), grain_for(cost), filter_stretches, args);
}
