// Max pooling, its winners and its gradient; and greyscale dilation.
// Narrower integers come here as floats, which hold them exactly, and uint64 as shifted int64.
// Types: floats i64
#include "../../common/ordering.h"
#include "engine.h"

INLINE void maximum_block(T *to, Reader source, Taps taps, Vectors block) {
    Vec best[BLOCK];
    FOR_EACH_VECTOR(k) best[k] = splat(LOWEST);
    FOR_EACH_TAP(at, taps) FOR_EACH_VECTOR(k)
        best[k] = maximum(best[k], load_tap(source, at, block, k));
    FOR_EACH_VECTOR(k) store_upto(to + output_lane(block, k), block.left, best[k]);
}

static void maxima_by_channels(const Pooling *args, const Row *row) {
    const Axis across = *axis_of(args, 2);
    const Taps rows = row->taps;
    const i64 channels = args->channels;
    const Reader x = {args->x + row->input, channels, 1};
    T *y = args->y + row->output;
    for (i64 j = 0, run; j < across.windows; j += run, y += run * channels) {
        Taps taps = taps_of(rows, &across, j);
        run = run_at(&across, j, channels);
        IN_RUN(run, across, channels, maximum_block, y, x, taps);
    }
}

static void maxima_by_columns(const Pooling *args, const Row *row) {
    const Axis across = *axis_of(args, 2);
    const Span columns = real_columns(&across);
    const Taps rows = at_one_column(row->taps, columns.position), taps = along_line(&across);
    const Reader x = {args->x + row->input, 1, 1};
    T *line = scratch_line(args, 0), *y = args->y + row->output;
    IN_BLOCKS(columns.count, maximum_block, line + columns.first, x, rows);
    if (across.stride == 1)
        IN_BLOCKS(across.windows, maximum_block, y, (Reader){line, 1, 1}, taps);
    else if (across.stride == 2)
        IN_BLOCKS(across.windows, maximum_block, y, (Reader){line, 1, 2}, taps);
    else
        for (i64 j = 0; j < across.windows; j += LANES)
            maximum_block(y, (Reader){line, 1, across.stride}, taps,
                          adjacent(1, j, across.windows - j));
}

// The winner of a window is the pixel number of its first maximum, kept as the bits of a T.
#define NO_WINNER (-1)

INLINE Vec pixel_bits(i64 pixel) { return (Vec)((Mask){0} + (Signed)pixel); }

INLINE void find_winners(Vec *best, Vec *winner, Reader source, Taps taps, Vectors block) {
    FOR_EACH_VECTOR(k) {
        best[k] = splat(LOWEST);
        winner[k] = pixel_bits(is_empty(taps) ? NO_WINNER : taps.start);
    }
    FOR_EACH_TAP(at, taps) FOR_EACH_VECTOR(k) {
        Vec x = load_tap(source, at, block, k);
        Mask wins = beats(x, best[k]);
        best[k] = choose(wins, x, best[k]);
        winner[k] = choose(wins, pixel_bits(at), winner[k]);
    }
}

static void store_winners(T *y, T *winners, const T *x, i64 pitch, const Taps *taps, i64 count,
                          bool lanes_are_pixels) {
    for (i64 i = 0; i < count; i += LANES) {
        Vec best, winner;
        find_winners(&best, &winner, (Reader){x, pitch, 1}, *taps, adjacent(1, i, count - i));
        if (lanes_are_pixels && !is_empty(*taps))
            winner = (Vec)((Mask)winner + lane_numbers() + (Signed)i);
        store_upto(y + i, count - i, best);
        store_upto(winners + i, count - i, winner);
    }
}

static void winners_by_channels(const Pooling *args, const Row *row) {
    const Axis *across = axis_of(args, 2);
    for (i64 j = 0, at = row->output; j < across->windows; j++, at += args->channels) {
        Taps taps = taps_of(row->taps, across, j);
        store_winners(args->y + at, (T *)args->winners + at, args->x + row->input, args->channels,
                      &taps, args->channels, false);
    }
}

// Columns are settled before rows here, so ties go to the lower pixel number. As an unsigned
// number, the padding's NO_WINNER is the highest.
static void settle_columns(const Pooling *args, const Row *row, T *y, T *winners) {
    const Axis across = *axis_of(args, 2);
    const Span columns = real_columns(&across);
    const Taps rows = at_one_column(row->taps, columns.position);
    T *values = scratch_line(args, 0), *pixels = scratch_line(args, 1);
    store_winners(values + columns.first, pixels + columns.first, args->x + row->input, 1, &rows,
                  columns.count, true);
    for (i64 j = 0; j < across.windows; j += LANES) {
        Vec best = splat(LOWEST), winner = pixel_bits(NO_WINNER);
        for (i64 t = 0, at = j * across.stride; t < across.taps; t++, at += across.dilation) {
            Vec x = load_strided(values + at, across.stride);
            Vec pixel = load_strided(pixels + at, across.stride);
            Mask wins = beats(x, best) | (~beats(best, x) & ((Bits)pixel < (Bits)winner));
            best = choose(wins, x, best);
            winner = choose(wins, pixel, winner);
        }
        store_upto(y + j, across.windows - j, best);
        store_upto(winners + j, across.windows - j, winner);
    }
}

