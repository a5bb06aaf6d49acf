// c[g, r, j] = sum(a[g, r, k] * b[g, k, j]), where each of r, k and j stands for several axes of
// any strides. With a view of an image's windows for `a`, this is each pass of a convolution.
// Types: floats
#include "gathered.h"

// Which of r, k and j is long, and runs through the images. With COLUMNS the windows are b.
enum { ROWS, TERMS, COLUMNS };

// b is read through its walks, or is what `pack_panels` made of it. Every `chunk` terms make a
// result of their own, `c_chunk` elements after the last, and so do the column sums `b_sums`.
// The bias is for each group and column, or for each row if the columns are pixels. `nan_flag` is
// set if the factor that meets the windows is not finite, and so would turn their padding into NaN.
ARGUMENTS(Contraction, const T *a; const void *b; i64 b_format; T *c; i64 groups; i64 rows;
          i64 depth; i64 columns; i64 a_group; const i64 *a_rows; const i64 *a_depth; i64 is_packed;
          i64 b_group; const i64 *b_depth; const i64 *b_columns; i64 c_group; const i64 *c_rows;
          const i64 *c_columns; i64 chunk; i64 c_chunk; T *b_sums; const T *bias;
          const T *residual; const i64 *activation; i64 pixels; i64 *nan_flag);

#define MAX_ROWS 384
#define MAX_COLUMNS 256
#define PIXEL_BLOCK 96  // of terms that each have cache lines of their own
#define STAGE_ELEMENTS (96 * MAX_COLUMNS)

typedef struct {
    T panel[DEPTH_BLOCK * PANEL];
    T stage[STAGE_ELEMENTS];  // sums for a c whose columns are apart, or else panels of a
    i64 a_rows[MAX_ROWS], c_rows[MAX_ROWS], stage_rows[MAX_ROWS];
    i64 a_steps[DEPTH_BLOCK], b_steps[DEPTH_BLOCK], b_columns[MAX_COLUMNS];
} Scratch;

#define SCRATCH_BYTES sizeof(Scratch)
EXPORT(contraction, SCRATCH_BYTES, ROWS, TERMS, COLUMNS);

// The blocks of c that threads take. No sum depends on their size.
typedef struct {
    Contraction args;
    i64 row_block, column_block, down, across;
} Partition;

typedef struct {
    i64 chunk, group, row, rows, column, columns;
} Block;

INLINE void add_rows(T *sums, const T *panel, i64 depth, i64 columns, bool accumulates) {
    for (i64 j = 0; j < columns; j += LANES) {
        Vec parts[4] = {0};
        i64 k = 0;
        for (; k + 4 <= depth; k += 4)
            UNROLL for (int i = 0; i < 4; i++) parts[i] += load(panel + (k + i) * PANEL + j);
        for (; k < depth; k++) parts[0] += load(panel + k * PANEL + j);
        Vec sum = (parts[0] + parts[1]) + (parts[2] + parts[3]);
        if (accumulates) sum += load_upto(sums + j, columns - j, 0);
        store_upto(sums + j, columns - j, sum);
    }
}

static void check_panel(i64 *nan_flag, const T *panel, i64 depth, i64 columns) {
    T sums[PANEL];
    add_rows(sums, panel, depth, round_up(columns, LANES), false);
    for (i64 j = 0; j < columns; j += LANES) flag_nans(nan_flag, 0 * load(sums + j));
}

static void check_rows(i64 *nan_flag, const Gathered *product) {
    bool is_finite = true;
    for (i64 r = 0; r < product->rows; r++)
        for (i64 k = 0; k < product->depth; k++)
            is_finite &= !!isfinite(product->a[product->a_rows[r] + product->a_steps[k]]);
    if (!is_finite) flag_nans(nan_flag, splat(NAN));
}

// Stores the staged sums of up to a vector of columns, by transposing where rows are adjacent.
static void unstage(const Gathered *end, const T *stage, i64 pitch, const i64 *offsets, i64 count) {
    const Gathered own = *end;
    Epilogue rest = own.epilogue;  // without the bias, which is added while lanes are still columns
    Vec bias = rest.bias ? load_upto(rest.bias, count, 0) : splat(0);
    rest.bias = NULL;
    for (i64 r = 0; r < own.rows;) {
        i64 start = own.c_rows[r];
        if (r + LANES <= own.rows && are_adjacent(own.c_rows + r) && !has_formula(rest)) {
            Vec square[LANES];
            UNROLL for (int i = 0; i < LANES; i++) square[i] = load(stage + (r + i) * pitch) + bias;
            transpose_square(square);
            apply_in_registers(epilogue_at(rest, 0, start), square, LANES, 1, offsets, LANES);
            UNROLL for (int j = 0; j < LANES; j++)
                if (j < count) store(own.c + start + offsets[j], square[j]);
            r += LANES;
        } else {
            scatter_sums(rest, load(stage + r++ * pitch) + bias, own.c, start, offsets, count);
        }
    }
}

