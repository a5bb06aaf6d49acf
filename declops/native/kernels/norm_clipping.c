// Scaling slices down to a given 2-norm, along the middle axis of [outer, length, inner].
// Squares are summed in float64. If even that overflows or underflows, the slice is summed again
// at another scale.
// Types: floats
#include <declops/formula.h>
#include <declops/wide.h>

// root * 2^exponent
typedef struct {
    f64 root;
    int exponent;
} Norm;

// first * second, which may be too small for T itself.
typedef struct {
    T first, second;
} Factor;

#define RESCALING_EXPONENT 600
// The squares that underflow add nothing to a sum of at least this.
#define SMALLEST_SAFE_SUM 0x1p-900

INLINE Wide add_square(Wide total, Vec x) {
#if IS_DOUBLE
    return (Wide){{mul_add(x, x, total.part[0])}};
#else
    Wide wide = widen(x);
    UNROLL for (int k = 0; k < WIDE_PARTS; k++) total.part[k] += wide.part[k] * wide.part[k];
    return total;
#endif
}

INLINE f64 sum_of_squares(const T *x, i64 count) {
    Wide totals[4] = {0};
    i64 i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES)
        UNROLL for (int k = 0; k < 4; k++)
            totals[k] = add_square(totals[k], load(x + i + k * LANES));
    Wide total = wide_add(wide_add(totals[0], totals[1]), wide_add(totals[2], totals[3]));
    for (; i < count; i += LANES) total = add_square(total, load_upto(x + i, count - i, 0));
    return wide_lane_sum(total);
}

// The exponent at which a slice must be summed again, or 0 if its plain sum will do.
INLINE int rescaling_for(f64 sum) {
    if (!IS_DOUBLE) return 0;
    return sum == INFINITY ? RESCALING_EXPONENT : sum < SMALLEST_SAFE_SUM ? -RESCALING_EXPONENT : 0;
}

static f64 rescaled_sum(const T *x, i64 count, i64 stride, int exponent) {
    f64 scale = ldexp(1, -exponent), sum = 0;
    for (i64 k = 0; k < count; k++) sum += (x[k * stride] * scale) * (x[k * stride] * scale);
    return sum;
}

// The norm of a slice with that plain sum; exact if it can matter beside `limit`.
INLINE Norm norm_of(f64 sum, const T *x, i64 count, i64 stride, f64 limit) {
    int exponent = rescaling_for(sum);
    if (exponent < 0 && limit * limit > 2 * SMALLEST_SAFE_SUM) exponent = 0;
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

// y = x * factor, while as many elements from `next` on are fetched into the cache.
INLINE void write_scaled(T *y, const T *x, i64 count, Factor factor, const T *next) {
    for (i64 i = 0; i < count; i += LANES) {
        __builtin_prefetch(next + i);
        Vec scaled = load_upto(x + i, count - i, 0) * factor.first * factor.second;
        store_upto(y + i, count - i, scaled);
    }
}

// Rows that stay in a cache between their two passes. With `grad`, y is the gradient.
ARGUMENTS(Rows, const T *x; const T *grad; T *y; i64 rows; i64 length; f64 limit; i64 divisor);

// (grad - u * sum(u * grad)) * factor, where u is the unit vector along x.
static void pull_back_row(const T *x, const T *grad, T *y, i64 length, Norm norm, Factor factor) {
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

static void clip_rows(const Rows *args, i64 begin, i64 end) {
    Rows in = *args;
    for (i64 at = begin * in.length; at < end * in.length; at += in.length) {
        const T *x = in.x + at;
        Norm norm = norm_of(sum_of_squares(x, in.length), x, in.length, 1, in.limit);
        Factor factor = slice_factor(in.limit, norm, in.divisor);
        if (!in.grad) {
            write_scaled(in.y + at, x, in.length, factor, x + in.length);
        } else if (isfinite(norm.root) && ldexp(norm.root, norm.exponent) <= in.limit) {
            memcpy(in.y + at, in.grad + at, in.length * sizeof(T));
        } else {
            pull_back_row(x, in.grad + at, in.y + at, in.length, norm, factor);
        }
    }
}

KERNEL(clip_rows, Rows) { PARALLEL_FOR(args->rows, grain_for(16 + args->length), clip_rows, args); }

// sums[outer, blocks, inner] gets the sum of the squares in each `block` steps along the slices.
ARGUMENTS(Squares, const T *x; f64 *sums; i64 outer; i64 length; i64 inner; i64 block);

#define STRIP_VECTORS 256
#define STRIP (STRIP_VECTORS * LANES)

static void sum_strip(const T *x, f64 *sums, i64 rows, i64 width, i64 pitch) {
    Wide totals[STRIP_VECTORS];
    memset(totals, 0, ceil_div(width, LANES) * sizeof(Wide));
    for (i64 row = 0; row < rows; row++, x += pitch)
        for (i64 k = 0; k * LANES < width; k++)
            totals[k] = add_square(totals[k], load_upto(x + k * LANES, width - k * LANES, 0));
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
          i64 inner; i64 blocks; f64 limit; i64 divisor);

static void find_factors(const Factors *in, i64 begin, i64 end) {
    for (i64 slice = begin; slice < end; slice++) {
        i64 plane = slice / in->inner, column = slice % in->inner;
        f64 sum = 0;
        for (i64 k = 0; k < in->blocks; k++)
            sum += in->sums[(plane * in->blocks + k) * in->inner + column];
        const T *x = in->x + plane * in->length * in->inner + column;
        Norm norm = norm_of(sum, x, in->length, in->inner, in->limit);
        Factor factor = slice_factor(in->limit, norm, in->divisor);
        in->first[slice] = factor.first, in->second[slice] = factor.second;
    }
}

KERNEL(clip_factors, Factors) {
    PARALLEL_FOR(args->outer * args->inner, grain_for(32 + args->blocks), find_factors, args);
}

// Applies a factor to each of `rows` long rows.
ARGUMENTS(Scaling, const T *x; const T *first; const T *second; T *y; i64 rows; i64 length);

static void scale_range(const Scaling *in, i64 begin, i64 end) {
    for (i64 count; begin < end; begin += count) {
        i64 row = begin / in->length;
        const T *x = in->x + begin;
        count = min(end, (row + 1) * in->length) - begin;
        Factor factor = {in->first[row], in->second[row]};
        write_scaled(in->y + begin, x, count, factor, x + 2048 / ELEMENT_BYTES);
    }
}

KERNEL(scale_rows, Scaling) {
    PARALLEL_FOR(args->rows * args->length, grain_for(1), scale_range, args);
}

// One norm and one factor for several arrays, from the sums of all their blocks.
ARGUMENTS(Global, const T *const *arrays; const i64 *sizes; i64 count; const f64 *sums; i64 blocks;
          T *first; T *second; T *norm; f64 limit);

KERNEL(global_clip_factor, Global) {
    f64 sum = 0;
    for (i64 k = 0; k < args->blocks; k++) sum += args->sums[k];
    int exponent = rescaling_for(sum);
    if (exponent) sum = 0;
    for (i64 k = 0; exponent && k < args->count; k++)
        sum += rescaled_sum(args->arrays[k], args->sizes[k], 1, exponent);
    Norm norm = {sqrt(sum), exponent};
    Factor factor = factor_for(args->limit, norm);
    *args->first = factor.first, *args->second = factor.second;
    *args->norm = ldexp(norm.root, exponent);
}
