// The forward pass by Winograd's algorithm, on channels-last data. A thread takes a block of tiles
// through both transforms and the products between them, so the points never leave its caches.
// Taps along the depth count as further input channels.
// Types: f32
#include "winograd.h"

// The transformed weights are [group][point][panel][term][PANEL], where a term is (kd, ic).
INLINE i64 weights_plane(i64 terms, i64 columns) {
    return skewed(terms * round_up(columns, PANEL));
}

// `b_depth` walks over (kd, ic, kh, kw), and `b_columns` over the output channels of a group.
ARGUMENTS(WinogradWeights, const T *b; T *points; i64 m; i64 groups; i64 terms; i64 columns;
          i64 b_group; const i64 *b_depth; const i64 *b_columns);

#define TERM_BLOCK 16

// The hardware cannot follow a stream of stores for each point, so each asks for its own lines.
INLINE void store_ahead(T *to, Vec x) {
    __builtin_prefetch(to + 4 * PANEL, 1);
    store(to, x);
}

INLINE void transform_panel(int m, T *points, i64 plane, const T *panel, i64 terms, i64 columns) {
    for (i64 k = 0; k < terms; k++)
        for (i64 c = 0; c < columns; c += LANES) {
            T *to = points + k * PANEL + c;
            TRANSFORM_SQUARE(3, m + 2, load(panel + (9 * k + 3 * i + j) * PANEL + c),
                             transform_taps(m, line), (store_ahead(to, line[j]), to += plane));
        }
}

static void transform_weight_blocks(const WinogradWeights *args, i64 begin, i64 end) {
    i64 panels = ceil_div(args->columns, PANEL), blocks = ceil_div(args->terms, TERM_BLOCK);
    i64 plane = weights_plane(args->terms, args->columns), side = args->m + 2;
    i64 steps[9 * TERM_BLOCK], offsets[PANEL];
    T *panel = declops_thread_scratch();
    for (i64 item = begin; item < end; item++) {
        i64 k = item % blocks * TERM_BLOCK, terms = min(TERM_BLOCK, args->terms - k);
        i64 j = item / blocks % panels * PANEL, columns = min(PANEL, args->columns - j);
        i64 group = item / blocks / panels;
        list_offsets(as_walk(args->b_depth), 9 * k, 9 * terms, steps);
        list_offsets(as_walk(args->b_columns), j, columns, offsets);
        pack_gathered(panel, args->b + group * args->b_group, steps, 9 * terms, offsets, columns);
        T *points = args->points + group * side * side * plane + j * args->terms + k * PANEL;
        if (args->m == 2) transform_panel(2, points, plane, panel, terms, columns);
        else transform_panel(4, points, plane, panel, terms, columns);
    }
}

KERNEL(winograd_weights, WinogradWeights) {
    i64 items = args->groups * ceil_div(args->columns, PANEL) * ceil_div(args->terms, TERM_BLOCK);
    PARALLEL_FOR(items, 4, transform_weight_blocks, args);
}

// The scratch has the points of `tile_block` tiles, for every term and for COLUMN_BLOCK columns.
ARGUMENTS(Winograd, const T *src; const T *weights; T *dst; const i64 *axes; i64 m; i64 batch;
          i64 groups; i64 in_channels; i64 out_channels; i64 tile_block; const T *bias;
          const T *residual; i64 relu; i64 *doubt);

#define MAX_TILES 96
#define COLUMN_BLOCK 64

typedef struct {
    Winograd args;
    i64 tiles, blocks, shares;
} Partition;

INLINE Vec restore_tile(int m, const Winograd *args, const T *points, i64 plane, Place place,
                        i64 channel, i64 count) {
    const Axis *axes = (const Axis *)args->axes, down = axes[HEIGHT], across = axes[WIDTH];
    i64 channels = args->groups * args->out_channels;
    i64 row = (place.sample * axes[DEPTH].windows + place.slice) * down.windows + place.row;
    i64 start = (row * across.windows + place.column) * channels + channel;
    i64 row_step = down.dilation * across.windows * channels, step = across.dilation * channels;
    i64 rows = 1, columns = 1;
    while (rows < m && place.row + rows * down.dilation < down.windows) rows++;
    while (columns < m && place.column + columns * across.dilation < across.windows) columns++;
    const T *residual = args->residual;
    T *dst = args->dst;
    Vec probe = {0}, floor = splat(args->relu ? 0 : LOWEST);
    for (i64 c = 0; c < count; c += LANES) {
        i64 left = count - c;
        Vec bias = args->bias ? load_upto(args->bias + channel + c, left, 0) : splat(0);
        Vec sums[MAX_SIDE][MAX_SIDE];
        TRANSFORM_SQUARE(m + 2, m, load(points + (i * (m + 2) + j) * plane + c),
                         restore_windows(m, line), sums[i][j] = nan_unless_finite(line[j]));
        for (i64 i = 0; i < rows; i++) {
            Vec row_probe = {0};
            UNROLL for (int j = 0; j < m; j++) {
                if (j >= columns) break;
                i64 at = start + i * row_step + j * step + c;
                Vec sum = sums[i][j] + bias;
                row_probe += sums[i][j];
                if (residual) sum += load_upto(residual + at, left, 0);
                store_upto(dst + at, left, at_least(sum, floor));
            }
            probe += row_probe;
        }
    }
    return probe;
}

static void restore_tiles(const Winograd *args, const T *points, i64 plane, const Place *places,
                          i64 tiles, i64 channel, i64 count) {
    Vec probe = {0};
    for (i64 t = 0; t < tiles; t++, points += COLUMN_BLOCK)
        probe += args->m == 2 ? restore_tile(2, args, points, plane, places[t], channel, count)
                              : restore_tile(4, args, points, plane, places[t], channel, count);
    raise_doubt(args->doubt, probe);
}

