// Many rows by weights [n, k], as yᵀ = w @ xᵀ. The weights are the GEMM's left factor, which
// needs no packing: a strip of them is widened into the first cache, and meets all of xᵀ.
// Types: f32 i32
#include "weights.h"

// An item is so many lines of weights by so many rows of x, at most.
#define LINES 96
#define ROWS 192
#define MAX_DEPTH 384
#define SKEW PER_LINE  // keeps rows in different sets of the cache
#define STRIP_PITCH (MAX_DEPTH + SKEW)

typedef struct {
    T sums[LINES * (ROWS + SKEW)], strip[TILE_ROWS * STRIP_PITCH];
} Scratch;

#define SCRATCH_BYTES sizeof(Scratch)
EXPORT(dense, MAX_DEPTH, MIN_BLOCK, SCRATCH_BYTES);

INLINE void widen_lines(const int format, T *to, i64 to_pitch, const Dense *args, i64 line,
                        i64 lines, i64 first, i64 count) {
    const Dense in = *args;
    const i64 blocks = ceil_div(in.k, in.block), first_block = first / in.block;
    for (i64 end = line + lines; line < end; line++, to += to_pitch) {
        const char *from = line_at(&in, line) + bytes_of(format, first);
        i64 block = line * blocks + first_block, boundary = (first_block + 1) * in.block - first;
        for (i64 k = 0; k < count; boundary += in.block) {
            Vec scale = has_scales(format) ? scale_at(&in, block++) : splat(1);
            i64 stop = has_scales(format) ? min(boundary, count) : count;
            for (; k + MIN_BLOCK <= stop; k += MIN_BLOCK)
                UNROLL for (int v = 0; v < MIN_BLOCK; v += LANES) {
                    Vec codes = load_stored(format, from + bytes_of(format, k), v);
                    store(to + k + v, has_scales(format) ? codes * scale : codes);
                }
            for (; k < stop; k += LANES)
                store(to + k, load_stored_upto(format, from, k, stop - k) * scale);
        }
    }
}

void TYPED(widen_lines)(T *to, i64 to_pitch, const Dense *in, i64 line, i64 lines, i64 first,
                        i64 count) {
    if (!IS_FLOAT || in->format == INT8)
        widen_lines(INT8, to, to_pitch, in, line, lines, first, count);
    else if (in->format == INT4) widen_lines(INT4, to, to_pitch, in, line, lines, first, count);
    else WITH_FLOAT_FORMAT(in->format, widen_lines, to, to_pitch, in, line, lines, first, count);
}

// The rows of y that are to be written, and their residuals, are fetched a few with each strip.
INLINE void fetch_rows(const Product *y, i64 first, i64 end) {
    for (i64 at = first * y->c_stride; at < end * y->c_stride; at += y->c_stride)
        for (i64 j = 0; j < y->n; j += PER_LINE) {
            __builtin_prefetch(y->c + at + j, 1, 2);
            if (y->epilogue.residual) __builtin_prefetch(y->epilogue.residual + at + j, 0, 2);
        }
}

static void multiply_lines(Strip strip, const Dense *in, const Product *y, i64 first, i64 k,
                           T *room) {
    for (i64 j = 0; j < y->n; j += TILE_ROWS, strip.c += TILE_ROWS * strip.c_stride) {
        i64 line = first + j, lines = min(TILE_ROWS, y->n - j);
        strip.a = (Matrix){(const T *)line_at(in, line) + k, in->pitch / ELEMENT_BYTES, 1};
        if (in->format != PLAIN) {
            TYPED(widen_lines)(room, STRIP_PITCH, in, line, lines, k, strip.depth);
            strip.a = (Matrix){room, STRIP_PITCH, 1};
            for (i64 r = TILE_ROWS; r < 2 * TILE_ROWS; r++)
                for (i64 at = 0; at < bytes_of(in->format, strip.depth); at += CACHE_LINE)
                    __builtin_prefetch(line_at(in, line + r) + bytes_of(in->format, k) + at, 0, 2);
        }
        if (k + strip.depth == in->k) fetch_rows(y, y->m * j / y->n, y->m * (j + lines) / y->n);
        TYPED(multiply_strips)(&strip, lines);
    }
}

static void store_transposed(Product y, const T *sums, i64 pitch) {
    for (i64 i = 0; i < y.m; i += LANES)
        for (i64 j = 0; j < y.n; j += LANES) {
            Vec square[LANES];
            i64 offsets[LANES];
            UNROLL for (int r = 0; r < LANES; r++) {
                square[r] = load(sums + (j + r) * pitch + i);
                offsets[r] = min(i + r, y.m - 1) * y.c_stride;
            }
            transpose_square(square);
            apply_in_registers(epilogue_at(y.epilogue, j, j), square, LANES, 1, offsets, y.n - j);
            // Spare rows come first, at the place of the last.
            UNROLL for (int r = LANES - 1; r >= 0; r--)
                store_upto(y.c + offsets[r] + j, y.n - j, square[r]);
        }
    apply_formula_to(&y);
}

typedef struct {
    const Dense *in;
    i64 rows, lines;  // of an item
} Job;

// `x` is packed, as the transposed right factor.
static void multiply_items(const Job *job, i64 item, i64 end) {
    const Dense *in = job->in;
    Scratch *scratch = declops_thread_scratch();
    for (i64 across = ceil_div(in->n, job->lines); item < end; item++) {
        i64 row = item / across * job->rows, rows = min(job->rows, in->m - row);
        i64 line = item % across * job->lines, lines = min(job->lines, in->n - line);
        Product y = part_of(in, row, rows, line, lines);
        for (i64 k = 0; k < in->k; k += in->depth) {
            i64 depth = min(in->depth, in->k - k);
            Strip strip = {
                .b = {in->x + k * round_up(in->m, PANEL) + row * depth, PANEL, depth * PANEL},
                .depth = depth,
                .columns = round_up(rows, LANES),
                .c = scratch->sums,
                .c_stride = job->rows + SKEW,
                .accumulates = k > 0,
            };
            multiply_lines(strip, in, &y, line, k, scratch->strip);
        }
        store_transposed(y, scratch->sums, job->rows + SKEW);
    }
}

KERNEL(dense_by_tiles, Dense) {
    i64 rows = round_up(ceil_div(args->m, ceil_div(args->m, ROWS)), PANEL);
    i64 down = ceil_div(args->m, rows), items = down * ceil_div(args->n, LINES);
    bool is_even = items % declops_team_size() == 0 && args->n % LINES == 0;
    Job job = {args, rows, is_even || items >= 16 * declops_team_size() ? LINES : LINES / 2};
    i64 grain = grain_for(job.lines * rows * args->k / 16);
    PARALLEL_FOR(down * ceil_div(args->n, job.lines), grain, multiply_items, &job);
}
