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
// `peaks` is [group][vector of columns][term], and gets the largest magnitudes.
ARGUMENTS(WinogradWeights, const void *b; i64 b_format; T *points; T *peaks; i64 m; i64 groups;
          i64 terms; i64 columns; i64 b_group; const i64 *b_depth; const i64 *b_columns);

#define TERM_BLOCK 16
#define PANEL_BYTES (9 * TERM_BLOCK * PANEL * sizeof(T))

EXPORT(winograd, PANEL_BYTES, MAX_TERMS, MAX_MERGED, MAX_SKEW, COLUMN_BLOCK);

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

INLINE T peak_of_taps(const T *taps, i64 columns) {
    Vec peak = {0};
    UNROLL for (int k = 0; k < 9; k++) peak = at_least(peak, absolute(load(taps + k * PANEL)));
    peak = zero_unless(first_lanes(min(columns, LANES)), peak);
    REDUCE_LANES(at_least, peak);
    return peak[0];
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
        pack_stored(panel, args->b, args->b_format, group * args->b_group, steps, 9 * terms,
                    offsets, columns);
        T *points = args->points + group * side * side * plane + j * args->terms + k * PANEL;
        if (args->m == 2) transform_panel(2, points, plane, panel, terms, columns);
        else transform_panel(4, points, plane, panel, terms, columns);

        i64 vector = group * ceil_div(args->columns, LANES) + j / LANES;
        for (i64 c = 0; c < columns; c += LANES, vector++)
            for (i64 term = 0; term < terms; term++)
                args->peaks[vector * args->terms + k + term] =
                    peak_of_taps(panel + 9 * term * PANEL + c, columns - c);
    }
}

KERNEL(winograd_weights, WinogradWeights) {
    i64 items = args->groups * ceil_div(args->columns, PANEL) * ceil_div(args->terms, TERM_BLOCK);
    PARALLEL_FOR(items, 4, transform_weight_blocks, args);
}

typedef struct {
    Winograd args;
    i64 tiles, blocks, shares;
} Partition;

INLINE i64 first_pixel(const Axis *axes, Place place) {
    i64 row = (place.sample * axes[DEPTH].windows + place.slice) * axes[HEIGHT].windows + place.row;
    return row * axes[WIDTH].windows + place.column;
}

// Writes the results of a tile, from its points or else from the sums of its windows.
INLINE Vec store_tile(int m, bool are_points, const Winograd *args, const T *from, i64 plane,
                      Place place, i64 channel, i64 count) {
    const Axis *axes = (const Axis *)args->axes, down = axes[HEIGHT], across = axes[WIDTH];
    i64 channels = args->groups * args->out_channels;
    i64 start = first_pixel(axes, place) * channels + channel;
    i64 row_step = down.dilation * across.windows * channels, step = across.dilation * channels;
    i64 rows = windows_within(&down, place.row, m);
    i64 columns = windows_within(&across, place.column, m);
    const Epilogue epilogue = epilogue_at(EPILOGUE_OF(args), channel, 0);
    T *dst = args->dst;
    i64 offsets[MAX_SIDE];  // spare columns read the residual of the first
    UNROLL for (int j = 0; j < m; j++) offsets[j] = j < columns ? j * step : 0;
    Vec probe = {0};
    for (i64 c = 0; c < count; c += LANES) {
        i64 left = count - c;
        Vec sums[MAX_SIDE][MAX_SIDE];
        if (are_points)
            TRANSFORM_SQUARE(m + 2, m, load(from + (i * (m + 2) + j) * plane + c),
                             restore_windows(m, line), sums[i][j] = nan_unless_finite(line[j]));
        else
            for (int k = 0; k < m * m; k++)
                sums[k / m][k % m] = nan_unless_finite(load(from + k * plane + c));
        for (i64 i = 0; i < rows; i++) {
            i64 at = start + i * row_step + c;
            Vec pixels[MAX_SIDE], row_probe = {0};
            UNROLL for (int j = 0; j < m; j++) {
                pixels[j] = sums[i][j];
                if (j < columns) row_probe += pixels[j];
            }
            apply_in_registers(epilogue_at(epilogue, c, at), pixels, m, 1, offsets, left);
            UNROLL for (int j = 0; j < m; j++)
                if (j < columns) store_upto(dst + at + j * step, left, pixels[j]);
            probe += row_probe;
        }
    }
    return probe;
}

INLINE void store_tiles(bool are_points, const Winograd *args, const T *from, i64 plane,
                        const Place *places, i64 tiles, i64 channel, i64 count) {
    Vec probe = {0};
    for (i64 t = 0; t < tiles; t++, from += COLUMN_BLOCK)
        probe += args->m == 2
                     ? store_tile(2, are_points, args, from, plane, places[t], channel, count)
                     : store_tile(4, are_points, args, from, plane, places[t], channel, count);
    flag_nans(args->nan_flag, probe);
}

static void restore_tiles(const Winograd *args, const T *points, i64 plane, const Place *places,
                          i64 tiles, i64 channel, i64 count) {
    store_tiles(true, args, points, plane, places, tiles, channel, count);
}

