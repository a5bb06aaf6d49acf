// What all poolings share: visiting the rows of windows, and the taps of each window.
//
// Images are [planes, A, B, W, channels], where B has length 1 unless they are volumes. With
// channels last, the lanes of a vector are channels of one window. Planar data has two ways:
// - A few planes at a time are transposed into scratch memory, and pooled there as channels.
// - Where rows are long or planes are few, the lanes are columns. The input rows under a row of
//   windows are combined into a padded line, along which the windows slide with no edges to mind.
#ifndef DECLOPS_POOLING_ENGINE_H
#define DECLOPS_POOLING_ENGINE_H

#include "../windows.h"

// `operand` is the gradient, or the weights of a dilation. Planar data has either `staged`, the
// number of planes to transpose at a time, or `line`, the length of the padded line. With `margins`
// sums are means, of the taps that lie no further than that outside each axis. `power` is that of
// a norm. `tiled` promises that every input position is a tap of exactly one window.
ARGUMENTS(Pooling, const T *x; const T *operand; T *y; void *winners; const i64 *axes; i64 planes;
          i64 channels; i64 staged; i64 line; const i64 *margins; i64 power; i64 tiled;
          f64 unit);

INLINE const Axis *axis_of(const Pooling *args, int k) { return (const Axis *)args->axes + k; }
INLINE T *scratch_line(const Pooling *args, int k) {
    return (T *)declops_thread_scratch() + k * args->line;
}

// A box of taps, as pixel numbers within a plane.
typedef struct {
    i64 start, count[3], step[3];
} Taps;

#define FOR_EACH_TAP(at, taps)                                                                   \
    for (i64 a_ = (taps).count[0], slab_ = (taps).start; a_--; slab_ += (taps).step[0])          \
        for (i64 b_ = (taps).count[1], row_ = slab_; b_--; row_ += (taps).step[1])               \
            for (i64 w_ = (taps).count[2], at = row_; w_--; at += (taps).step[2])

INLINE bool is_empty(Taps taps) { return !(taps.count[0] && taps.count[1] && taps.count[2]); }

// The same rows, at other columns.
INLINE Taps at_columns(Taps rows, Span columns, i64 step) {
    rows.start += columns.position, rows.count[2] = columns.count, rows.step[2] = step;
    return rows;
}
INLINE Taps taps_of(Taps rows, const Axis *across, i64 window) {
    return at_columns(rows, real_taps(across, window), across->dilation);
}
INLINE Taps at_one_column(Taps rows, i64 column) {
    return at_columns(rows, (Span){0, column, 1}, 0);
}
INLINE Taps along_line(const Axis *across) {
    return (Taps){0, {1, 1, across->taps}, {0, 0, across->dilation}};
}

// The part of the padded line that is input: `count` columns from `position`, at line[first].
INLINE Span real_columns(const Axis *across) {
    i64 length = (across->windows - 1) * across->stride + extent_of(across);
    Span columns = clip(-across->before, 1, length, 0, across->length);
    return columns.count ? columns : (Span){0};
}

// Vectors that share the cost of the loops over taps. The k-th starts at `lane + k * gap`, with one
// gap for the input and one for the windows' results, and has `left` lanes or more.
#define BLOCK 4
typedef struct {
    int vectors;
    i64 lane, left, input_gap, output_gap;
} Vectors;

#define FOR_EACH_VECTOR(k) UNROLL for (int k = 0; k < block.vectors; k++)
INLINE i64 input_lane(Vectors block, int k) { return block.lane + k * block.input_gap; }
INLINE i64 output_lane(Vectors block, int k) { return block.lane + k * block.output_gap; }
INLINE Vectors adjacent(int vectors, i64 lane, i64 left) {
    return (Vectors){vectors, lane, left, LANES, LANES};
}

// Calls step(..., block) so as to cover `count` lanes.
#define IN_BLOCKS(count, step, ...)                                                              \
    do {                                                                                         \
        i64 i_ = 0;                                                                              \
        for (; i_ + BLOCK * LANES <= (count); i_ += BLOCK * LANES)                               \
            step(__VA_ARGS__, adjacent(BLOCK, i_, LANES));                                       \
        if (i_ + 2 * LANES <= (count)) {                                                         \
            step(__VA_ARGS__, adjacent(2, i_, LANES));                                           \
            i_ += 2 * LANES;                                                                     \
        }                                                                                        \
        for (; i_ < (count); i_ += LANES) step(__VA_ARGS__, adjacent(1, i_, (count) - i_));      \
    } while (0)

// How many windows from `window` on go together. Few channels do not fill a block, so away from
// the edges it is made of neighbouring windows.
INLINE i64 run_at(const Axis *across, i64 window, i64 channels) {
    if (channels >= BLOCK * LANES || window + BLOCK > across->windows) return 1;
    i64 end = origin_of(across, window + BLOCK - 1) + extent_of(across);
    return origin_of(across, window) >= 0 && end <= across->length ? BLOCK : 1;
}

