// A depthwise convolution, and its transpose.
// Types: floats
#include "../common/epilogue.h"
#include "depthwise.h"

// The weights of a tap are `pitch` after those of the last, and those of a swap follow all taps of
// the last. If `transposed`, x has the windows and y has the positions. Planar data has no
// residual.
ARGUMENTS(Depthwise, const T *x; const T *weights; T *y; const i64 *axes; i64 batch; i64 channels;
          i64 group; i64 pitch; i64 transposed; i64 planar; const T *bias; const T *residual;
          const i64 *activation);

#define PIXELS (VECTOR_REGISTERS / 4)
// Rows are cut into stretches, so that a long signal is shared among threads too.
#define STRETCH 256

// A row of x under a row of y, and the weights that it meets.
typedef struct {
    const T *x, *weights;
    i64 swap;
} Row;

#define ROW_BYTES sizeof(Row)
EXPORT(depthwise, ROW_BYTES, PLANES, MAX_GROUP);

// Pixels of one row of y that have the same taps. In each of the `rows`, tap t of pixel i reads
// column `first + t * gap + i * step` if there is one, with the weights at `w_start + t * w_gap`.
typedef struct {
    const Row *rows, *rows_end;
    i64 taps, first, gap, step, x_width, w_start, w_gap;
    i64 y_start, y_stride, count;
} Run;

// Whole vectors of channels, or the first `left` lanes of one, for PIXELS pixels of a run.
typedef struct {
    int vectors;
    i64 left, pixel, channel, step;
    bool slides;  // the step is a constant
    bool swaps;
} Tile;

// Adds `taps` taps from the `first` on. If they are several they read adjacent columns, and the
// step is a constant, so that a column is loaded once for all the pixels that read it.
INLINE void add_taps(Vec *sums, const Tile *tile, const Run *run, i64 channels, i64 first,
                     int taps) {
    const int vectors = tile->vectors, step = taps > 1 ? tile->step : 1;
    const i64 spacing = taps > 1 ? 1 : tile->step, width = run->x_width, w_gap = run->w_gap;
    const i64 column = run->first + first * run->gap + tile->pixel * tile->step;
    for (const Row *row = run->rows; row < run->rows_end; row++) {
        const T *weights = row->weights + (run->w_start + first * w_gap + tile->channel);
        const T *x = row->x + (column * channels + tile->channel);
        Vec factors[TAPS][VECTORS];
        UNROLL for (int t = 0; t < taps; t++)
            EACH_VECTOR factors[t][v] =
                in_register(load_upto(weights + t * w_gap + j, tile->left, 0));
        UNROLL for (int c = 0; c < (PIXELS - 1) * step + taps; c++, x += spacing * channels) {
            if (__builtin_expect(!is_within(column + c * spacing, width), 0)) continue;
            EACH_VECTOR {
                Vec value = load_upto(x + j, tile->left, 0);
                value = tile->swaps ? swapped(value, row->swap) : in_register(value);
                UNROLL for (int i = 0, t = c; i < PIXELS; i++, t -= step)
                    if (is_within(t, taps)) {
                        Vec *sum = sums + i * vectors + v;
                        *sum = mul_add(value, factors[t][v], *sum);
                    }
            }
        }
    }
}

INLINE void filter_tile(const Depthwise *args, const Run *run, Tile tile) {
    const i64 channels = args->channels;
    Vec sums[PIXELS * VECTORS] = {0};
    i64 t = 0;
    if (tile.slides && run->gap == 1 && run->taps == TAPS) {  // the usual case needs no loop
        add_taps(sums, &tile, run, channels, 0, TAPS), t = TAPS;
    } else if (tile.slides && run->gap == 1) {
        for (; t + TAPS <= run->taps; t += TAPS) add_taps(sums, &tile, run, channels, t, TAPS);
        if (t + 2 <= run->taps) add_taps(sums, &tile, run, channels, t, 2), t += 2;
    }
    for (; t < run->taps; t++) add_taps(sums, &tile, run, channels, t, 1);

    const int vectors = tile.vectors;
    i64 start = run->y_start + tile.pixel * run->y_stride + tile.channel;
    i64 offsets[PIXELS], count = run->count - tile.pixel;
    UNROLL for (int i = 0; i < PIXELS; i++)  // spare pixels read the residual of the first
        offsets[i] = i < count ? start + i * run->y_stride : start;
    apply_in_registers(epilogue_at(EPILOGUE_OF(args), tile.channel, 0), sums, PIXELS, vectors,
                       offsets, tile.left);
    EACH_SUM(PIXELS, vectors)
        if (r < count) store_upto(args->y + offsets[r] + j, tile.left, sums[i]);
}

// The last tile steps back to overlap its neighbour, which is quicker than a partial vector.
INLINE void filter_pixels(const Depthwise *args, const Run *run, i64 step, bool slides, bool swaps,
                          Stream streams[2]) {
    const i64 channels = args->channels;
    for (i64 pixel = 0; pixel < run->count; pixel += PIXELS) {
        i64 c = 0;
        for (; channels >= PLANES && c + LANES < channels; c += PLANES) {
            advance(streams), advance(streams + 1);
            i64 first = min(c, channels - PLANES);
            filter_tile(args, run, (Tile){VECTORS, LANES, pixel, first, step, slides, swaps});
        }
        for (; c < channels; c += LANES) {
            i64 first = min(c, channels - LANES);
            filter_tile(args, run, (Tile){1, LANES, pixel, first, step, slides, swaps});
        }
    }
}