static void convolve_directly(const Winograd *args, i64 group, const Place *places, i64 tiles,
                              i64 first_column, i64 last_column) {
    i64 plane = skewed(tiles * COLUMN_BLOCK);
    T *sums = declops_thread_scratch(), *patches = sums + args->m * args->m * plane;
    copy_patches(args, group, places, tiles, patches);
    for (i64 column = first_column; column < last_column; column += COLUMN_BLOCK) {
        i64 columns = min(COLUMN_BLOCK, last_column - column);
        convolve_patches(args, group, patches, tiles, column, columns, sums, plane);
        store_tiles(false, args, sums, plane, places, tiles, group * args->out_channels + column,
                    columns);
    }
}

// Row by row, since the rows of neighbouring tiles are adjacent.
static void apply_formula_to_tiles(const Winograd *args, const Place *places, i64 tiles,
                                   i64 channel, i64 count) {
    const Axis *axes = (const Axis *)args->axes, down = axes[HEIGHT], across = axes[WIDTH];
    i64 channels = args->groups * args->out_channels;
    Pending pending = {.activation = EPILOGUE_OF(args).activation};
    for (i64 i = 0; i < args->m; i++)
        for (const Place *place = places; place < places + tiles; place++) {
            if (i >= windows_within(&down, place->row, args->m)) continue;
            i64 pixel = first_pixel(axes, *place) + i * down.dilation * across.windows;
            for (i64 j = 0, end = windows_within(&across, place->column, args->m); j < end; j++)
                add_pending(&pending,
                            args->dst + (pixel + j * across.dilation) * channels + channel,
                            count);
        }
    flush_pending(&pending);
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

// Transforms the tiles that have no outlier, and moves them to the front. Gives their number.
static i64 transform_tiles(const Winograd *args, i64 group, Place *places, i64 tiles, Points inputs,
                           i64 pitch) {
    THREAD_BUFFER(T, peaks, 2 * FLOORS);
    const Axis *axes = (const Axis *)args->axes;
    i64 ins = args->in_channels, kept = 0;
    Image src = {args->src + group * ins, args->groups * ins};
    for (i64 t = 0; t < tiles; t++) {
        Place place = places[t];
        for (i64 kd = 0; kd < axes[DEPTH].taps; kd++)
            transform_source(inputs.data + kept * pitch + kd * ins, inputs.plane, peaks + kd * ins,
                             src, ins, axes, place, kd, args->m);
        if (has_outlier(args, group, place, peaks)) continue;
        places[t] = places[kept], places[kept++] = place;
    }
    return kept;
}

static void convolve_block(const Winograd *args, i64 group, i64 first_tile, i64 tiles,
                           i64 first_column, i64 last_column) {
    const Axis *axes = (const Axis *)args->axes;
    i64 ins = args->in_channels, terms = term_count(args), m = args->m;
    i64 points = (m + 2) * (m + 2), pitch = terms - ins + round_up(ins, LANES);
    Points inputs = {declops_thread_scratch(), skewed(tiles * pitch)};
    Points outputs = {inputs.data + points * inputs.plane, skewed(tiles * COLUMN_BLOCK)};

    Place places[MAX_TILES];
    i64 a_rows[MAX_TILES], c_rows[MAX_TILES], steps[DEPTH_BLOCK];
    place_tiles(axes, m, first_tile, tiles, places);
    i64 kept = transform_tiles(args, group, places, tiles, inputs, pitch);
    for (i64 t = 0; t < kept; t++) a_rows[t] = t * pitch, c_rows[t] = t * COLUMN_BLOCK;
    for (i64 k = 0; k < min(terms, DEPTH_BLOCK); k++) steps[k] = k;

    Stream streams[STREAMS] = {0};
    if (args->groups == 1 && last_column - first_column == args->out_channels) {
        i64 turns = points * tiles_in(tiles, args->out_channels);
        streams[SRC_AHEAD] = image_stream(args->src, true, axes, args->batch, ins, m,
                                          first_tile + tiles, tiles, turns);
        streams[DST_AHEAD] = image_stream(args->dst, false, axes, args->batch, args->out_channels,
                                          m, first_tile, tiles, turns);
    }
    Gathered product = {.a_rows = a_rows, .a_steps = steps, .c_rows = c_rows, .rows = kept,
                        .streams = streams, .stream_count = STREAMS};
    i64 w_plane = weights_plane(terms, args->out_channels);
    const T *weights = args->weights + group * points * w_plane;
    for (i64 column = first_column; kept && column < last_column; column += COLUMN_BLOCK) {
        i64 columns = min(COLUMN_BLOCK, last_column - column);
        i64 next = column + columns < last_column ? column + columns : first_column;
        multiply_points(product, points, inputs, outputs, weights + column * terms, w_plane, terms,
                        columns, weights + next * terms);
        restore_tiles(args, outputs.data, outputs.plane, places, kept,
                      group * args->out_channels + column, columns);
    }
    if (kept < tiles)
        convolve_directly(args, group, places + kept, tiles - kept, first_column, last_column);
    if (has_formula(EPILOGUE_OF(args)))
        apply_formula_to_tiles(args, places, tiles, group * args->out_channels + first_column,
                               last_column - first_column);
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
    *args->nan_flag = 0;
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
