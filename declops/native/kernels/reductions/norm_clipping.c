// Scaling slices down to a given 2-norm, along the middle axis of [outer, length, inner].
// Squares are summed in T in short runs, and the runs in float64. If that overflows or underflows,
// the slice is summed again at another scale.
// Types: floats
#include <declops/formula.h>
#include <declops/wide.h>

#include "../common/rescaling.h"

// root * 2^exponent
typedef struct {
    f64 root;
    int exponent;
} Norm;

// first * second, which may be too small for T itself.
typedef struct {
    T first, second;
} Factor;

#define RUN 8

INLINE Vec add_square(Vec sum, Vec x) { return mul_add(x, x, sum); }

INLINE f64 sum_of_squares(const T *x, i64 count) {
    Wide total = {0};
    i64 i = 0;
    for (; i + 2 * RUN * LANES <= count; i += 2 * RUN * LANES) {
        Vec runs[2] = {0};
        UNROLL for (int k = 0; k < 2 * RUN; k++)
            runs[k % 2] = add_square(runs[k % 2], load(x + i + k * LANES));
        total = accumulate(total, runs[0] + runs[1]);
    }
    Vec rest = {0};
    for (; i < count; i += LANES) rest = add_square(rest, load_upto(x + i, count - i, 0));
    return wide_lane_sum(accumulate(total, rest));
}

// The exponent at which a slice must be summed again, or 0 if its plain sum will do.
INLINE int rescaling_for(f64 sum) {
    return sum == INFINITY ? RESCALING_EXPONENT : sum < SAFE_SQUARES ? -RESCALING_EXPONENT : 0;
}

static f64 rescaled_sum(const T *x, i64 count, i64 stride, int exponent) {
    f64 scale = ldexp(1, -exponent), sum = 0;
    for (i64 k = 0; k < count; k++) sum += (x[k * stride] * scale) * (x[k * stride] * scale);
    return sum;
}

// The norm of a slice with that plain sum; exact if it can matter beside `limit`.
INLINE Norm norm_of(f64 sum, const T *x, i64 count, i64 stride, f64 limit) {
    int exponent = rescaling_for(sum);
    if (exponent < 0 && limit * limit > 2 * SAFE_SQUARES) exponent = 0;
    return (Norm){sqrt(exponent ? rescaled_sum(x, count, stride, exponent) : sum), exponent};
}

// limit / norm * 2^lift, without leaving the range on the way.
static f64 ratio(f64 limit, Norm norm, int lift) {
    int exponent;
    f64 fraction = frexp(limit, &exponent);
    return ldexp(fraction / norm.root, exponent - norm.exponent + lift);
}

// 1 if the norm is within the limit, and else limit / norm.
INLINE Factor factor_for(f64 limit, Norm norm) {
    if (!norm.exponent && norm.root <= limit) return (Factor){1, 1};
    f64 factor = norm.exponent ? ratio(limit, norm, 0) : limit / norm.root;
    if (factor >= 1 || norm.root == 0 || (limit == INFINITY && !isnan(norm.root)))
        return (Factor){1, 1};
    if (!(factor < SMALLEST_NORMAL)) return (Factor){1, factor};
    return (Factor){SMALLEST_NORMAL, ratio(limit, norm, EXPONENT_BIAS - 1)};
}

// The limit applies to the norm divided by `divisor`.
INLINE Factor slice_factor(f64 limit, Norm norm, i64 divisor) {
    if (!isfinite(norm.root)) return (Factor){1, NAN};
    return factor_for(limit, (Norm){divisor == 1 ? norm.root : norm.root / divisor, norm.exponent});
}

FORMULA(scale_twice, x, first, second) { return x * first * second; }

