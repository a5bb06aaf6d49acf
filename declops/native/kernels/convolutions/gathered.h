// Matrix products whose rows and terms are found through tables of offsets. A table can list the
// taps of a window as well as the pixels of an image, so there is no im2col.
#ifndef DECLOPS_CONVOLUTION_GATHERED_H
#define DECLOPS_CONVOLUTION_GATHERED_H

#include "../common/stored.h"
#include "../matrices/gemm/tile.h"
#include "streams.h"

// The terms that are summed in one go, few enough for a panel of B to stay in the first cache.
#define DEPTH_BLOCK (PANEL * ELEMENT_BYTES > 128 ? 160 : 288)

// Several axes of an array that count as one, the fastest first. There is at least one.
typedef struct {
    i64 rank;
    struct {
        i64 length, stride;
    } axis[];
} Walk;

INLINE const Walk *as_walk(const i64 *numbers) { return (const Walk *)numbers; }
INLINE bool is_run(const Walk *walk) { return walk->rank == 1 && walk->axis[0].stride == 1; }

// The offsets of `count` elements of a walk, from the one numbered `first`.
#define list_offsets TYPED(list_offsets)
void list_offsets(const Walk *walk, i64 first, i64 count, i64 *offsets);

INLINE i64 offset_of(const Walk *walk, i64 index) {
    i64 offset;
    list_offsets(walk, index, 1, &offset);
    return offset;
}

// Whether a vector's worth of offsets follow each other.
INLINE bool are_adjacent(const i64 *offsets) {
    i64 gaps = 0;
    UNROLL for (int k = 1; k < LANES; k++) gaps |= offsets[k] - offsets[0] - k;
    return !gaps;
}

// The size of the blocks when `count` is cut evenly into as few as have at most `limit`.
INLINE i64 even_block(i64 count, i64 limit) { return ceil_div(count, ceil_div(count, limit)); }

// Whether this many equal tasks keep the threads busy nearly all the time.
INLINE bool shares_evenly(i64 tasks) {
    return 8 * tasks >= 7 * round_up(tasks, declops_team_size());
}

// panel[k][j] = b[steps[k] + offsets[j]]. The spare lanes of the last vector get harmless values.
#define pack_gathered TYPED(pack_gathered)
void pack_gathered(T *panel, const T *b, const i64 *steps, i64 depth, const i64 *offsets,
                   i64 columns);

// The same for weights in any format of floats, from the element `first` on.
#define pack_stored TYPED(pack_stored)
void pack_stored(T *panel, const void *b, i64 format, i64 first, const i64 *steps, i64 depth,
                 const i64 *offsets, i64 columns);

INLINE i64 tiles_in(i64 rows, i64 columns) {
    return ceil_div(rows, TILE_ROWS) * ceil_div(columns, PANEL);
}

// c[c_rows[r] + j] = sum(a[a_rows[r] + a_steps[k]] * panel[k][j]), for at most PANEL columns.
// With `c_vectors` there is no epilogue, and the whole vectors of a row are instead added at these
// offsets from it, one after another, so that they may overlap.
typedef struct {
    const T *a, *panel;
    T *c;
    const i64 *a_rows, *a_steps, *c_rows, *c_vectors;
    i64 rows, depth, columns;
    bool accumulates;
    const T *row_bias;
    Epilogue epilogue;
    const T *ahead;  // the next panel, which is fetched along with the terms
    i64 ahead_count;
    Stream *streams;  // which take a turn with each tile
    i64 stream_count;
} Gathered;

#define multiply_gathered TYPED(multiply_gathered)
void multiply_gathered(const Gathered *product);

INLINE void flag_nans(i64 *nan_flag, Vec probe) {
    if (any_lane(is_nan(probe))) __atomic_store_n(nan_flag, 1, __ATOMIC_RELAXED);
}

#endif