// One matrix for each point: [tile][term] of the source, or [tile][COLUMN_BLOCK] of the result.
typedef struct {
    T *data;
    i64 plane;
} Points;

enum { SRC_AHEAD, DST_AHEAD, STREAMS };

// The products of all points for a block of columns, whose weights are followed by `next`.
static void multiply_points(Gathered product, i64 points, Points inputs, Points outputs,
                            const T *weights, i64 w_plane, i64 terms, i64 columns, const T *next) {
    i64 most = even_block(terms, DEPTH_BLOCK);
    for (i64 point = 0; point < points; point++, weights += w_plane) {
        for (i64 j = 0; j < columns; j += PANEL)
            for (i64 k = 0; k < terms; k += most) {
                product.a = inputs.data + point * inputs.plane + k;
                product.panel = weights + j * terms + k * PANEL;
                product.c = outputs.data + point * outputs.plane + j;
                product.depth = min(most, terms - k);
                product.columns = round_up(min(PANEL, columns - j), LANES);
                product.accumulates = k > 0;
                product.ahead_count = product.depth * PANEL;
                product.ahead = product.panel + product.ahead_count;
                if (j + PANEL >= columns && k + most >= terms)
                    product.ahead = point + 1 < points ? weights + w_plane : next;
                multiply_gathered(&product);
            }
    }
}

static void convolve_block(const Winograd *args, i64 group, i64 first_tile, i64 tiles,
                           i64 first_column, i64 last_column) {
    const Axis *axes = (const Axis *)args->axes;
    i64 ins = args->in_channels, terms = axes[DEPTH].taps * ins, m = args->m;
    i64 points = (m + 2) * (m + 2), pitch = terms - ins + round_up(ins, LANES);
    Points inputs = {declops_thread_scratch(), skewed(tiles * pitch)};
    Points outputs = {inputs.data + points * inputs.plane, skewed(tiles * COLUMN_BLOCK)};

    Place places[MAX_TILES];
    i64 a_rows[MAX_TILES], c_rows[MAX_TILES], steps[DEPTH_BLOCK];
    place_tiles(axes, m, first_tile, tiles, places);
    Image src = {args->src + group * ins, args->groups * ins};
    for (i64 t = 0; t < tiles; t++) {
        a_rows[t] = t * pitch, c_rows[t] = t * COLUMN_BLOCK;
        for (i64 kd = 0; kd < axes[DEPTH].taps; kd++)
            transform_source(inputs.data + t * pitch + kd * ins, inputs.plane, src, ins, axes,
                             places[t], kd, m);
    }
    for (i64 k = 0; k < min(terms, DEPTH_BLOCK); k++) steps[k] = k;

    Stream streams[STREAMS] = {0};
    if (args->groups == 1 && last_column - first_column == args->out_channels) {
        i64 turns = points * tiles_in(tiles, args->out_channels);
        streams[SRC_AHEAD] = image_stream(args->src, true, axes, args->batch, ins, m,
                                          first_tile + tiles, tiles, turns);
        streams[DST_AHEAD] = image_stream(args->dst, false, axes, args->batch, args->out_channels,
                                          m, first_tile, tiles, turns);
    }
    Gathered product = {.a_rows = a_rows, .a_steps = steps, .c_rows = c_rows, .rows = tiles,
                        .streams = streams, .stream_count = STREAMS};
    i64 w_plane = weights_plane(terms, args->out_channels);
    const T *weights = args->weights + group * points * w_plane;
    for (i64 column = first_column; column < last_column; column += COLUMN_BLOCK) {
        i64 columns = min(COLUMN_BLOCK, last_column - column);
        i64 next = column + columns < last_column ? column + columns : first_column;
        multiply_points(product, points, inputs, outputs, weights + column * terms, w_plane, terms,
                        columns, weights + next * terms);
        restore_tiles(args, outputs.data, outputs.plane, places, tiles,
                      group * args->out_channels + column, columns);
    }
}

static void convolve_blocks(const Partition *partition, i64 begin, i64 end) {
    const Winograd *args = &partition->args;
    i64 panels = ceil_div(args->out_channels, PANEL), shares = partition->shares;
    i64 strips = ceil_div(partition->tiles, TILE_ROWS), blocks = partition->blocks;
    for (i64 item = begin; item < end; item++) {
        i64 block = item % blocks, share = item / blocks % shares;
        i64 first = block * strips / blocks * TILE_ROWS;
        i64 last = min((block + 1) * strips / blocks * TILE_ROWS, partition->tiles);
        convolve_block(args, item / blocks / shares, first, last - first,
                       share * panels / shares * PANEL,
                       min((share + 1) * panels / shares * PANEL, args->out_channels));
    }
}

// With few blocks of tiles, threads share out the columns, and each transforms the tiles itself.
KERNEL(winograd, Winograd) {
    *args->doubt = 0;
    i64 tiles = tile_count((const Axis *)args->axes, args->batch, args->m);
    i64 strips = ceil_div(tiles, TILE_ROWS), panels = ceil_div(args->out_channels, PANEL);
    i64 blocks = ceil_div(tiles, min(args->tile_block, MAX_TILES)), shares = 1;
    while (!shares_evenly(args->groups * blocks * shares)) {
        // Each block reads all of its share of the weights, and each share transforms all tiles.
        bool splits_columns = args->out_channels / shares > 2 * tiles / blocks || blocks == strips;
        if (splits_columns && 2 * shares <= panels) shares *= 2;
        else if (blocks < strips) blocks++;
        else break;
    }
    Partition partition = {*args, tiles, blocks, shares};
    PARALLEL_FOR(args->groups * blocks * shares, 1, convolve_blocks, &partition);
}
