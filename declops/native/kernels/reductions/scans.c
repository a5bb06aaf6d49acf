// Running sums and products along the middle axis of [outer, length, inner].
// Lanes hold different lines, never parts of one, so each line is combined strictly in order;
// but the planner may have long rows of sums cut into pieces, which are then the lines.
// Types: floats u64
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

// With a `piece`, a multiple of 16, rows are summed in pieces of that length, and `starts` is room
// for length / piece Totals.
ARGUMENTS(Scan, const T *x; T *y; i64 outer; i64 length; i64 inner; i64 product; i64 exclusive;
          i64 reverse; i64 piece; void *starts);

// A strip of columns is this wide at most, so that its totals stay in the first cache.
#define STRIP_VECTORS 256
#define TILE (8 * LANES)
#define COLUMN_RUN 4
#define NEAR_BYTES (4 << 20)  // a smaller array is in some cache, and prefetching only costs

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
    if (in->starts) memcpy(&total, (Total *)in->starts + row, sizeof total);
    i64 length = in->length, done = 0;
    const T *x = in->x + row * length;
    T *y = in->y + row * length;
    // The hardware follows one stream better than LANES, so the next rows are fetched as one.
    bool ahead = LANES * length * ELEMENT_BYTES <= declops_l2_bytes() / 4;
    // Rows that are whole pages apart share a cache set, so their results wait in a tile.
    bool tiled = length * ELEMENT_BYTES % 2048 == 0;
    _Alignas(CACHE_LINE) T tile[LANES][TILE];
    for (; done + LANES <= length; done += LANES) {
        for (i64 k = 0; ahead && k < LANES * LANES; k += PER_LINE) {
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

// A few rows of one vector of columns, for which its total stays in registers.
INLINE void run_down(bool product, const Scan *in, Wide *kept, i64 at, i64 step, i64 rows, i64 left,
                     bool is_far, bool streaming) {
    Wide total = *kept;
    for (; rows > 0; rows--, at += step) {
        if (is_far) __builtin_prefetch(in->x + at + COLUMN_RUN * step);
        if (is_far && !streaming) __builtin_prefetch(in->y + at + COLUMN_RUN * step, 1);
        Vec result = advance(product, in, &total, load_upto(in->x + at, left, 0));
        if (streaming) stream(in->y + at, result);
        else store_upto(in->y + at, left, result);
    }
    *kept = total;
}

// `width` columns from the offset `start` on. Results are written from step `first` up to `last`.
INLINE void down_columns(bool product, const Scan *in, i64 start, i64 width, i64 first, i64 last) {
    THREAD_BUFFER(Wide, totals, STRIP_VECTORS);
    for (i64 k = 0; k * LANES < width; k++) totals[k] = widen(splat(identity(product, in)));
    i64 step = in->reverse ? -in->inner : in->inner, whole = width / LANES;
    if (in->reverse) start += (in->length - 1) * in->inner;
    for (i64 done = 0; done < first; done += COLUMN_RUN, start += COLUMN_RUN * step)
        for (i64 k = 0, at = start, left = width; left > 0; k++, at += LANES, left -= LANES) {
            Wide total = totals[k];
            UNROLL for (int r = 0; r < COLUMN_RUN; r++)
                advance(product, in, &total, load_upto(in->x + at + r * step, left, 0));
            totals[k] = total;
        }
    bool streaming = should_stream(in, width);
    bool is_far = in->outer * in->length * in->inner * ELEMENT_BYTES > NEAR_BYTES;
    for (i64 rows = last - first; rows > 0; rows -= COLUMN_RUN, start += COLUMN_RUN * step) {
        i64 k = 0, at = start;
        for (; is_far && rows >= COLUMN_RUN && k < whole; k++, at += LANES)
            run_down(product, in, &totals[k], at, step, COLUMN_RUN, LANES, true, streaming);
        for (; rows >= COLUMN_RUN && k < whole; k++, at += LANES)
            run_down(product, in, &totals[k], at, step, COLUMN_RUN, LANES, false, false);
        for (; k * LANES < width; k++, at += LANES)
            run_down(product, in, &totals[k], at, step, min(rows, COLUMN_RUN), width - k * LANES,
                     is_far, streaming);
    }
    if (streaming) finish_streaming();
}

static void scan_columns(const Scan *args, i64 start, i64 width, i64 first, i64 last) {
    const Scan in = *args;
    // The last two calls are alike, but each is inlined with `exclusive` known.
    if (in.product) down_columns(true, &in, start, width, first, last);
    else if (in.exclusive) down_columns(false, &in, start, width, first, last);
    else down_columns(false, &in, start, width, first, last);
}

// The items of the parallel loop are vectors of columns.
static void scan_strips(const Scan *in, i64 item, i64 end) {
    for (i64 across = ceil_div(in->inner, LANES), vectors; item < end; item += vectors) {
        i64 plane = item / across, column = item % across * LANES;
        vectors = min(min(end - item, across - item % across), STRIP_VECTORS);
        scan_columns(in, plane * in->length * in->inner + column,
                     min(vectors * LANES, in->inner - column), 0, in->length);
    }
}

// Narrow strips gain nothing from threads, which fetch each other's memory. So a thread takes a
// stretch of whole rows, and first catches up on the totals of those before it. That costs about a
// third as much as scanning them, so each stretch is two thirds as long as the one before.
#define MOST_STRETCHES 4
typedef struct {
    const Scan *in;
    i64 bounds[MOST_STRETCHES + 1];
} Stretches;

static void scan_stretches(const Stretches *all, i64 begin, i64 end) {
    scan_columns(all->in, 0, all->in->inner, all->bounds[begin], all->bounds[end]);
}

static void scan_in_stretches(const Scan *in, int count) {
    static const f64 reached[MOST_STRETCHES + 1] = {0, 27, 27 + 18, 27 + 18 + 12, 27 + 18 + 12 + 8};
    Stretches all = {.in = in};
    for (int k = 1; k < count; k++)
        all.bounds[k] = (i64)(in->length * reached[k] / reached[count]) / COLUMN_RUN * COLUMN_RUN;
    all.bounds[count] = in->length;
    PARALLEL_FOR(count, 1, scan_stretches, &all);
}

static void share_columns(const Scan *in) {
    i64 vectors = in->outer * ceil_div(in->inner, LANES), threads = declops_team_size();
    // Threads that share rows pass the result's lines back and forth, so they need more to do.
    i64 grain = grain_for(LANES * in->length / (in->outer == 1 ? 8 : 1));
    // Wide strips read memory in long runs, so they are made narrow only to occupy the threads.
    i64 strip = min(STRIP_VECTORS, ceil_div(vectors, threads));
    if (in->outer == 1) strip = max(strip, 2 * CACHE_LINE / VECTOR_BYTES);  // no shared lines
    bool has_few_strips = min(threads, ceil_div(vectors, strip)) <= MOST_STRETCHES;
    if (in->outer == 1 && in->x != in->y && has_few_strips && vectors <= STRIP_VECTORS &&
        in->length > 4 * grain_for(in->inner) && !should_stream(in, strip * LANES))
        scan_in_stretches(in, min(threads, MOST_STRETCHES));
    else PARALLEL_FOR(vectors, max(strip, grain), scan_strips, in);
}

INLINE void along_rows(bool product, Scan in, i64 row, i64 end) {
    if (in.length >= LANES)
        for (; row + LANES <= end; row += LANES) across_rows(product, &in, row);
    if (in.starts)
        for (; row < end; row++) finish_row(product, &in, row, 0, ((Total *)in.starts)[row]);
    for (; row < end; row++) finish_row(product, &in, row, 0, identity(product, &in));
}

static void scan_rows(const Scan *in, i64 begin, i64 end) {
    if (in->product) along_rows(true, *in, begin, end);
    else along_rows(false, *in, begin, end);
}

static void share_rows(const Scan *in) {
    i64 rows = min(LANES, ceil_div(in->outer, declops_team_size()));
    PARALLEL_FOR(in->outer, round_up(grain_for(in->length), rows), scan_rows, in);
}

static void sum_pieces(const Scan *pieces, i64 piece, i64 end) {
    for (; piece < end; piece++) {
        Wide total = widen(splat(-(T)0));
        for (i64 at = 0; at < pieces->length; at += LANES)
            advance(false, pieces, &total, load(pieces->x + piece * pieces->length + at));
        Total sums[LANES];
        memcpy(sums, &total, sizeof sums);
        for (int lane = 1; lane < LANES; lane++) sums[0] += sums[lane];
        ((Total *)pieces->starts)[piece] = sums[0];
    }
}

// The pieces of a row are scanned as rows themselves, each from the sum of those before it.
static void scan_in_pieces(const Scan *in, i64 row) {
    i64 count = in->length / in->piece, done = count * in->piece;
    i64 first = row * in->length + (in->reverse ? in->length - done : 0);
    Scan pieces = *in;
    pieces.x += first, pieces.y += first, pieces.outer = count, pieces.length = in->piece;
    PARALLEL_FOR(count, grain_for(in->piece), sum_pieces, &pieces);
    Total total = identity(false, in);
    for (i64 k = 0; k < count; k++) {
        Total *start = (Total *)in->starts + (in->reverse ? count - 1 - k : k), sum = *start;
        *start = total, total += sum;
    }
    share_rows(&pieces);
    finish_row(false, in, row, done, total);
}

KERNEL(scan, Scan) {
    if (args->inner > 1) share_columns(args);
    else if (!args->piece) share_rows(args);
    else for (i64 row = 0; row < args->outer; row++) scan_in_pieces(args, row);
}

#if IS_FLOAT
// grad_x[k] = before[k] * after[k], where before is the exclusive running product of x, and
// after[k] = grad[k] + x[k + 1] * after[k + 1] runs the other way. Nothing is divided.
ARGUMENTS(ProductGradient, const T *x; const f64 *before; const T *grad; T *grad_x; i64 outer;
          i64 length; i64 inner; i64 exclusive; i64 reverse);

#define STRIP_COLUMNS 256

static void backward_strips(const ProductGradient *args, i64 begin, i64 end) {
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
    PARALLEL_FOR(strips, grain, backward_strips, args);
}
#endif
