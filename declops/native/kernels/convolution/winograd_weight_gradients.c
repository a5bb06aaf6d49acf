// The gradient of the weights as G'(sum over tiles of (B' src B) * (A diff_dst A'))G, with m = 4.
// Types: f32
#include "winograd.h"

// Every `chunk` tiles make a result of their own, `part_size` elements after the last: `parts` is
// [group][ic][kd][3][3][oc], and `bias_parts` is [group][oc].
ARGUMENTS(WinogradGradients, const T *src; const T *diff_dst; T *parts; T *bias_parts;
          const i64 *axes; i64 batch; i64 groups; i64 in_channels; i64 out_channels; i64 chunk;
          i64 part_size; i64 *doubt);

#define TILE_BLOCK 64
#define ROW_BLOCK 64
#define COLUMN_BLOCK 64

typedef struct {
    T sources[MAX_POINTS][TILE_BLOCK * ROW_BLOCK + LINE];       // [tile][ic]
    T grads[MAX_POINTS][TILE_BLOCK * COLUMN_BLOCK + LINE];      // [panel][tile][PANEL]
    T sums[MAX_POINTS][ROW_BLOCK * COLUMN_BLOCK + LINE];        // [ic][oc]
    T bias[COLUMN_BLOCK];
} Scratch;
_Static_assert(sizeof(Scratch) <= 2 << 20, "winograd.py asks for this much");

typedef struct {
    i64 chunk, group, kd, row, rows, column, columns;
} Block;

static void transform_vector(T *to, T *bias, const Pixels *pixels, i64 c) {
    Vec total = {0};
    TRANSFORM_SQUARE(4, 6, load(pixels->at[4 * i + j] + c), transform_windows(line),
                     (store(to, line[j]), to += TILE_BLOCK * COLUMN_BLOCK + LINE));
    if (!bias) return;
    UNROLL for (int i = 0; i < 16; i += 4)
        total += (load(pixels->at[i] + c) + load(pixels->at[i + 1] + c)) +
                 (load(pixels->at[i + 2] + c) + load(pixels->at[i + 3] + c));
    store(bias, load(bias) + total);
}

static void transform_grads(const WinogradGradients *args, const Block *block, Place place,
                            T *points, T *bias) {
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
        transform_vector(points + c / PANEL * TILE_BLOCK * PANEL + c % PANEL,
                         bias ? bias + c : NULL, &pixels, is_partial ? 0 : c);
    }
}

static void write_taps(const WinogradGradients *args, const Block *block, const Scratch *scratch) {
    i64 depth = ((const Axis *)args->axes)[DEPTH].taps, outs = args->out_channels;
    Vec probe = {0};
    for (i64 r = 0; r < block->rows; r++) {
        i64 channel = block->group * args->in_channels + block->row + r;
        T *to = args->parts + block->chunk * args->part_size +
                (channel * depth + block->kd) * 9 * outs + block->column;
        for (i64 c = 0; c < block->columns; c += LANES) {
            Vec taps[9], sum = {0};
            TRANSFORM_SQUARE(6, 3, load(scratch->sums[6 * i + j] + r * COLUMN_BLOCK + c),
                             restore_taps(line), taps[3 * i + j] = nan_unless_finite(line[j]));
            for (int k = 0; k < 9; k++) {
                store_upto(to + k * outs + c, block->columns - c, taps[k]);
                sum += taps[k];
            }
            probe += sum;
        }
    }
    raise_doubt(args->doubt, probe);
}

static void sum_block(const WinogradGradients *args, const Block *block, Scratch *scratch) {
    const Axis *axes = (const Axis *)args->axes;
    i64 first = block->chunk * args->chunk;
    i64 last = min(first + args->chunk, tile_count(axes, args->batch, 4));
    Image src = {args->src + block->group * args->in_channels + block->row,
                 args->groups * args->in_channels};
    T *bias = block->row == 0 && block->kd == 0 ? scratch->bias : NULL;
    T *bias_part = args->bias_parts + block->chunk * args->part_size +
                   block->group * args->out_channels + block->column;
    Place places[TILE_BLOCK];
    i64 a_rows[ROW_BLOCK], c_rows[ROW_BLOCK], steps[TILE_BLOCK];
    for (i64 r = 0; r < ROW_BLOCK; r++) a_rows[r] = r, c_rows[r] = r * COLUMN_BLOCK;
    for (i64 t = 0; t < TILE_BLOCK; t++) steps[t] = t * ROW_BLOCK;

    Gathered product = {.a_rows = a_rows, .a_steps = steps, .c_rows = c_rows, .rows = block->rows};
    for (i64 tile = first, most = even_block(last - first, TILE_BLOCK); tile < last; tile += most) {
        i64 tiles = product.depth = min(most, last - tile);
        product.accumulates = tile > first;
        place_tiles(axes, 4, tile, tiles, places);
        memset(scratch->bias, 0, sizeof scratch->bias);
        for (i64 t = 0; t < tiles; t++)
            transform_grads(args, block, places[t], scratch->grads[0] + t * PANEL, bias);
        for (i64 t = 0; t < tiles; t++)
            transform_source(scratch->sources[0] + t * ROW_BLOCK, TILE_BLOCK * ROW_BLOCK + LINE, src,
                             block->rows, axes, places[t], block->kd, 4);
        for (i64 j = 0; bias && j < block->columns; j++)
            bias_part[j] = bias[j] + (product.accumulates ? bias_part[j] : 0);
        for (i64 point = 0; point < MAX_POINTS; point++)
            for (i64 j = 0; j < block->columns; j += PANEL) {
                product.a = scratch->sources[point];
                product.panel = scratch->grads[point] + j * TILE_BLOCK;
                product.c = scratch->sums[point] + j;
                product.columns = round_up(min(PANEL, block->columns - j), LANES);
                product.ahead = scratch->sources[(point + 1) % MAX_POINTS] + j * TILE_BLOCK;
                product.ahead_count = TILE_BLOCK * PANEL;
                multiply_gathered(&product);
            }
    }
    write_taps(args, block, scratch);
}

static void sum_blocks(const WinogradGradients *args, i64 begin, i64 end) {
    i64 down = ceil_div(args->in_channels, ROW_BLOCK);
    i64 across = ceil_div(args->out_channels, COLUMN_BLOCK);
    i64 depth = ((const Axis *)args->axes)[DEPTH].taps;
    for (i64 item = begin; item < end; item++) {
        i64 column = item % across * COLUMN_BLOCK, row = item / across % down * ROW_BLOCK;
        i64 rest = item / across / down;
        Block block = {rest / depth / args->groups, rest / depth % args->groups, rest % depth,
                       row, min(ROW_BLOCK, args->in_channels - row),
                       column, min(COLUMN_BLOCK, args->out_channels - column)};
        sum_block(args, &block, declops_thread_scratch());
    }
}

KERNEL(winograd_weight_gradients, WinogradGradients) {
    *args->doubt = 0;
    const Axis *axes = (const Axis *)args->axes;
    i64 chunks = ceil_div(tile_count(axes, args->batch, 4), args->chunk);
    i64 blocks = ceil_div(args->in_channels, ROW_BLOCK) * ceil_div(args->out_channels, COLUMN_BLOCK);
    PARALLEL_FOR(chunks * args->groups * axes[DEPTH].taps * blocks, 1, sum_blocks, args);
}
