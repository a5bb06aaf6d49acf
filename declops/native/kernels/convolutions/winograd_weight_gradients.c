// The gradient of the weights as G'(sum over tiles of (B' src B) * (A diff_dst A'))G, with m = 4.
// Types: f32
#include "winograd.h"

// Every `chunk` tiles make a result of their own, `part_size` elements after the last: `parts` is
// [group][ic][kd][3][3][oc], and `bias_parts` is [group][oc].
ARGUMENTS(WinogradGradients, const T *src; const T *diff_dst; T *parts; T *bias_parts;
          const i64 *axes; i64 batch; i64 groups; i64 in_channels; i64 out_channels; i64 chunk;
          i64 part_size; i64 *nan_flag);

#define TILE_BLOCK 64
#define CHANNEL_LIMIT 128  // the most channels of a block, both ways
EXPORT(winograd_gradients, TILE_BLOCK, CHANNEL_LIMIT);

// A task's channels, and its matrices: one for each point, `plane` elements apart.
typedef struct {
    i64 chunk, group, kd, row, rows, column, columns;
    T *sources;  // [tile][row_pitch]
    T *grads;    // [panel][tile][PANEL]
    T *sums;     // [ic][column_pitch]
    i64 row_pitch, column_pitch, sources_plane, grads_plane, sums_plane;
} Block;

// The channels of a block, on which no sum depends.
typedef struct {
    WinogradGradients args;
    i64 rows, columns;
} Partition;

static void transform_vector(T *to, i64 plane, T *bias, const Pixels *pixels, i64 c) {
    Vec total = {0};
    TRANSFORM_SQUARE(4, 6, load(pixels->at[4 * i + j] + c), transform_windows(line),
                     (store(to, line[j]), to += plane));
    if (!bias) return;
    UNROLL for (int i = 0; i < 16; i += 4)
        total += (load(pixels->at[i] + c) + load(pixels->at[i + 1] + c)) +
                 (load(pixels->at[i + 2] + c) + load(pixels->at[i + 3] + c));
    store(bias, load(bias) + total);
}

static void transform_grads(const WinogradGradients *args, const Block *block, Place place,
                            i64 tile, i64 tiles, T *bias) {
    const Axis *axes = (const Axis *)args->axes;
    i64 lengths[] = {axes[DEPTH].windows, axes[HEIGHT].windows, axes[WIDTH].windows};
    Image grads = {args->diff_dst + block->group * args->out_channels + block->column,
                   args->groups * args->out_channels};
    Pixels pixels;
    Vec room[MAX_POINTS];
    find_pixels(&pixels, grads, lengths, axes, place, 4);
    for (i64 c = 0; c < block->columns; c += LANES) {
        bool is_partial = c + LANES > block->columns;
        if (is_partial) pad_pixels(&pixels, 4, c, block->columns - c, room);
        transform_vector(block->grads + (c / PANEL * tiles + tile) * PANEL + c % PANEL,
                         block->grads_plane, bias ? bias + c : NULL, &pixels, is_partial ? 0 : c);
    }
}

// A tap that is far smaller than the points that it comes from is mostly their rounding error. That
// happens beside an outlier that the tap does not read, or that meets only gradients of zero. A
// single sum can be small by chance, so all the lanes of a vector must be.
#define MAX_CANCELLATION 1024

INLINE Vec nan_if_cancelled(Vec tap, Vec peak) {
    bool is_sound = any_lane(absolute(tap) * MAX_CANCELLATION >= peak);
    return is_sound ? nan_unless_finite(tap) : splat(NAN);
}

static void write_taps(const WinogradGradients *args, const Block *block) {
    i64 depth = ((const Axis *)args->axes)[DEPTH].taps, outs = args->out_channels;
    i64 plane = block->sums_plane;
    Vec probe = {0};
    for (i64 r = 0; r < block->rows; r++) {
        i64 channel = block->group * args->in_channels + block->row + r;
        T *to = args->parts + block->chunk * args->part_size +
                (channel * depth + block->kd) * 9 * outs + block->column;
        const T *sums = block->sums + r * block->column_pitch;
        for (i64 c = 0; c < block->columns; c += LANES) {
            Vec taps[9], sum = {0}, peak = {0};
            TRANSFORM_SQUARE(6, 3, noted(&peak, load(sums + (6 * i + j) * plane + c)),
                             restore_taps(line), taps[3 * i + j] = line[j]);
            peak = lane_maximum(peak);
            for (int k = 0; k < 9; k++) {
                taps[k] = nan_if_cancelled(taps[k], peak);
                store_upto(to + k * outs + c, block->columns - c, taps[k]);
                sum += taps[k];
            }
            probe += sum;
        }
    }
    flag_nans(args->nan_flag, probe);
}

enum { NEXT_SOURCES, NEXT_SUMS, SRC_AHEAD, GRADS_AHEAD, STREAMS };

static void multiply_points(const Block *block, Gathered product) {
    i64 turns = tiles_in(block->rows, block->columns);
    for (i64 point = 0; point < MAX_POINTS; point++) {
        i64 after = (point + 1) % MAX_POINTS;
        product.streams[NEXT_SOURCES] =
            stream_of(block->sources, after * block->sources_plane, block->sources_plane, turns);
        product.streams[NEXT_SUMS] =
            stream_of(block->sums, after * block->sums_plane, block->sums_plane, turns);
        product.a = block->sources + point * block->sources_plane;
        product.ahead_count = product.depth * PANEL;
        for (i64 j = 0; j < block->columns; j += PANEL) {
            product.panel = block->grads + point * block->grads_plane + j * product.depth;
            product.c = block->sums + point * block->sums_plane + j;
            product.columns = round_up(min(PANEL, block->columns - j), LANES);
            product.ahead = j + PANEL < block->columns ? product.panel + product.ahead_count
                                                       : block->grads + after * block->grads_plane;
            multiply_gathered(&product);
        }
    }
}