// y = x * factor, while as many elements from `next` on are fetched into the cache. The last vector
// overlaps the others, and is read first in case y is x.
INLINE void write_scaled(T *y, const T *x, i64 count, Factor factor, const T *next) {
    i64 last = max(count - LANES, 0);
    Vec end = load_upto(x + last, count, 0) * factor.first * factor.second;
    for (i64 i = 0; i < last; i += LANES) {
        __builtin_prefetch(next + i);
        store(y + i, load(x + i) * factor.first * factor.second);
    }
    store_upto(y + last, count, end);
}

// As `slice_factor` of `norm_of`, by vectors. False unless every sum and factor is in safe range.
INLINE bool plain_factors(const f64 *sums, Factor *factors, i64 count, f64 limit, i64 divisor) {
    f64 least = limit * limit > 2 * SAFE_SQUARES ? 0 : SAFE_SQUARES;
    i64 unsafe = 0;
    for (i64 k = 0; k < count; k++) {
        f64 factor = limit / (divisor == 1 ? sqrt(sums[k]) : sqrt(sums[k]) / divisor);
        unsafe |= !(sums[k] >= least) | !(factor >= SMALLEST_NORMAL);
        factors[k] = (Factor){1, factor < 1 ? factor : 1};
    }
    return !unsafe;
}

// Rows that stay in a cache between their two passes. With `grad`, y is the gradient.
ARGUMENTS(Rows, const T *x; const T *grad; T *y; i64 rows; i64 length; const f64 *limit;
          i64 divisor);

// (grad - u * sum(u * grad)) * factor, where u is the unit vector along x.
static void backward_row(const T *x, const T *grad, T *y, i64 length, Norm norm, Factor factor) {
    f64 scale = norm.exponent ? ldexp(1, -norm.exponent) : 1, inverse = 1 / norm.root;
    Wide along = {0};
    for (i64 i = 0; i < length; i += LANES) {
        Wide u = widen(load_upto(x + i, length - i, 0));
        Wide g = widen(load_upto(grad + i, length - i, 0));
        UNROLL for (int k = 0; k < WIDE_PARTS; k++)
            along.part[k] += u.part[k] * scale * inverse * g.part[k];
    }
    f64 projection = wide_lane_sum(along);
    for (i64 i = 0; i < length; i++)
        y[i] = (grad[i] - x[i] * scale * inverse * projection) * factor.first * factor.second;
}

// Short rows go through each stage together, so that their roots and quotients overlap in time.
static void clip_rows(const Rows *args, i64 row, i64 end) {
    enum { MOST_ROWS = 16, BATCH_ELEMENTS = 1024 };
    const Rows in = *args;
    const f64 limit = *in.limit;
    i64 length = in.length, batch = min(ceil_div(BATCH_ELEMENTS, length), MOST_ROWS);
    for (; row < end; row += batch) {
        i64 count = min(batch, end - row);
        const T *x = in.x + row * length;
        f64 sums[MOST_ROWS];
        Norm norms[MOST_ROWS];
        Factor factors[MOST_ROWS];
        for (i64 k = 0; k < count; k++) sums[k] = sum_of_squares(x + k * length, length);
        bool is_plain = !in.grad && plain_factors(sums, factors, count, limit, in.divisor);
        for (i64 k = 0; k < count && !is_plain; k++) {
            norms[k] = norm_of(sums[k], x + k * length, length, 1, limit);
            factors[k] = slice_factor(limit, norms[k], in.divisor);
        }
        for (i64 k = 0, at = row * length; k < count; k++, at += length) {
            if (!in.grad)
                write_scaled(in.y + at, in.x + at, length, factors[k], in.x + at + batch * length);
            else if (isfinite(norms[k].root) && ldexp(norms[k].root, norms[k].exponent) <= limit)
                memcpy(in.y + at, in.grad + at, length * sizeof(T));
            else backward_row(in.x + at, in.grad + at, in.y + at, length, norms[k], factors[k]);
        }
    }
}

KERNEL(clip_rows, Rows) { PARALLEL_FOR(args->rows, grain_for(16 + args->length), clip_rows, args); }

