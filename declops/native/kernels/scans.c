// Running sums and products along the middle axis of [outer, length, inner].
// Lanes hold different lines, never parts of one, so each line is combined strictly in order.
// Types: floats u32 u64
#include <declops/kernel.h>
#if IS_FLOAT
#include <declops/wide.h>
typedef f64 Total;
#else
typedef T Total;
#define WIDE_PARTS 1
typedef struct {
    Vec part[WIDE_PARTS];
} Wide;
INLINE Wide widen(Vec x) { return (Wide){{x}}; }
INLINE Vec narrow(Wide x) { return x.part[0]; }
#endif

ARGUMENTS(Scan, const T *x; T *y; i64 outer; i64 length; i64 inner; i64 product; i64 exclusive;
          i64 reverse);

// A strip of columns is this wide at most, so that its totals stay in the first cache.
#define STRIP_VECTORS 256
#define TILE (8 * LANES)
#define PREFETCHED_ROWS 2
#define PREFETCHED_BYTES (128 << 10)

// A sum that starts from -0 keeps the sign of a leading zero.
INLINE T identity(bool product, const Scan *in) { return product ? 1 : in->exclusive ? 0 : -(T)0; }

INLINE Vec advance(bool product, const Scan *in, Wide *total, Vec x) {
    Wide before = *total, term = widen(x), after;
    UNROLL for (int k = 0; k < WIDE_PARTS; k++)
        after.part[k] = product ? before.part[k] * term.part[k] : before.part[k] + term.part[k];
    *total = after;
    return in->exclusive ? narrow(before) : narrow(after);
}

// Goes on with a row of which `done` elements have been scanned.
INLINE void finish_row(bool product, const Scan *in, i64 row, i64 done, Total total) {
    i64 step = in->reverse ? -1 : 1;
    i64 at = row * in->length + (in->reverse ? in->length - 1 - done : done);
    for (; done < in->length; done++, at += step) {
        Total before = total;
        total = product ? total * in->x[at] : total + in->x[at];
        in->y[at] = in->exclusive ? before : total;
    }
}

// LANES steps of LANES rows, by way of the transposed square.
INLINE void scan_square(bool product, const Scan *in, Wide *total, const T *x, T *y, i64 y_pitch) {
    Vec square[LANES];
    UNROLL for (int r = 0; r < LANES; r++) square[r] = load(x + r * in->length);
    transpose_square(square);
    if (in->reverse)
        UNROLL for (int k = LANES - 1; k >= 0; k--)
            square[k] = advance(product, in, total, square[k]);
    else
        UNROLL for (int k = 0; k < LANES; k++) square[k] = advance(product, in, total, square[k]);
    transpose_square(square);
    UNROLL for (int r = 0; r < LANES; r++) store(y + r * y_pitch, square[r]);
}

INLINE void across_rows(bool product, const Scan *in, i64 row) {
    Wide total = widen(splat(identity(product, in)));
    i64 length = in->length, done = 0;
    const T *x = in->x + row * length;
    T *y = in->y + row * length;
    // The hardware follows one stream better than LANES, so the next rows are fetched as one.
    bool ahead = LANES * length * ELEMENT_BYTES <= PREFETCHED_BYTES;
    // Rows that are whole pages apart share a cache set, so their results wait in a tile.
    bool tiled = length * ELEMENT_BYTES % 2048 == 0;
    _Alignas(CACHE_LINE) T tile[LANES][TILE];
    for (; done + LANES <= length; done += LANES) {
        for (i64 k = 0; ahead && k < LANES * LANES; k += CACHE_LINE / ELEMENT_BYTES) {
            __builtin_prefetch(x + (length + done) * LANES + k, 0, 2);
            __builtin_prefetch(y + (length + done) * LANES + k, 1, 2);
        }
        i64 column = in->reverse ? length - LANES - done : done;
        T *to = tiled ? tile[0] + column % TILE : y + column;
        scan_square(product, in, &total, x + column, to, tiled ? TILE : length);
        if (!tiled || (done + LANES) % TILE) continue;
        for (int r = 0; r < LANES; r++)
            UNROLL for (int k = 0; k < TILE; k += LANES)
                store(y + r * length + column / TILE * TILE + k, load(tile[r] + k));
    }
    Total totals[LANES];
    memcpy(totals, &total, sizeof totals);
    for (int r = 0; r < LANES; r++) finish_row(product, in, row + r, done, totals[r]);
}

// Threads that share rows would prefetch, and then fight over, each other's parts of the result.
// In place it is cached already, and narrow strips would fill too few lines whole.
INLINE bool should_stream(const Scan *in, i64 width) {
    bool aligned = (uintptr_t)in->y % VECTOR_BYTES == 0 && in->inner % LANES == 0;
    bool large = 2 * in->outer * in->length * in->inner * ELEMENT_BYTES >= STREAMING_BYTES;
    return aligned && large && in->x != in->y && width * ELEMENT_BYTES >= 8 * CACHE_LINE;
}

