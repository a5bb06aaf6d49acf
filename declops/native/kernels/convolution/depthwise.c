// Convolutions of each channel by itself, on channels-last data. Lanes hold channels.
// Types: floats
#include "geometry.h"
#include "streams.h"

// Weights are [taps][channels]. If `transposed`, x has the windows and y has the positions.
ARGUMENTS(Depthwise, const T *x; const T *weights; T *y; const i64 *axes; i64 batch; i64 channels;
          i64 transposed; const T *bias; const T *residual; i64 relu);

#define PIXELS 4
#define VECTORS 2

// For pixel i of a run, a tap reads pixel `first + i * step` of its row, if there is one.
typedef struct {
    const T *row, *weights;
    i64 first;
} Tap;

// Pixels of one row of y that have the same taps. The strides count elements.
typedef struct {
    const Tap *taps, *taps_end;
    i64 step, x_width, y_start, y_stride, count;
} Run;

INLINE void filter_tile(const Depthwise *args, const Run *run, i64 pixel, i64 channel, int vectors,
                        i64 left, bool at_edge) {
    i64 channels = args->channels, x_stride = run->step * channels;
    i64 pixels = at_edge ? min(PIXELS, run->count - pixel) : PIXELS;
    Vec sums[PIXELS][VECTORS] = {0}, factors[VECTORS];
#define EACH_PIXEL UNROLL for (int i = 0; i < PIXELS; i++)
#define EACH_VECTOR UNROLL for (int v = 0; v < vectors; v++)
    for (const Tap *tap = run->taps; tap < run->taps_end; tap++) {
        i64 first = tap->first + pixel * run->step, at = first * channels + channel;
        EACH_VECTOR factors[v] = load_upto(tap->weights + channel + v * LANES, left, 0);
        EACH_PIXEL {
            if (at_edge && !is_within(first + i * run->step, run->x_width)) continue;
            const T *x = tap->row + (at + i * x_stride);
            EACH_VECTOR sums[i][v] = mul_add(load_upto(x + v * LANES, left, 0), factors[v], sums[i][v]);
        }
    }
    EACH_VECTOR factors[v] = args->bias ? load_upto(args->bias + channel + v * LANES, left, 0) : splat(0);
    EACH_PIXEL {
        if (i >= pixels) break;
        i64 at = run->y_start + (pixel + i) * run->y_stride + channel;
        EACH_VECTOR sums[i][v] += factors[v];
        if (args->residual) EACH_VECTOR sums[i][v] += load_upto(args->residual + at + v * LANES, left, 0);
        if (args->relu) EACH_VECTOR sums[i][v] = at_least(sums[i][v], splat(0));
        EACH_VECTOR store_upto(args->y + at + v * LANES, left, sums[i][v]);
    }
}

static void filter_run(Depthwise args, Run run, Stream streams[2]) {
    i64 lowest = 0, highest = 0, whole = args.channels - args.channels % (VECTORS * LANES);
    for (const Tap *tap = run.taps; tap < run.taps_end; tap++)
        lowest = min(lowest, tap->first), highest = max(highest, tap->first);
    for (i64 pixel = 0; pixel < run.count; pixel += PIXELS) {
        bool is_inside = pixel + PIXELS <= run.count && lowest + pixel * run.step >= 0 &&
                         highest + (pixel + PIXELS - 1) * run.step < run.x_width;
        for (i64 c = 0; c < whole; c += VECTORS * LANES) {
            advance(streams), advance(streams + 1);
            if (is_inside) filter_tile(&args, &run, pixel, c, VECTORS, LANES, false);
            else filter_tile(&args, &run, pixel, c, VECTORS, LANES, true);
        }
        for (i64 c = whole; c < args.channels; c += LANES)
            filter_tile(&args, &run, pixel, c, 1, args.channels - c, true);
    }
}

// An item is a stretch of a row, so that a long signal is shared among threads too.
#define STRETCH 256