static void sum_block(const WinogradGradients *args, Block *block) {
    const Axis *axes = (const Axis *)args->axes;
    i64 first = block->chunk * args->chunk;
    i64 last = min(first + args->chunk, tile_count(axes, args->batch, 4));
    i64 most = even_block(last - first, TILE_BLOCK);
    block->row_pitch = round_up(block->rows, PER_LINE) | PER_LINE;  // an odd number of cache lines
    block->column_pitch = round_up(block->columns, PANEL);
    block->sources_plane = skewed(most * block->row_pitch);
    block->grads_plane = skewed(most * block->column_pitch);
    block->sums_plane = skewed(block->rows * block->column_pitch);
    block->sources = declops_thread_scratch();
    block->grads = block->sources + MAX_POINTS * block->sources_plane;
    block->sums = block->grads + MAX_POINTS * block->grads_plane;

    i64 a_rows[CHANNEL_LIMIT], c_rows[CHANNEL_LIMIT], steps[TILE_BLOCK];
    for (i64 r = 0; r < block->rows; r++) a_rows[r] = r, c_rows[r] = r * block->column_pitch;
    for (i64 t = 0; t < most; t++) steps[t] = t * block->row_pitch;
    Stream streams[STREAMS] = {0};
    Gathered product = {.a_rows = a_rows, .a_steps = steps, .c_rows = c_rows, .rows = block->rows,
                        .streams = streams, .stream_count = STREAMS};
    Image src = {args->src + block->group * args->in_channels + block->row,
                 args->groups * args->in_channels};
    bool sums_bias = block->row == 0 && block->kd == 0;
    T *bias_part = args->bias_parts + block->chunk * args->part_size +
                   block->group * args->out_channels + block->column;
    for (i64 tile = first; tile < last; tile += most) {
        i64 tiles = product.depth = min(most, last - tile);
        product.accumulates = tile > first;
        Place places[TILE_BLOCK];
        T bias[CHANNEL_LIMIT] = {0};
        place_tiles(axes, 4, tile, tiles, places);
        for (i64 t = 0; t < tiles; t++)
            transform_grads(args, block, places[t], t, tiles, sums_bias ? bias : NULL);
        for (i64 t = 0; t < tiles; t++)
            transform_source(block->sources + t * block->row_pitch, block->sources_plane, NULL,
                             src, block->rows, axes, places[t], block->kd, 4);
        for (i64 j = 0; sums_bias && j < block->columns; j++)
            bias_part[j] = bias[j] + (product.accumulates ? bias_part[j] : 0);

        i64 turns = MAX_POINTS * tiles_in(block->rows, block->columns);
        if (args->groups == 1 && 2 * block->rows >= args->in_channels)
            streams[SRC_AHEAD] = image_stream(args->src, true, axes, args->batch, args->in_channels,
                                              4, tile + tiles, tiles, turns);
        if (args->groups == 1 && 2 * block->columns >= args->out_channels)
            streams[GRADS_AHEAD] = image_stream(args->diff_dst, false, axes, args->batch,
                                                args->out_channels, 4, tile + tiles, tiles, turns);
        multiply_points(block, product);
    }
    write_taps(args, block);
}

static void sum_blocks(const Partition *partition, i64 begin, i64 end) {
    const WinogradGradients *args = &partition->args;
    i64 down = ceil_div(args->in_channels, partition->rows);
    i64 across = ceil_div(args->out_channels, partition->columns);
    i64 depth = ((const Axis *)args->axes)[DEPTH].taps;
    for (i64 item = begin; item < end; item++) {
        i64 layer = item / across / down;
        Block block = {.chunk = layer / depth / args->groups,
                       .group = layer / depth % args->groups,
                       .kd = layer % depth,
                       .row = item / across % down * partition->rows,
                       .column = item % across * partition->columns};
        block.rows = min(partition->rows, args->in_channels - block.row);
        block.columns = min(partition->columns, args->out_channels - block.column);
        sum_block(args, &block);
    }
}

// Each block transforms its own tiles, so blocks are as large as an even sharing out allows.
KERNEL(winograd_weight_gradients, WinogradGradients) {
    *args->nan_flag = 0;
    const Axis *axes = (const Axis *)args->axes;
    i64 chunks = ceil_div(tile_count(axes, args->batch, 4), args->chunk), items;
    Partition partition = {*args, round_up(even_block(args->in_channels, CHANNEL_LIMIT), PER_LINE),
                           round_up(even_block(args->out_channels, CHANNEL_LIMIT), PANEL)};
    for (;;) {
        items = chunks * args->groups * axes[DEPTH].taps *
                ceil_div(args->in_channels, partition.rows) *
                ceil_div(args->out_channels, partition.columns);
        if (shares_evenly(items)) break;
        if (partition.columns > max(partition.rows, PANEL))
            partition.columns = round_up(partition.columns / 2, PANEL);
        else if (partition.rows > PER_LINE) partition.rows = round_up(partition.rows / 2, PER_LINE);
        else break;
    }
    PARALLEL_FOR(items, 1, sum_blocks, &partition);
}