// The pixels that follow the `count` at `offsets`, in `width` channels of a walk from the `first`.
// That is one run of memory for each channel, for each pixel or in all; or else it is not fetched.
static Stream stream_after(const T *array, const i64 *offsets, i64 count, const i64 *channels,
                           i64 first, i64 width, i64 turns) {
    const Walk *walk = as_walk(channels);
    i64 last = offsets[count - 1], span = last - offsets[0], length = span + span / count + 1;
    i64 pitch = walk->axis[walk->rank - 1].stride, runs = width;
    if (span <= 0) return (Stream){0};
    if (pitch > span && span < 8 * count) {
        for (i64 k = 0; k < walk->rank - 1; k++) runs = ceil_div(runs, walk->axis[k].length);
        return stream_of_runs(array, offset_of(walk, first) + last, length, runs, pitch, turns);
    }
    if (span > 2 * count * width) {
        if (!is_run(walk)) return (Stream){0};
        return stream_of_runs(array, first + last, width, count, span / (count - 1), turns);
    }
    return stream_of(array, offset_of(walk, first + width - 1) + last, length, turns);
}

// The panel of b after the one at column `j`, if it is weights that are packed just before their
// use. It is one run for each column, or else for each step along the slowest axis of the terms.
static Stream weights_after(const Contraction *args, const Block *block, const Scratch *scratch,
                            i64 k, i64 depth, i64 j) {
    const T *b = (const T *)args->b + block->group * args->b_group;
    const Walk *terms = as_walk(args->b_depth);
    j += PANEL;
    if (j >= block->columns) j = 0, k += depth;
    if (k >= args->depth) return (Stream){0};
    i64 first = offset_of(terms, k) + scratch->b_columns[j], turns = tiles_in(block->rows, PANEL);
    i64 across = as_walk(args->b_columns)->axis[0].stride;
    i64 down = terms->axis[terms->rank - 1].stride, runs = depth;
    for (i64 axis = 0; axis < terms->rank - 1; axis++)
        runs = ceil_div(runs, terms->axis[axis].length);
    if (min(across, down) <= 0) return (Stream){0};
    if (across > down) return stream_of_runs(b, first, runs * down, PANEL, across, turns);
    // Reversed taps lie up to a column before the first term.
    return stream_of_runs(b, first - across, (PANEL + 1) * across, runs, down, turns);
}

// What the next block will read and write, or the next terms if they are the pixels.
static void look_ahead(Stream next[2], const Contraction *args, const Block *block,
                       const Scratch *scratch, i64 depth, i64 turns) {
    const T *a = args->a + block->group * args->a_group;
    const T *b = (const T *)args->b + block->group * args->b_group;
    const T *c = args->c + block->group * args->c_group;
    i64 row = block->row, rows = block->rows, column = block->column, columns = block->columns;
    if (args->pixels == ROWS) {
        next[0] = stream_after(a, scratch->a_rows, rows, args->a_depth, 0, args->depth, turns);
        next[1] = stream_after(c, scratch->c_rows, rows, args->c_columns, column, columns, turns);
    } else if (args->pixels == TERMS) {
        next[0] = stream_after(a, scratch->a_steps, depth, args->a_rows, row, rows, turns);
        next[1] = stream_after(b, scratch->b_steps, depth, args->b_columns, column, columns, turns);
    } else {
        const i64 *pixels = scratch->b_columns;
        next[0] = stream_after(b, pixels, columns, args->b_depth, 0, args->depth, turns);
        next[1] = stream_after(c, pixels, columns, args->c_rows, row, rows, turns);
    }
}

// Where each term of `a` is a pixel of many channels, a tile uses a few bytes of as many cache
// lines, which may all compete for a few sets. A copy in panels is read in order.
INLINE bool packs_a(const Contraction *args) {
    const Walk *rows = as_walk(args->a_rows);
    return args->pixels == TERMS && is_run(as_walk(args->c_columns)) && args->columns >= 64 &&
           rows->axis[0].stride == 1 && rows->axis[0].length >= 32;
}