INLINE i64 x_length(const Depthwise *args, int along) {
    const Axis *axis = (const Axis *)args->axes + along;
    return args->transposed ? axis->windows : axis->length;
}
INLINE i64 y_length(const Depthwise *args, int along) {
    const Axis *axis = (const Axis *)args->axes + along;
    return args->transposed ? axis->length : axis->windows;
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
                                args->weights + tap * args->channels,
                                args->transposed ? (column - shift) / across->stride
                                                 : column * across->stride + shift};
            }
        }
    }
    return taps;
}

static void filter_stretches(const Depthwise *args, i64 begin, i64 end) {
    const Axis *axes = (const Axis *)args->axes;
    i64 stride = axes[WIDTH].stride, width = y_length(args, WIDTH), channels = args->channels;
    i64 stretches = ceil_div(width, STRETCH), phases = args->transposed ? stride : 1;
    i64 pixels = args->batch * y_length(args, DEPTH) * y_length(args, HEIGHT) * width;
    i64 x_row = x_length(args, WIDTH) * channels;
    i64 x_size = args->batch * x_length(args, DEPTH) * x_length(args, HEIGHT) * x_row;
    i64 lead = axes[HEIGHT].taps / 2 * axes[HEIGHT].dilation * x_row;
    Tap *taps = declops_thread_scratch();
    for (i64 item = begin; item < end; item++) {
        i64 row = item / stretches, first = item % stretches * STRETCH;
        i64 last = min(first + STRETCH, width), next = row * width + last, count = last - first;
        i64 turns = ceil_div(count, PIXELS) * max(channels / (VECTORS * LANES), 1);
        Stream streams[] = {paced_stream(args->x, x_size, lead, next, count, pixels, turns),
                            stream_of(args->y, next * channels, count * channels, turns)};
        for (i64 column = first; column < min(first + phases, last); column++) {
            Run run = {taps, list_taps(args, row, column, taps), stride / phases,
                       x_length(args, WIDTH), (row * width + column) * channels, phases * channels,
                       ceil_div(last - column, phases)};
            filter_run(*args, run, streams);
        }
    }
}

KERNEL(convolve_depthwise, Depthwise) {
    i64 rows = args->batch * y_length(args, DEPTH) * y_length(args, HEIGHT);
    i64 width = y_length(args, WIDTH), cost = 4 * min(width, STRETCH) * max(args->channels, LANES);
    PARALLEL_FOR(rows * ceil_div(width, STRETCH), grain_for(cost), filter_stretches, args);
}

// Every `chunk` stretches of `stretch` pixels give one [taps + 1][channels] of `parts`, whose last
// row is the gradient of the bias.
ARGUMENTS(DepthwiseWeights, const T *src; const T *diff_dst; T *parts; const i64 *axes; i64 batch;
          i64 channels; i64 stretch; i64 chunk);

#define TAPS 3

// Pixel i of `grads` meets pixel `first + i * stride + t * dilation` of `row` in tap t.
typedef struct {
    const T *row, *grads;
    T *sums;
    i64 first, count, taps, channels;
    Stream *streams;
} Meeting;

INLINE void add_products(const Axis *axis, const Meeting *at, i64 channel, int vectors, i64 left) {
    Vec sums[TAPS][2 * VECTORS] = {0}, grads[2 * VECTORS];
    i64 channels = at->channels;
    for (i64 i = 0, first = at->first; i < at->count; i++, first += axis->stride) {
        if (i % 4 == 0) advance(at->streams), advance(at->streams + 1);
        EACH_VECTOR grads[v] = load_upto(at->grads + i * channels + channel + v * LANES, left, 0);
        UNROLL for (int t = 0; t < TAPS; t++) {
            i64 column = first + t * axis->dilation;
            if (t >= at->taps || !is_within(column, axis->length)) continue;
            const T *x = at->row + column * channels + channel;
            EACH_VECTOR sums[t][v] = mul_add(load_upto(x + v * LANES, left, 0), grads[v], sums[t][v]);
        }
    }
    UNROLL for (int t = 0; t < TAPS; t++) {
        if (t >= at->taps) break;
        T *to = at->sums + t * channels + channel;
        EACH_VECTOR store_upto(to + v * LANES, left, load_upto(to + v * LANES, left, 0) + sums[t][v]);
    }
}

