// Sums and means of windows, and their gradients.
// Types: floats
#include "engine.h"

INLINE f64 counted_taps(const Pooling *args, int along, i64 window) {
    if (!args->margins) return 1;
    const Axis *axis = axis_of(args, along);
    i64 margin = args->margins[along];
    return (f64)taps_within(axis, window, -margin, axis->length + margin).count;
}

// The divisor of a window is the product of these two.
INLINE T row_divisor(const Pooling *args, const Row *row) {
    return (T)(counted_taps(args, 0, row->a) * counted_taps(args, 1, row->b));
}
INLINE T column_divisor(const Pooling *args, i64 window) {
    return (T)counted_taps(args, 2, window);
}

// Lane i is divided by `common` times each[i], if there is an `each`. The terms of a sum are first
// multiplied by `unit`, a power of two that keeps the sum in range wherever the mean is.
typedef struct {
    bool divides;
    T common;
    const T *each;
    T unit;
} Divisor;

INLINE Vec divide(Vec x, Divisor by, i64 lane) {
    return !by.divides ? x : x / (by.each ? by.common * load(by.each + lane) : splat(by.common));
}

INLINE void sum_block(T *to, Reader source, Taps taps, Divisor by, Vectors block) {
    Vec total[BLOCK];
    FOR_EACH_VECTOR(k) total[k] = splat(0);
    FOR_EACH_TAP(at, taps) FOR_EACH_VECTOR(k)
        total[k] = mul_add(load_tap(source, at, block, k), splat(by.unit), total[k]);
    FOR_EACH_VECTOR(k) {
        i64 lane = output_lane(block, k);
        store_upto(to + lane, block.left, divide(total[k], by, lane));
    }
}

static void sums_by_channels(const Pooling *args, const Row *row) {
    const Axis across = *axis_of(args, 2);
    const Taps rows = row->taps;
    const i64 channels = args->channels;
    const Reader x = {args->x + row->input, channels, 1};
    const T unit = args->unit, divisor = unit * row_divisor(args, row);
    T *y = args->y + row->output;
    for (i64 j = 0, run; j < across.windows; j += run, y += run * channels) {
        Taps taps = taps_of(rows, &across, j);
        Divisor by = {true, divisor * column_divisor(args, j), NULL, unit};
        run = run_at(&across, j, channels);
        IN_RUN(run, across, channels, sum_block, y, x, taps, by);
    }
}

static void sums_by_columns(const Pooling *args, const Row *row) {
    const Axis across = *axis_of(args, 2);
    const Span columns = real_columns(&across);
    const Taps rows = at_one_column(row->taps, columns.position), taps = along_line(&across);
    const Reader x = {args->x + row->input, 1, 1};
    const Divisor by = {true, args->unit * row_divisor(args, row), scratch_line(args, 1), 1};
    const Divisor scaled = {.unit = args->unit};
    T *line = scratch_line(args, 0), *y = args->y + row->output;
    IN_BLOCKS(columns.count, sum_block, line + columns.first, x, rows, scaled);
    if (across.stride == 1)
        IN_BLOCKS(across.windows, sum_block, y, (Reader){line, 1, 1}, taps, by);
    else if (across.stride == 2)
        IN_BLOCKS(across.windows, sum_block, y, (Reader){line, 1, 2}, taps, by);
    else
        for (i64 j = 0; j < across.windows; j += LANES)
            sum_block(y, (Reader){line, 1, across.stride}, taps, by,
                      adjacent(1, j, across.windows - j));
}

// A line of zeros, and one of the windows' column divisors.
static void prepare_lines(const Pooling *args) {
    const Axis *across = axis_of(args, 2);
    T *divisors = scratch_line(args, 1);
    fill(scratch_line(args, 0), args->line, 0);
    fill(divisors + across->windows, LANES, 1);
    for (i64 j = 0; j < across->windows; j++) divisors[j] = column_divisor(args, j);
}

static void sums_task(const Pooling *args, i64 begin, i64 end) {
    if (args->line) prepare_lines(args);
    visit_rows(args, begin, end, args->line ? sums_by_columns : sums_by_channels);
}

KERNEL(sum_pool, Pooling) { TYPED(pool_forward)(sums_task, args); }

INLINE void spreading_block(T *to, i64 pitch, const T *grad, Taps taps, Divisor by, bool tiled,
                            Vectors block) {
    Vec share[BLOCK];
    FOR_EACH_VECTOR(k)
        share[k] = divide(load_upto(grad + output_lane(block, k), block.left, 0), by, 0);
    FOR_EACH_TAP(at, taps) FOR_EACH_VECTOR(k)
        deposit(to + at * pitch + input_lane(block, k), block.left, share[k], tiled);
}

static void spread_by_channels(const Pooling *args, const Row *row) {
    const Axis across = *axis_of(args, 2);
    const Taps rows = row->owned;
    const i64 channels = args->channels;
    const bool tiled = args->tiled;
    const T divisor = row_divisor(args, row), *grad = args->operand + row->output;
    T *grad_x = args->y + row->input;
    for (i64 j = 0, run; j < across.windows; j += run, grad += run * channels) {
        Taps taps = taps_of(rows, &across, j);
        Divisor by = {true, divisor * column_divisor(args, j), NULL, 1};
        run = run_at(&across, j, channels);
        IN_RUN(run, across, channels, spreading_block, grad_x, channels, grad, taps, by, tiled);
    }
}

// Each window's share goes where its last tap is, in a line of zeros. What a column receives is
// then the sum of a window that starts there.
static void spread_by_columns(const Pooling *args, const Row *row) {
    const Axis across = *axis_of(args, 2);
    const Span columns = real_columns(&across);
    const Taps rows = at_one_column(row->owned, columns.position), taps = along_line(&across);
    const Divisor by = {true, row_divisor(args, row), scratch_line(args, 1), 1}, none = {.unit = 1};
    const T *grad = args->operand + row->output;
    T *line = scratch_line(args, 0), *shares = scratch_line(args, 2);
    T *last_taps = line + extent_of(&across) - 1, *grad_x = args->y + row->input;
    for (i64 j = 0; j < across.windows; j += LANES)
        store(shares + j, divide(load_upto(grad + j, across.windows - j, 0), by, j));
    for (i64 j = 0; j < across.windows; j++) last_taps[j * across.stride] = shares[j];
    IN_BLOCKS(columns.count, sum_block, shares, (Reader){line + columns.first, 1, 1}, taps, none);
    IN_BLOCKS(columns.count, spreading_block, grad_x, 1, shares, rows, none, args->tiled);
}

static void spreading_task(const Pooling *args, i64 begin, i64 end) {
    if (args->line) prepare_lines(args);
    visit_slabs(args, begin, end, args->line ? spread_by_columns : spread_by_channels);
}

KERNEL(sum_pool_bp, Pooling) { TYPED(pool_backward)(spreading_task, args); }
