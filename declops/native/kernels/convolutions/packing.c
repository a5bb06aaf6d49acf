// Copying the right factor of a gathered product into panels, from any layout.
// Types: floats
#include "gathered.h"

// How many of the offsets, the first included, go on in steps of `step`.
INLINE i64 run_length(const i64 *offsets, i64 count, i64 step) {
    i64 length = 1;
    for (i64 next = offsets[0] + step; length < count && offsets[length] == next; next += step)
        length++;
    return length;
}

// to[k * pitch + j] = column[j][first + k], for `count` values of k.
INLINE void pack_square(T *to, i64 pitch, const T *const column[LANES], i64 first, i64 count) {
    Vec square[LANES];
    UNROLL for (int j = 0; j < LANES; j++) square[j] = load_upto(column[j] + first, count, 0);
    transpose_square(square);
    UNROLL for (int k = 0; k < LANES; k++)
        if (k < count) store(to + k * pitch, square[k]);
}

// The nine reversed taps of a small kernel are worth transposing, though a vector may hold more.
#define SHORTEST_RUN (LANES < 8 ? LANES : 8)

// One vector of columns that do not follow each other, by transposing where the terms do, either
// forwards or backwards.
static void pack_across(T *panel, const T *b, const i64 *steps, i64 depth, const i64 *offsets,
                        i64 columns) {
    const T *column[LANES];
    for (int j = 0; j < LANES; j++) column[j] = b + offsets[min(j, columns - 1)];
    // Scattered terms take so many instructions that their cache misses would come one at a time.
    if (steps[depth - 1] != steps[0] + depth - 1)
        for (i64 k = 0; k < depth; k++) __builtin_prefetch(column[k % LANES] + steps[k]);
    for (i64 k = 0, run; k < depth; k += run) {
        if (k + LANES <= depth && steps[k + LANES - 1] == steps[k] + LANES - 1 &&
            are_adjacent(steps + k)) {
            pack_square(panel + k * PANEL, PANEL, column, steps[k], run = LANES);
        } else if ((run = run_length(steps + k, min(depth - k, LANES), -1)) >= SHORTEST_RUN) {
            pack_square(panel + (k + run - 1) * PANEL, -PANEL, column, steps[k + run - 1], run);
        } else {
#define LANE_OF_COLUMN(j, step) column[j][step]
            store(panel + k * PANEL, (Vec){EACH_LANE(LANE_OF_COLUMN, steps[k])});
            run = 1;
        }
    }
}

static void pack_vector(T *panel, const T *b, const i64 *steps, i64 depth, const i64 *offsets,
                        i64 columns) {
    i64 first = run_length(offsets, columns, 1), rest = LANES - first;
    if (first == LANES) {
        b += offsets[0];
        for (i64 k = 0; k < depth; k++) store(panel + k * PANEL, load(b + steps[k]));
    } else if (first == columns) {
        for (i64 k = 0; k < depth; k++)
            store(panel + k * PANEL, load_first(b + steps[k] + offsets[0], columns, 0));
    } else if (columns == LANES && offsets[first] > offsets[first - 1] &&
               run_length(offsets + first, rest, 1) == rest) {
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
    bool are_runs = columns == PANEL;
    for (i64 j = 0; are_runs && j < PANEL; j += LANES) are_runs = are_adjacent(offsets + j);
    if (!are_runs) {
        for (i64 j = 0; j < columns; j += LANES)
            pack_vector(panel + j, b, steps, depth, offsets + j, min(columns - j, LANES));
        return;
    }
    const T *runs[TILE_VECTORS];
    UNROLL for (int v = 0; v < TILE_VECTORS; v++) runs[v] = b + offsets[v * LANES];
    for (i64 k = 0; k < depth; k++, panel += PANEL) {
        i64 step = steps[k];
        UNROLL for (int v = 0; v < TILE_VECTORS; v++)
            store(panel + v * LANES, load(runs[v] + step));
    }
}

// One vector of columns. Where its terms follow each other, as in the usual layout of weights,
// they are widened a square at a time.
INLINE void pack_narrow(const int format, T *panel, const u16 *b, const i64 *steps, i64 depth,
                        const i64 *offsets, i64 columns) {
    const u16 *column[LANES];
    for (int j = 0; j < LANES; j++) column[j] = b + offsets[min(j, columns - 1)];
    bool is_across = columns == LANES && are_adjacent(offsets);
    for (i64 k = 0; k < depth; k++) {
        if (!is_across && k + LANES <= depth && are_adjacent(steps + k)) {
            Vec square[LANES];
            UNROLL for (int j = 0; j < LANES; j++)
                square[j] = load_stored(format, column[j], steps[k]);
            transpose_square(square);
            UNROLL for (int j = 0; j < LANES; j++) store(panel + (k + j) * PANEL, square[j]);
            k += LANES - 1;
            continue;
        }
        u16 gathered[LANES];
        for (int j = 0; !is_across && j < LANES; j++) gathered[j] = column[j][steps[k]];
        const u16 *from = is_across ? column[0] + steps[k] : gathered;
        store(panel + k * PANEL, load_stored(format, from, 0));
    }
}

void pack_stored(T *panel, const void *b, i64 format, i64 first, const i64 *steps, i64 depth,
                 const i64 *offsets, i64 columns) {
    if (!HAS_NARROW_FLOATS || format == PLAIN) {
        pack_gathered(panel, (const T *)b + first, steps, depth, offsets, columns);
        return;
    }
    for (i64 j = 0; j < columns; j += LANES)
        pack_narrow(format == FLOAT16 ? FLOAT16 : BFLOAT16, panel + j, (const u16 *)b + first,
                    steps, depth, offsets + j, min(columns - j, LANES));
}

// packed[g, panel, k, j] = b[g, k, panel * PANEL + j]
ARGUMENTS(Packing, const void *b; i64 b_format; T *packed; i64 groups; i64 depth; i64 columns;
          i64 b_group; const i64 *b_depth; const i64 *b_columns);

#define PACKED_TERMS 576

// If b is row-major, only a few are taken together, so that the next panels go on along them.
INLINE i64 terms_at_once(const Packing *args) {
    return is_run(as_walk(args->b_columns)) ? 16 : PACKED_TERMS;
}

static void pack_blocks(const Packing *args, i64 begin, i64 end) {
    i64 panels = ceil_div(args->columns, PANEL), most = terms_at_once(args);
    i64 blocks = ceil_div(args->depth, most), steps[PACKED_TERMS], offsets[PANEL];
    for (i64 item = begin; item < end; item++) {
        i64 j = item % panels * PANEL, columns = min(PANEL, args->columns - j);
        i64 k = item / panels % blocks * most, depth = min(most, args->depth - k);
        i64 group = item / panels / blocks;
        list_offsets(as_walk(args->b_depth), k, depth, steps);
        list_offsets(as_walk(args->b_columns), j, columns, offsets);
        pack_stored(args->packed + (group * panels * PANEL + j) * args->depth + k * PANEL, args->b,
                    args->b_format, group * args->b_group, steps, depth, offsets, columns);
    }
}

KERNEL(pack_panels, Packing) {
    i64 most = terms_at_once(args);
    i64 items = args->groups * ceil_div(args->columns, PANEL) * ceil_div(args->depth, most);
    PARALLEL_FOR(items, grain_for(PANEL * min(args->depth, most)), pack_blocks, args);
}