// Calls step(..., block) so as to cover the channels of such a run.
#define IN_RUN(run, across, channels, step, ...)                                                 \
    do {                                                                                         \
        const i64 gap_ = (across).stride * (channels);                                           \
        if ((run) == 1) IN_BLOCKS(channels, step, __VA_ARGS__);                                  \
        else for (i64 i_ = 0; i_ < (channels); i_ += LANES) {                                    \
            if ((channels) - i_ >= LANES)                                                        \
                step(__VA_ARGS__, (Vectors){BLOCK, i_, LANES, gap_, channels});                  \
            else step(__VA_ARGS__, (Vectors){BLOCK, i_, (channels) - i_, gap_, channels});       \
        }                                                                                        \
    } while (0)

// Lane i of the tap at pixel p is from[p * pitch + i * stride]. Only lines have a stride above 1.
typedef struct {
    const T *from;
    i64 pitch, stride;
} Reader;

INLINE Vec load_tap(Reader source, i64 pixel, Vectors block, int k) {
    const T *from = source.from + pixel * source.pitch + input_lane(block, k) * source.stride;
    return source.stride == 1 ? load_upto(from, block.left, 0) : load_strided(from, source.stride);
}

// One row of windows. `input` and `output` are the offsets of its plane and of its first window.
// In a gradient, this task writes only the `owned` taps, whose pixels lie in [low, high).
typedef struct {
    i64 input, output, a, b, low, high;
    Taps taps, owned;
} Row;

typedef void (*Visit)(const Pooling *args, const Row *row);

INLINE Taps rows_of(const Pooling *args, Span a, Span b) {
    i64 width = axis_of(args, 2)->length, slab = axis_of(args, 1)->length * width;
    i64 start = a.position * slab + b.position * width;
    i64 step_a = axis_of(args, 0)->dilation * slab, step_b = axis_of(args, 1)->dilation * width;
    // A loop of one turn costs least outermost.
    if (b.count == 1) return (Taps){start, {1, a.count, 1}, {0, step_a, 0}};
    return (Taps){start, {a.count, b.count, 1}, {step_a, step_b, 0}};
}

INLINE Row row_at(const Pooling *args, i64 plane, i64 a, i64 b) {
    const Axis *axes = axis_of(args, 0);
    i64 number = (plane * axes[0].windows + a) * axes[1].windows + b;
    return (Row){.input = plane * position_count(axes) * args->channels,
                 .output = number * axes[2].windows * args->channels,
                 .a = a,
                 .b = b,
                 .taps = rows_of(args, real_taps(axes, a), real_taps(axes + 1, b))};
}

// Forward, the items of the parallel loop are the rows of windows.
INLINE void visit_rows(const Pooling *args, i64 begin, i64 end, Visit visit) {
    i64 along_a = axis_of(args, 0)->windows, along_b = axis_of(args, 1)->windows;
    i64 b = begin % along_b, a = begin / along_b % along_a, plane = begin / along_b / along_a;
    for (; begin < end; begin++) {
        Row row = row_at(args, plane, a, b);
        visit(args, &row);
        if (++b == along_b) b = 0, a++;
        if (a == along_a) a = 0, plane++;
    }
}

// Backward, they are the input's slabs along A. A task clears its own just before they are needed
// and visits, in order, every window that reaches them. So no two threads add to one element, and
// the order of the additions does not depend on where the slabs were cut.
INLINE void visit_slabs(const Pooling *args, i64 begin, i64 end, Visit visit) {
    const Axis *lead = axis_of(args, 0), *middle = axis_of(args, 1);
    i64 pixels = middle->length * axis_of(args, 2)->length, slab = pixels * args->channels;
    for (i64 plane = begin / lead->length; plane * lead->length < end; plane++) {
        i64 low = max(begin - plane * lead->length, 0);
        i64 high = min(end - plane * lead->length, lead->length);
        i64 cleared = args->tiled ? high : low;
        T *slabs = args->y + plane * lead->length * slab;
        Span windows = clip(-lead->before, lead->stride, lead->windows, low - extent_of(lead) + 1,
                            high);
        for (i64 a = windows.first; a < windows.first + windows.count; a++) {
            i64 reach = min(origin_of(lead, a) + extent_of(lead), high);
            if (reach > cleared) {
                memset(slabs + cleared * slab, 0, (reach - cleared) * slab * sizeof(T));
                cleared = reach;
            }
            for (i64 b = 0; b < middle->windows; b++) {
                Row row = row_at(args, plane, a, b);
                row.owned = rows_of(args, taps_within(lead, a, low, high), real_taps(middle, b));
                row.low = low * pixels, row.high = high * pixels;
                if (!is_empty(row.owned)) visit(args, &row);
            }
        }
        memset(slabs + cleared * slab, 0, (high - cleared) * slab * sizeof(T));
    }
}

// Share out a task that calls visit_rows, or visit_slabs, among the threads.
typedef void (*PoolingTask)(const Pooling *args, i64 begin, i64 end);
void TYPED(pool_forward)(PoolingTask task, const Pooling *args);
void TYPED(pool_backward)(PoolingTask task, const Pooling *args);

// Adds a share of the gradient at `to`; or puts it there, if nothing else will come.
INLINE void deposit(T *to, i64 left, Vec share, bool tiled) {
    store_upto(to, left, tiled ? share : load_upto(to, left, 0) + share);
}

INLINE void fill(T *to, i64 count, T value) {
    for (i64 i = 0; i < count; i++) to[i] = value;
}

#endif
