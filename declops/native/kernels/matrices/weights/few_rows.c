// A few rows by weights [n, k], as dot products. Each weight is widened in a register.
// Types: f32 i32
#include "weights.h"

// A tile has this many rows of x at most, and so many lines of weights. The lines are far apart, so
// that each goes on as a stream of its own, which is what memory serves best.
#define ROWS (VECTOR_REGISTERS == 32 ? 4 : 2)
#define LINES 4

#define EACH_LINE UNROLL for (int j = 0; j < LINES; j++)
#define EACH_ROW UNROLL for (int i = 0; i < rows; i++)

// The formats that a tile is built for. A step is as many weights as are sure to share a scale.
#if IS_FLOAT
#define EACH_KIND(f)                                                                             \
    f(PLAIN, 16) f(FLOAT16, 32) f(BFLOAT16, 32) f(INT8, 32) f(INT8, 16) f(INT4, 32) f(INT4, 16)
#else
#define EACH_KIND(f) f(INT8, 32)
#endif

INLINE void take_step(const int format, const int step, const int rows, const Dense *in, const T *x,
                      const char *const w[LINES], const i64 scales[LINES], i64 block, i64 k,
                      Vec sums[ROWS][LINES]) {
    EACH_LINE __builtin_prefetch(w[j] + bytes_of(format, k) + AHEAD_BYTES);
    if (!has_scales(format)) {
        UNROLL for (int v = 0; v < step; v += LANES) EACH_LINE {
            Vec weights = load_stored(format, w[j] + bytes_of(format, k), v);
            EACH_ROW sums[i][j] = add_product(sums[i][j], load(x + i * in->k + k + v), weights);
        }
        return;
    }
    EACH_LINE {
        Vec parts[ROWS], scale = scale_at(in, scales[j] + block);
        UNROLL for (int v = 0; v < step; v += LANES) {
            Vec codes = load_stored(format, w[j] + bytes_of(format, k), v);
            EACH_ROW {
                Vec factor = load(x + i * in->k + k + v);
                parts[i] = v ? mul_add(factor, codes, parts[i]) : factor * codes;
            }
        }
        EACH_ROW sums[i][j] = mul_add(parts[i], scale, sums[i][j]);
    }
}

INLINE void dot_tile(const int format, const int step, const int rows, const Dense *args, i64 row,
                     const i64 lines[LINES]) {
    const Dense in = *args;
    const T *x = in.x + row * in.k;
    const char *w[LINES];
    Vec sums[ROWS][LINES] = {0};
    i64 scales[LINES], blocks = ceil_div(in.k, in.block), k = 0, block = 0;
    EACH_LINE w[j] = line_at(&in, lines[j]), scales[j] = lines[j] * blocks;
    for (i64 end = in.block; k + step <= in.k; k += step) {
        take_step(format, step, rows, &in, x, w, scales, block, k, sums);
        if (has_scales(format) && k + step == end) block++, end += in.block;
    }
    for (; k < in.k; k += LANES) EACH_LINE {
        Vec weights = load_stored_upto(format, w[j], k, in.k - k);
        if (has_scales(format)) weights *= scale_at(&in, scales[j] + block);
        EACH_ROW sums[i][j] =
            add_product(sums[i][j], load_upto(x + i * in.k + k, in.k - k, 0), weights);
    }
    EACH_ROW EACH_LINE in.y[(row + i) * in.n + lines[j]] = lane_sum(sums[i][j])[0];
}

INLINE void dot_lines(const int format, const int step, const Dense *in, i64 begin, i64 end) {
    i64 stream = ceil_div(end - begin, LINES), lines[LINES];
    for (i64 line = begin; line < begin + stream; line++) {
        EACH_LINE lines[j] = min(line + j * stream, end - 1);
        for (i64 row = 0, rows; row < in->m; row += rows) {
            rows = in->m - row >= ROWS ? ROWS : min(in->m - row, 2);
            if (rows == 1) dot_tile(format, step, 1, in, row, lines);
            else if (rows == 2) dot_tile(format, step, 2, in, row, lines);
            else dot_tile(format, step, ROWS, in, row, lines);
        }
    }
}

#define DEFINE_KIND(format, step)                                                                \
    static __attribute__((noinline)) void dot_##format##_##step(const Dense *in, i64 begin,      \
                                                                i64 end) {                       \
        dot_lines(format, step, in, begin, end);                                                 \
    }
EACH_KIND(DEFINE_KIND)

static void multiply_lines(const Dense *in, i64 begin, i64 end) {
#define TRY_KIND(kind, step)                                                                     \
    if (in->format == kind && (!has_scales(kind) || in->block % step == 0))                      \
        dot_##kind##_##step(in, begin, end);                                                     \
    else
    EACH_KIND(TRY_KIND) __builtin_unreachable();
    Product done = part_of(in, 0, in->m, begin, end - begin);
    apply_epilogue_in_place(&done);
}

KERNEL(dense_by_dots, Dense) {
    // A few pieces for each thread, so that one can relieve another, and yet streams are long.
    i64 piece = max(ceil_div(args->n, 4 * declops_team_size()), grain_for(args->m * args->k / 2));
    i64 grain = round_up(piece, PER_LINE);
#if IS_FLOAT && VECTOR_BYTES >= 32
    if (args->format == INT4 && args->m == 1 && TYPED(multiply_nibbles)(args, grain)) return;
#endif
    PARALLEL_FOR(args->n, grain, multiply_lines, args);
}