static void winners_by_columns(const Pooling *args, const Row *row) {
    settle_columns(args, row, args->y + row->output, (T *)args->winners + row->output);
}

static void pad_lines(const Pooling *args) {
    fill(scratch_line(args, 0), args->line, LOWEST);
    memset(scratch_line(args, 1), NO_WINNER, args->line * sizeof(T));
}

static void maxima_task(const Pooling *args, i64 begin, i64 end) {
    if (args->line) pad_lines(args);
    Visit by_columns = args->winners ? winners_by_columns : maxima_by_columns;
    Visit by_channels = args->winners ? winners_by_channels : maxima_by_channels;
    visit_rows(args, begin, end, args->line ? by_columns : by_channels);
}

KERNEL(max_pool, Pooling) { TYPED(pool_forward)(maxima_task, args); }

INLINE void dilation_block(T *to, Reader x, Reader weights, Taps taps, i64 kernel_width,
                           Vectors block) {
    Vec best[BLOCK];
    FOR_EACH_VECTOR(k) best[k] = splat(LOWEST);
    for (i64 h = 0; h < taps.count[1]; h++)
        for (i64 w = 0; w < taps.count[2]; w++) FOR_EACH_VECTOR(k) {
            i64 at = taps.start + h * taps.step[1] + w * taps.step[2];
            Vec weight = load_tap(weights, h * kernel_width + w, block, k);
            best[k] = maximum(best[k], load_tap(x, at, block, k) + weight);
        }
    FOR_EACH_VECTOR(k) store_upto(to + output_lane(block, k), block.left, best[k]);
}

static void dilate_row(const Pooling *args, const Row *row) {
    const Axis across = *axis_of(args, 2);
    const i64 channels = args->channels, first_row = real_taps(axis_of(args, 0), row->a).first;
    const Reader x = {args->x + row->input, channels, 1};
    T *y = args->y + row->output;
    for (i64 j = 0; j < across.windows; j++, y += channels) {
        Span columns = real_taps(&across, j);
        Taps taps = at_columns(row->taps, columns, across.dilation);
        i64 first_tap = is_empty(taps) ? 0 : first_row * across.taps + columns.first;
        Reader weights = {args->operand + first_tap * channels, channels, 1};
        IN_BLOCKS(channels, dilation_block, y, x, weights, taps, across.taps);
    }
}

static void dilation_task(const Pooling *args, i64 begin, i64 end) {
    visit_rows(args, begin, end, dilate_row);
}

KERNEL(greyscale_dilation, Pooling) { TYPED(pool_forward)(dilation_task, args); }

#if IS_FLOAT

INLINE void routing_block(T *grad_x, const T *grad, Reader x, Taps taps, Taps owned, bool tiled,
                          Vectors block) {
    Vec best[BLOCK], winner[BLOCK], g[BLOCK];
    find_winners(best, winner, x, taps, block);
    FOR_EACH_VECTOR(k) g[k] = load_upto(grad + output_lane(block, k), block.left, 0);
    FOR_EACH_TAP(at, owned) FOR_EACH_VECTOR(k) {
        Vec share = zero_unless((Mask)winner[k] == (Signed)at, g[k]);
        deposit(grad_x + at * x.pitch + input_lane(block, k), block.left, share, tiled);
    }
}

static void route_by_channels(const Pooling *args, const Row *row) {
    const Axis across = *axis_of(args, 2);
    const Row here = *row;
    const i64 channels = args->channels;
    const bool tiled = args->tiled;
    const Reader x = {args->x + here.input, channels, 1};
    const T *grad = args->operand + here.output;
    T *grad_x = args->y + here.input;
    for (i64 j = 0, run; j < across.windows; j += run, grad += run * channels) {
        Taps taps = taps_of(here.taps, &across, j), owned = taps_of(here.owned, &across, j);
        run = run_at(&across, j, channels);
        IN_RUN(run, across, channels, routing_block, grad_x, grad, x, taps, owned, tiled);
    }
}

static void route_by_columns(const Pooling *args, const Row *row) {
    const Signed *winners = (const Signed *)scratch_line(args, 3);
    settle_columns(args, row, scratch_line(args, 2), scratch_line(args, 3));
    const T *grad = args->operand + row->output;
    T *grad_x = args->y + row->input;
    const i64 windows = axis_of(args, 2)->windows, low = row->low, high = row->high;
    for (i64 j = 0; j < windows; j++)
        if (low <= winners[j] && winners[j] < high) grad_x[winners[j]] += grad[j];
}

static void routing_task(const Pooling *args, i64 begin, i64 end) {
    if (args->line) pad_lines(args);
    visit_slabs(args, begin, end, args->line ? route_by_columns : route_by_channels);
}

KERNEL(max_pool_bp, Pooling) { TYPED(pool_backward)(routing_task, args); }

#endif