static void add_meeting(Axis axis, Meeting at) {
    i64 c = 0;
    for (; c + 2 * VECTORS * LANES <= at.channels; c += 2 * VECTORS * LANES)
        add_products(&axis, &at, c, 2 * VECTORS, LANES);
    for (; c < at.channels; c += LANES) add_products(&axis, &at, c, 1, at.channels - c);
}

static void add_pixels(T *sums, const T *grads, i64 count, i64 channels) {
    for (i64 c = 0; c < channels; c += LANES) {
        Vec sum = {0};
        for (i64 i = 0; i < count; i++) sum += load_upto(grads + i * channels + c, channels - c, 0);
        store_upto(sums + c, channels - c, load_upto(sums + c, channels - c, 0) + sum);
    }
}

static void add_stretch(const DepthwiseWeights *args, i64 row, i64 column, T *sums) {
    const Axis *axes = (const Axis *)args->axes, *across = axes + WIDTH;
    i64 plane = row / axes[HEIGHT].windows, sample = plane / axes[DEPTH].windows;
    i64 channels = args->channels, count = min(args->stretch, across->windows - column);
    const T *grads = args->diff_dst + (row * across->windows + column) * channels;
    i64 pixels = args->batch * axes[DEPTH].windows * axes[HEIGHT].windows * across->windows;
    i64 row_size = across->length * channels, next = row * across->windows + column + count;
    i64 size = args->batch * axes[DEPTH].length * axes[HEIGHT].length * row_size;
    i64 lead = axes[HEIGHT].taps / 2 * axes[HEIGHT].dilation * row_size;
    i64 turns = axes[HEIGHT].taps * ceil_div(count, 4) * ceil_div(channels, 2 * VECTORS * LANES);
    Stream streams[] = {paced_stream(args->src, size, lead, next, count, pixels, turns),
                        stream_of(args->diff_dst, next * channels, count * channels, turns)};
    for (i64 kd = 0; kd < axes[DEPTH].taps; kd++)
        for (i64 kh = 0; kh < axes[HEIGHT].taps; kh++, sums += across->taps * channels) {
            i64 d = position_of(axes + DEPTH, plane % axes[DEPTH].windows, kd);
            i64 h = position_of(axes + HEIGHT, row % axes[HEIGHT].windows, kh);
            i64 src_row = (sample * axes[DEPTH].length + d) * axes[HEIGHT].length + h;
            for (i64 kw = 0; d >= 0 && h >= 0 && kw < across->taps; kw += TAPS) {
                i64 first = column * across->stride + kw * across->dilation - across->before;
                add_meeting(*across, (Meeting){args->src + src_row * row_size,
                                               grads, sums + kw * channels, first, count,
                                               across->taps - kw, channels, streams});
            }
        }
    add_pixels(sums, grads, count, channels);
}

INLINE i64 stretch_count(const DepthwiseWeights *args) {
    const Axis *axes = (const Axis *)args->axes;
    i64 rows = args->batch * axes[DEPTH].windows * axes[HEIGHT].windows;
    return rows * ceil_div(axes[WIDTH].windows, args->stretch);
}

static void add_chunks(const DepthwiseWeights *args, i64 begin, i64 end) {
    const Axis *axes = (const Axis *)args->axes;
    i64 size = (axes[DEPTH].taps * axes[HEIGHT].taps * axes[WIDTH].taps + 1) * args->channels;
    i64 across = ceil_div(axes[WIDTH].windows, args->stretch), total = stretch_count(args);
    for (i64 chunk = begin; chunk < end; chunk++) {
        T *sums = args->parts + chunk * size;
        memset(sums, 0, size * sizeof(T));
        for (i64 item = chunk * args->chunk; item < min((chunk + 1) * args->chunk, total); item++)
            add_stretch(args, item / across, item % across * args->stretch, sums);
    }
}

KERNEL(depthwise_weight_gradients, DepthwiseWeights) {
    i64 cost = 4 * args->chunk * args->stretch * max(args->channels, LANES);
    PARALLEL_FOR(ceil_div(stretch_count(args), args->chunk), grain_for(cost), add_chunks, args);
}