INLINE void down_columns(bool product, const Scan *in, i64 start, i64 width) {
    Wide totals[STRIP_VECTORS];
    for (i64 k = 0; k * LANES < width; k++) totals[k] = widen(splat(identity(product, in)));
    i64 step = in->reverse ? -in->inner : in->inner;
    bool streaming = should_stream(in, width);
    if (in->reverse) start += (in->length - 1) * in->inner;
    for (i64 done = 0; done < in->length; done++, start += step)
        for (i64 k = 0; k * LANES < width; k++) {
            i64 at = start + k * LANES, left = width - k * LANES;
            __builtin_prefetch(in->x + at + PREFETCHED_ROWS * step);
            if (!streaming) __builtin_prefetch(in->y + at + PREFETCHED_ROWS * step, 1);
            Vec result = advance(product, in, &totals[k], load_upto(in->x + at, left, 0));
            if (streaming) stream(in->y + at, result);
            else store_upto(in->y + at, left, result);
        }
    if (streaming) finish_streaming();
}

// The items of the parallel loop are rows or, if there is an inner axis, vectors of columns.
INLINE void scan_items(bool product, Scan in, i64 begin, i64 end) {
    if (in.inner == 1) {
        if (in.length >= LANES)
            for (; begin + LANES <= end; begin += LANES) across_rows(product, &in, begin);
        for (; begin < end; begin++) finish_row(product, &in, begin, 0, identity(product, &in));
        return;
    }
    for (i64 across = ceil_div(in.inner, LANES), vectors; begin < end; begin += vectors) {
        i64 plane = begin / across, column = begin % across * LANES;
        vectors = min(min(end - begin, across - begin % across), STRIP_VECTORS);
        down_columns(product, &in, plane * in.length * in.inner + column,
                     min(vectors * LANES, in.inner - column));
    }
}

static void scan_lines(const Scan *args, i64 begin, i64 end) {
    if (args->product) scan_items(true, *args, begin, end);
    else scan_items(false, *args, begin, end);
}

KERNEL(scan, Scan) {
    if (args->inner == 1) {
        i64 rows = min(LANES, ceil_div(args->outer, declops_team_size()));
        PARALLEL_FOR(args->outer, round_up(grain_for(args->length), rows), scan_lines, args);
        return;
    }
    // Wide strips read memory in long runs, so they are made narrow only to occupy the threads.
    i64 vectors = args->outer * ceil_div(args->inner, LANES);
    i64 strip = min(STRIP_VECTORS, ceil_div(vectors, declops_team_size()));
    if (args->outer == 1) strip = max(strip, 2 * CACHE_LINE / VECTOR_BYTES);  // no shared lines
    PARALLEL_FOR(vectors, max(strip, grain_for(LANES * args->length)), scan_lines, args);
}

#if IS_FLOAT
// grad_x[k] = before[k] * after[k], where before is the exclusive running product of x, and
// after[k] = grad[k] + x[k + 1] * after[k + 1] runs the other way. Nothing is divided.
ARGUMENTS(ProductGradient, const T *x; const f64 *before; const T *grad; T *grad_x; i64 outer;
          i64 length; i64 inner; i64 exclusive; i64 reverse);

#define STRIP_COLUMNS 256

static void pull_back_strips(const ProductGradient *args, i64 begin, i64 end) {
    ProductGradient in = *args;
    i64 across = ceil_div(in.inner, STRIP_COLUMNS), step = in.reverse ? in.inner : -in.inner;
    for (i64 strip = begin; strip < end; strip++) {
        i64 column = strip % across * STRIP_COLUMNS, width = min(STRIP_COLUMNS, in.inner - column);
        i64 row = (strip / across * in.length + (in.reverse ? 0 : in.length - 1)) * in.inner;
        f64 carried[STRIP_COLUMNS];
        for (i64 j = 0; j < width; j++) carried[j] = in.grad_x[row + column + j] = 0;
        // An exclusive scan is an inclusive one of all but the last element, moved on by one.
        i64 lag = in.exclusive ? step : 0;
        for (i64 done = in.exclusive; done < in.length; done++)
            for (i64 j = 0, at = row + column + done * step; j < width; j++, at++) {
                f64 after = in.grad[at - lag] + carried[j];
                carried[j] = in.x[at] * after;
                in.grad_x[at] = in.before[at] * after;
            }
    }
}

KERNEL(product_gradient, ProductGradient) {
    i64 strips = args->outer * ceil_div(args->inner, STRIP_COLUMNS);
    i64 grain = grain_for(2 * args->length * min(args->inner, STRIP_COLUMNS));
    PARALLEL_FOR(strips, grain, pull_back_strips, args);
}
#endif