// sums[outer, blocks, inner] gets the sum of the squares in each `block` steps along the slices.
ARGUMENTS(Squares, const T *x; f64 *sums; i64 outer; i64 length; i64 inner; i64 block);

#define STRIP_VECTORS 256
#define STRIP (STRIP_VECTORS * LANES)

static void sum_strip(const T *x, f64 *sums, i64 rows, i64 width, i64 pitch) {
    THREAD_BUFFER(Wide, totals, STRIP_VECTORS);
    memset(totals, 0, ceil_div(width, LANES) * sizeof(Wide));
    for (; rows > 0; rows -= RUN, x += RUN * pitch)
        for (i64 at = 0; at < width; at += LANES) {
            Vec run = {0};
            for (i64 row = 0; row < min(rows, RUN); row++)
                run = add_square(run, load_upto(x + row * pitch + at, width - at, 0));
            totals[at / LANES] = accumulate(totals[at / LANES], run);
        }
    memcpy(sums, totals, width * sizeof(f64));
}

static void sum_blocks(const Squares *in, i64 begin, i64 end) {
    i64 blocks = ceil_div(in->length, in->block), strips = ceil_div(in->inner, STRIP);
    for (i64 item = begin; item < end; item++) {
        i64 block = item / strips, row = block % blocks * in->block, column = item % strips * STRIP;
        i64 rows = min(in->block, in->length - row);
        const T *x = in->x + (block / blocks * in->length + row) * in->inner + column;
        f64 *sums = in->sums + block * in->inner + column;
        if (in->inner == 1) *sums = sum_of_squares(x, rows);
        else sum_strip(x, sums, rows, min(STRIP, in->inner - column), in->inner);
    }
}

KERNEL(square_sums, Squares) {
    i64 items = args->outer * ceil_div(args->length, args->block) * ceil_div(args->inner, STRIP);
    i64 cost = min(args->block, args->length) * min(STRIP, args->inner);
    PARALLEL_FOR(items, grain_for(cost), sum_blocks, args);
}

// The two parts of each slice's factor, as [outer, inner], from those sums.
ARGUMENTS(Factors, const T *x; const f64 *sums; T *first; T *second; i64 outer; i64 length;
          i64 inner; i64 blocks; const f64 *limit; i64 divisor);

static void find_factors(const Factors *in, i64 begin, i64 end) {
    for (i64 slice = begin; slice < end; slice++) {
        i64 plane = slice / in->inner, column = slice % in->inner;
        f64 sum = 0;
        for (i64 k = 0; k < in->blocks; k++)
            sum += in->sums[(plane * in->blocks + k) * in->inner + column];
        const T *x = in->x + plane * in->length * in->inner + column;
        Norm norm = norm_of(sum, x, in->length, in->inner, *in->limit);
        Factor factor = slice_factor(*in->limit, norm, in->divisor);
        in->first[slice] = factor.first, in->second[slice] = factor.second;
    }
}

KERNEL(clip_factors, Factors) {
    PARALLEL_FOR(args->outer * args->inner, grain_for(32 + args->blocks), find_factors, args);
}

// One norm and one factor for several arrays, from the sums of all their blocks.
ARGUMENTS(Global, const T *const *arrays; const i64 *sizes; i64 count; const f64 *sums; i64 blocks;
          T *first; T *second; T *norm; const f64 *limit);

KERNEL(global_clip_factor, Global) {
    f64 sum = 0;
    for (i64 k = 0; k < args->blocks; k++) sum += args->sums[k];
    int exponent = rescaling_for(sum);
    if (exponent) sum = 0;
    for (i64 k = 0; exponent && k < args->count; k++)
        sum += rescaled_sum(args->arrays[k], args->sizes[k], 1, exponent);
    Norm norm = {sqrt(sum), exponent};
    Factor factor = factor_for(*args->limit, norm);
    *args->first = factor.first, *args->second = factor.second;
    *args->norm = ldexp(norm.root, exponent);
}