static void pack_a(Gathered *product, Scratch *scratch) {
    i64 depth = product->depth;
    for (i64 r = 0; r < product->rows; r += PANEL)
        pack_gathered(scratch->stage + r * depth, product->a, scratch->a_steps, depth,
                      scratch->a_rows + r, min(PANEL, product->rows - r));
    for (i64 r = 0; r < product->rows; r++)
        scratch->stage_rows[r] = r / PANEL * PANEL * depth + r % PANEL;
    for (i64 k = 0; k < depth; k++) scratch->a_steps[k] = k * PANEL;
    product->a = scratch->stage;
    product->a_rows = scratch->stage_rows;
}

// Adds terms from the k-th on to each panel of the block, for all of which `whole` stands.
static void add_terms(const Contraction *args, const Block *block, const Gathered *whole, i64 k,
                      Scratch *scratch) {
    Gathered product = *whole;
    if (packs_a(args)) pack_a(&product, scratch);
    i64 first_panel = block->group * round_up(args->columns, PANEL) + block->column;
    i64 first_sum = block->chunk * args->c_chunk + block->group * args->columns + block->column;
    bool is_first_block = block->column == 0 && (block->group == 0 || args->a_group);
    if (args->nan_flag && args->pixels == COLUMNS && is_first_block)
        check_rows(args->nan_flag, whole);
    product.panel = scratch->panel;
    product.ahead_count = product.depth * PANEL;
    for (i64 j = 0; j < whole->columns; j += PANEL) {
        i64 columns = min(PANEL, block->columns - j);
        if (args->is_packed) {
            const T *packed = (const T *)args->b + first_panel * args->depth + k * PANEL;
            product.panel = packed + j * args->depth;
            product.ahead = j + PANEL < block->columns ? product.panel + PANEL * args->depth
                                                       : packed + product.ahead_count;
        } else {
            pack_stored(scratch->panel, args->b, args->b_format, block->group * args->b_group,
                        scratch->b_steps, product.depth, scratch->b_columns + j, columns);
            if (args->pixels == ROWS && args->b_format == PLAIN)
                product.streams[0] = weights_after(args, block, scratch, k, product.depth, j);
        }
        if (args->nan_flag && args->pixels != COLUMNS && block->row == 0)
            check_panel(args->nan_flag, product.panel, product.depth, columns);
        if (args->b_sums && block->row == 0)
            add_rows(args->b_sums + first_sum + j, product.panel, product.depth, columns,
                     product.accumulates);
        product.columns = min(PANEL, whole->columns - j);
        product.c = whole->c + j;
        product.epilogue = epilogue_at(whole->epilogue, j, j);
        multiply_gathered(&product);
    }
}

