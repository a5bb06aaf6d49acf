// Copying the right factor of a gathered product into panels, from any layout.
// Types: floats
#include "gathered.h"

// One vector of columns that do not follow each other, by transposing where the terms do.
static void pack_across(T *panel, const T *b, const i64 *steps, i64 depth, const i64 *offsets,
                        i64 columns) {
    const T *column[LANES];
    for (int j = 0; j < LANES; j++) column[j] = b + offsets[min(j, columns - 1)];
    for (i64 k = 0; k < depth;) {
        if (k + LANES <= depth && steps[k + LANES - 1] == steps[k] + LANES - 1 &&
            are_adjacent(steps + k)) {
            Vec square[LANES];
            UNROLL for (int j = 0; j < LANES; j++) square[j] = load(column[j] + steps[k]);
            transpose_square(square);
            UNROLL for (int j = 0; j < LANES; j++) store(panel + (k + j) * PANEL, square[j]);
            k += LANES;
        } else {
#define LANE_OF_COLUMN(j, step) column[j][step]
            store(panel + k * PANEL, (Vec){EACH_LANE(LANE_OF_COLUMN, steps[k])});
            k++;
        }
    }
}

// How many of the offsets follow the first one.
INLINE i64 run_length(const i64 *offsets, i64 count) {
    i64 length = 1;
    while (length < count && offsets[length] == offsets[0] + length) length++;
    return length;
}

static void pack_vector(T *panel, const T *b, const i64 *steps, i64 depth, const i64 *offsets,
                        i64 columns) {
    i64 first = run_length(offsets, columns), rest = LANES - first;
    if (first == columns) {
        for (i64 k = 0; k < depth; k++)
            store(panel + k * PANEL, load_upto(b + steps[k] + offsets[0], columns, 0));
    } else if (columns == LANES && offsets[first] > offsets[first - 1] &&
               run_length(offsets + first, rest) == rest) {
        // The end of one row of windows and the start of the next. Both loads stay between the two.
        const T *left = b + offsets[0], *right = b + offsets[first] - first;
        Mask is_left = first_lanes(first);
        for (i64 k = 0; k < depth; k++, panel += PANEL)
            store(panel, choose(is_left, load(left + steps[k]), load(right + steps[k])));
    } else {
        pack_across(panel, b, steps, depth, offsets, columns);
    }
}

void pack_gathered(T *panel, const T *b, const i64 *steps, i64 depth, const i64 *offsets,
                   i64 columns) {
    bool is_one_run = columns == PANEL;
    for (i64 j = 0; is_one_run && j < PANEL; j += LANES)
        is_one_run = offsets[j] == offsets[0] + j && are_adjacent(offsets + j);
    if (!is_one_run) {
        for (i64 j = 0; j < columns; j += LANES)
            pack_vector(panel + j, b, steps, depth, offsets + j, min(columns - j, LANES));
        return;
    }
    b += offsets[0];
    for (i64 k = 0; k < depth; k++)
        UNROLL for (int j = 0; j < PANEL; j += LANES)
            store(panel + k * PANEL + j, load(b + steps[k] + j));
}

// packed[g, panel, k, j] = b[g, k, panel * PANEL + j]
ARGUMENTS(Packing, const T *b; T *packed; i64 groups; i64 depth; i64 columns; i64 b_group;
          const i64 *b_depth; const i64 *b_columns);

#define PACKED_TERMS 576

static void pack_blocks(const Packing *args, i64 begin, i64 end) {
    i64 panels = ceil_div(args->columns, PANEL), blocks = ceil_div(args->depth, PACKED_TERMS);
    i64 steps[PACKED_TERMS], offsets[PANEL];
    for (i64 item = begin; item < end; item++) {
        i64 k = item % blocks * PACKED_TERMS, depth = min(PACKED_TERMS, args->depth - k);
        i64 panel = item / blocks, j = panel % panels * PANEL;
        i64 columns = min(PANEL, args->columns - j);
        list_offsets(as_walk(args->b_depth), k, depth, steps);
        list_offsets(as_walk(args->b_columns), j, columns, offsets);
        pack_gathered(args->packed + (panel * args->depth + k) * PANEL,
                      args->b + panel / panels * args->b_group, steps, depth, offsets, columns);
    }
}

KERNEL(pack_panels, Packing) {
    i64 items = args->groups * ceil_div(args->columns, PANEL) * ceil_div(args->depth, PACKED_TERMS);
    PARALLEL_FOR(items, grain_for(PANEL * min(args->depth, PACKED_TERMS)), pack_blocks, args);
}
