// Rows by 16-bit weights [k, n]. They are widened in registers for a few rows, and else while a
// block of them is packed.
// Types: f32
#include "weights.h"

#define FEW_ROWS 3
#define LINES 8  // that are streamed side by side
#define ROWS 384
#define WIDTH 192
#define DEPTH 256
#define SCRATCH_BYTES ((DEPTH + 1) * WIDTH * ELEMENT_BYTES)
EXPORT(dense_columns, SCRATCH_BYTES);

INLINE void add_lines(const int format, const int rows, const int lines, const Dense *in, i64 k,
                      i64 begin, i64 end) {
    const char *w = line_at(in, k);
    const i64 pitch = in->pitch, n = in->n;
    T *y = in->y, factors[FEW_ROWS][LINES];
    for (int i = 0; i < rows; i++) memcpy(factors[i], in->x + i * in->k + k, lines * sizeof(T));
    for (i64 j = begin; j < end; j += LANES) {
        Vec sums[FEW_ROWS] = {0};
        UNROLL for (int line = 0; line < lines; line++) {
            Vec weights = load_stored_upto(format, w + line * pitch, j, end - j);
            UNROLL for (int i = 0; i < rows; i++)
                sums[i] = mul_add(splat(factors[i][line]), weights, sums[i]);
        }
        __builtin_prefetch(w + (LINES + j / LANES % LINES) * pitch + bytes_of(format, j));
        UNROLL for (int i = 0; i < rows; i++) {
            if (k) sums[i] += load_upto(y + i * n + j, end - j, 0);
            store_upto(y + i * n + j, end - j, sums[i]);
        }
    }
}

INLINE void stream_lines(const int format, const int rows, const Dense *in, i64 begin, i64 end) {
    i64 k = 0;
    for (; k + LINES <= in->k; k += LINES) add_lines(format, rows, LINES, in, k, begin, end);
    for (; k < in->k; k++) add_lines(format, rows, 1, in, k, begin, end);
}

INLINE void stream_format(const int format, const Dense *in, i64 begin, i64 end) {
    if (in->m == 1) stream_lines(format, 1, in, begin, end);
    else if (in->m == 2) stream_lines(format, 2, in, begin, end);
    else stream_lines(format, FEW_ROWS, in, begin, end);
}

static void stream_columns(const Dense *in, i64 begin, i64 end) {
    if (in->format == FLOAT16) stream_format(FLOAT16, in, begin, end);
    else stream_format(BFLOAT16, in, begin, end);
    Product done = part_of(in, 0, in->m, begin, end - begin);
    apply_epilogue_in_place(&done);
}

INLINE void pack_block(const int format, Panels panels, const Dense *in, i64 first, i64 depth,
                       i64 column, i64 columns) {
    for (i64 k = 0; k < depth; k++) {
        const char *from = line_at(in, first + k) + bytes_of(format, column);
        for (i64 j = 0; j < columns; j += LANES) {
            __builtin_prefetch(from + LINES * in->pitch + bytes_of(format, j));
            store((T *)panels.data + j / PANEL * panels.panel_stride + k * PANEL + j % PANEL,
                  load_stored_upto(format, from, j, columns - j));
        }
    }
}

typedef struct {
    const Dense *in;
    i64 width;
} Job;

static void multiply_items(const Job *job, i64 item, i64 end) {
    const Dense *in = job->in;
    const Panels panels = {declops_thread_scratch(), PANEL, (DEPTH + 1) * PANEL};
    for (i64 width = job->width, across = ceil_div(in->n, width); item < end; item++) {
        i64 row = item / across * ROWS, column = item % across * width;
        Product y = part_of(in, row, min(ROWS, in->m - row), column, min(width, in->n - column));
        y.k = in->k;
        for (i64 k = 0; k < in->k; k += DEPTH) {
            i64 depth = min(DEPTH, in->k - k);
            WITH_FLOAT_FORMAT(in->format, pack_block, panels, in, k, depth, column, y.n);
            Strip top = {{in->x + row * in->k + k, in->k, 1}, panels, depth, y.n, y.c, y.c_stride,
                         k > 0, .epilogue = epilogue_after(&y, k + depth)};
            TYPED(multiply_strips)(&top, y.m);
        }
    }
}

KERNEL(dense_by_columns, Dense) {
    i64 threads = declops_team_size();
    if (args->m <= FEW_ROWS) {
        i64 share = max(ceil_div(args->n, threads), grain_for(args->k / 2));
        PARALLEL_FOR(args->n, round_up(share, CACHE_LINE), stream_columns, args);
        return;
    }
    // Whole panels, in as many pieces as the threads can share evenly.
    i64 across = round_up(ceil_div(args->n, WIDTH), threads);
    Job job = {args, round_up(ceil_div(args->n, across), PANEL)};
    i64 items = ceil_div(args->m, ROWS) * ceil_div(args->n, job.width);
    PARALLEL_FOR(items, grain_for(args->m * args->k), multiply_items, &job);
}