static void contract_block(const Contraction *args, const Block *block, Scratch *scratch) {
    i64 first = block->chunk * args->chunk, last = min(first + args->chunk, args->depth);
    i64 c_start = block->chunk * args->c_chunk + block->group * args->c_group;
    i64 rows = block->rows, pitch = round_up(block->columns, LANES);
    bool staged = !is_run(as_walk(args->c_columns));
    list_offsets(as_walk(args->a_rows), block->row, rows, scratch->a_rows);
    list_offsets(as_walk(args->c_rows), block->row, rows, scratch->c_rows);
    if (!args->is_packed)
        list_offsets(as_walk(args->b_columns), block->column, block->columns, scratch->b_columns);
    for (i64 r = 0; staged && r < rows; r++) scratch->stage_rows[r] = r * pitch;

    if (!staged) c_start += block->column;
    Gathered end = {
        .c = args->c + c_start,
        .c_rows = scratch->c_rows,
        .rows = rows,
        .epilogue = EPILOGUE_OF(args),
    };
    if (args->pixels != ROWS) end.epilogue.bias = NULL;  // it is the `row_bias`
    end.epilogue = epilogue_at(end.epilogue, block->group * args->columns + block->column, c_start);
    Stream streams[2];
    Gathered product = {
        .a = args->a + block->group * args->a_group,
        .a_rows = scratch->a_rows,
        .a_steps = scratch->a_steps,
        .c = staged ? scratch->stage : end.c,
        .c_rows = staged ? scratch->stage_rows : end.c_rows,
        .rows = rows,
        .columns = staged ? pitch : block->columns,
        .streams = streams,
        .stream_count = 2,
    };
    bool has_long_pixels = is_run(as_walk(args->b_columns)) && args->columns > PER_LINE;
    bool by_pixel = args->pixels == TERMS && (packs_a(args) || has_long_pixels);
    i64 most = even_block(last - first, by_pixel ? PIXEL_BLOCK : DEPTH_BLOCK);
    i64 turns = tiles_in(rows, block->columns);
    if (args->pixels != TERMS) turns *= ceil_div(last - first, most);
    for (i64 k = first; k < last; k += most) {
        i64 depth = product.depth = min(most, last - k);
        product.accumulates = k > first;
        list_offsets(as_walk(args->a_depth), k, depth, scratch->a_steps);
        if (!args->is_packed) list_offsets(as_walk(args->b_depth), k, depth, scratch->b_steps);
        if (k == first || args->pixels == TERMS)
            look_ahead(streams, args, block, scratch, depth, turns);
        product.row_bias =
            args->bias && args->pixels == COLUMNS && k == first ? args->bias + block->row : NULL;
        if (!staged && k + depth == last) product.epilogue = end.epilogue;
        add_terms(args, block, &product, k, scratch);
    }
    if (!staged && has_formula(end.epilogue)) {
        Pending pending = {.activation = end.epilogue.activation};
        for (i64 r = 0; r < rows; r++) add_pending(&pending, end.c + end.c_rows[r], block->columns);
        flush_pending(&pending);
    }
    for (i64 j = 0; staged && j < block->columns; j += LANES) {
        i64 offsets[LANES] = {0}, count = min(LANES, block->columns - j);
        list_offsets(as_walk(args->c_columns), block->column + j, count, offsets);
        unstage(&end, scratch->stage + j, pitch, offsets, count);
        end.epilogue = epilogue_at(end.epilogue, LANES, 0);
    }
}

// Neighbouring items share cache lines of a if they differ in the group, and all of it if they
// differ in the columns.
static void contract_blocks(const Partition *partition, i64 begin, i64 end) {
    const Contraction *args = &partition->args;
    for (i64 item = begin; item < end; item++) {
        i64 column = item % partition->across * partition->column_block;
        i64 group = item / partition->across % args->groups;
        i64 rest = item / partition->across / args->groups;
        i64 row = rest % partition->down * partition->row_block;
        Block block = {rest / partition->down, group,
                       row, min(partition->row_block, args->rows - row),
                       column, min(partition->column_block, args->columns - column)};
        contract_block(args, &block, declops_thread_scratch());
    }
}

KERNEL(contract, Contraction) {
    if (args->nan_flag) *args->nan_flag = 0;
    i64 layers = args->groups * ceil_div(args->depth, args->chunk), team = declops_team_size();
    i64 across = ceil_div(args->columns, MAX_COLUMNS), panels = ceil_div(args->columns, PANEL);
    // The height of c, and the width and the height of a block, are counted in tiles.
    i64 down = ceil_div(args->rows, TILE_ROWS);
    i64 width = ceil_div(panels, across), height = STAGE_ELEMENTS / (width * PANEL) / TILE_ROWS;
    if (args->is_packed && args->depth >= 128) height = 16;  // a stays in the second cache
    if (!args->is_packed && is_run(as_walk(args->c_columns))) height = MAX_ROWS / TILE_ROWS;
    if (packs_a(args)) height = STAGE_ELEMENTS / PIXEL_BLOCK / TILE_ROWS;
    height = even_block(down, min(height, MAX_ROWS / TILE_ROWS));

    // Halve the blocks until they can be shared out evenly, keeping them about square.
    for (i64 count; team > 1 && (width > 1 || height > 2);) {
        count = layers * ceil_div(down, height) * ceil_div(panels, width);
        if (count >= 8 * team || (count % team == 0 && count >= 2 * team)) break;
        if (width > 1 && 2 * width * PANEL >= height * TILE_ROWS) width = ceil_div(width, 2);
        else height = ceil_div(height, 2);
    }
    Partition partition = {*args, height * TILE_ROWS, width * PANEL, ceil_div(down, height),
                           ceil_div(panels, width)};
    i64 cost = min(partition.row_block, args->rows) * width * (min(args->chunk, args->depth) + 8);
    PARALLEL_FOR(layers * partition.down * partition.across, grain_for(2 * cost), contract_blocks,
                 &partition);
}