static void filter_run(Depthwise args, Run run, Stream streams[2]) {
    const bool may_swap = MAX_GROUP > 1;
    if (args.channels < LANES)
        for (i64 pixel = 0; pixel < run.count; pixel += PIXELS)
            filter_tile(&args, &run, (Tile){1, args.channels, pixel, 0, run.step, false, may_swap});
    else if (run.step == 1 && args.group == 1) filter_pixels(&args, &run, 1, true, false, streams);
    else if (run.step == 2 && args.group == 1) filter_pixels(&args, &run, 2, true, false, streams);
    else if (run.step == 1 && may_swap) filter_pixels(&args, &run, 1, true, true, streams);
    else filter_pixels(&args, &run, run.step, false, may_swap, streams);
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

// Lists the rows of x under a row of y, and gives the list's end.
static Row *list_rows(const Depthwise *args, i64 row, Row *rows) {
    const Axis *axes = (const Axis *)args->axes;
    i64 plane = row / y_length(args, HEIGHT), sample = plane / y_length(args, DEPTH);
    for (i64 kd = 0; kd < axes[DEPTH].taps; kd++) {
        i64 d = source_of(args, DEPTH, plane % y_length(args, DEPTH), kd);
        for (i64 kh = 0; d >= 0 && kh < axes[HEIGHT].taps; kh++) {
            i64 h = source_of(args, HEIGHT, row % y_length(args, HEIGHT), kh);
            if (h < 0) continue;
            i64 x_row = (sample * x_length(args, DEPTH) + d) * x_length(args, HEIGHT) + h;
            i64 first_tap = (kd * axes[HEIGHT].taps + kh) * axes[WIDTH].taps;
            for (i64 swap = 0; swap < args->group; swap++, first_tap += tap_count(axes))
                *rows++ = (Row){args->x + x_row * x_length(args, WIDTH) * args->channels,
                                args->weights + first_tap * args->pitch, swap};
        }
    }
    return rows;
}

// Finds the taps of the run that starts at a column of y, in the order of the columns of x.
static void find_taps(const Depthwise *args, i64 column, Run *run) {
    const Axis *across = (const Axis *)args->axes + WIDTH;
    if (!args->transposed) {
        run->taps = across->taps, run->step = across->stride;
        run->first = origin_of(across, column), run->gap = across->dilation;
        run->w_gap = args->pitch;
        return;
    }
    run->step = 1;
    for (i64 kw = across->taps; kw--;) {
        i64 start = column + across->before - kw * across->dilation;
        if (start % across->stride) continue;
        i64 window = start / across->stride, weights = kw * args->pitch;
        if (run->taps == 0) run->first = window, run->w_start = weights;
        if (run->taps == 1) run->gap = window - run->first, run->w_gap = weights - run->w_start;
        run->taps++;
    }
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
    Row *rows = declops_thread_scratch(), *rows_end = list_rows(args, row, rows);
    i64 phases = args->transposed ? stride : 1;
    for (i64 column = first; column < min(first + phases, last); column++) {
        Run run = {rows, rows_end, .x_width = x_length(args, WIDTH),
                   .y_start = (row * width + column) * channels, .y_stride = phases * channels,
                   .count = ceil_div(last - column, phases)};
        find_taps(args, column, &run);
        filter_run(*args, run, streams);
    }
    if (has_formula(EPILOGUE_OF(args)))
        apply_formula(EPILOGUE_OF(args).activation, args->y + (row * width + first) * channels,
                      (last - first) * channels);
}

static void filter_stretches(const Depthwise *args, i64 begin, i64 end) {
    for (i64 item = begin; item < end; item++) filter_stretch(args, item, NULL);
}

static void filter_planes(const Depthwise *args, i64 begin, i64 end) {
    i64 blocks = ceil_div(args->channels, PLANES);
    i64 x_plane = x_pixels(args), y_plane = y_pixels(args);
    i64 rows = tap_count((const Axis *)args->axes) * args->group;
    i64 list_size = round_up(rows * sizeof(Row), CACHE_LINE);
    T *x = (T *)((char *)declops_thread_scratch() + list_size), *y = x + PLANES * x_plane;
    for (i64 item = begin; item < end; item++) {
        i64 channel = item % blocks * PLANES, first = item / blocks * args->channels + channel;
        i64 count = min(PLANES, args->channels - channel), turns = ceil_div(y_plane, PIXELS);
        Depthwise staged = *args;
        staged.x = x, staged.y = y, staged.weights += channel;
        staged.batch = 1, staged.channels = count;
        if (staged.bias) staged.bias += channel;
        Stream streams[] = {stream_of(args->x, (first + count) * x_plane, count * x_plane, turns),
                            stream_of(args->y, first * y_plane, count * y_plane, turns)};
        transpose_planes(x, args->x + first * x_plane, count, x_plane);
        for (i64 k = 0, stretches = stretch_count(&staged); k < stretches; k++)
            filter_stretch(&staged, k, streams);
        transpose_planes(args->y + first * y_plane, y, y_plane, count);
    }
}

KERNEL(convolve_depthwise, Depthwise) {
    if (args->planar) {
        i64 items = args->batch * ceil_div(args->channels, PLANES);
        PARALLEL_FOR(items, grain_for(4 * PLANES * y_pixels(args)), filter_planes, args);
        return;
    }
    i64 cost = 4 * args->group * min(y_length(args, WIDTH), STRETCH) * max(args->channels, LANES);
    PARALLEL_FOR(stretch_count(args), grain_for(cost), filter_stretches, args);
}
