// Products of floats, which stay in range on the way: mantissas and exponents are taken apart.
// Types: floats
#include <declops/formula.h>

// mantissa * 2^exponent, times 0 and infinity so many times. A NaN counts as one of each.
typedef struct {
    Vec mantissa;
    Mask exponent, zeros, infinities;
} Product;

enum { PARTS = 4 };

// This many mantissas below 2 can be multiplied without overflow.
#define RUN 64
// Counts are held at this, which is far out of any float's range and yet exact as a float.
#define MAX_COUNT (1 << 22)

INLINE Mask clamped(Mask x, Signed limit) {
    Mask is_high = x > limit, is_low = x < -limit;
    return (is_high & limit) | (is_low & -limit) | (~(is_high | is_low) & x);
}

INLINE Product split(Vec x) {
    const Bits exponent_bits = (Bits)splat(INFINITY);
    Mask is_tiny = absolute(x) < SMALLEST_NORMAL;
    Mask is_zero = ~(absolute(x) > 0), is_infinite = ~(absolute(x) < HIGHEST);
    Bits bits = (Bits)choose(is_tiny, x * (T)0x1p64, x);
    Mask biased = (Mask)((bits & exponent_bits) >> MANTISSA_BITS);
    Mask exponent = biased - EXPONENT_BIAS - (is_tiny & 64);
    return (Product){(Vec)((bits & ~exponent_bits) | (Bits)splat(1)),
                     exponent & ~(is_zero | is_infinite), is_zero & 1, is_infinite & 1};
}

INLINE Product product_of(Product a, Product b) {
    return (Product){a.mantissa * b.mantissa, a.exponent + b.exponent, a.zeros + b.zeros,
                     a.infinities + b.infinities};
}

// The same value, with a mantissa from 1 to 2.
INLINE Product normalised(Product p) {
    Product own = split(p.mantissa);
    return (Product){own.mantissa, clamped(p.exponent + own.exponent, MAX_COUNT),
                     clamped(p.zeros, MAX_COUNT), clamped(p.infinities, MAX_COUNT)};
}

INLINE Vec as_float(Mask x) { return (Vec)(x + (Mask)splat(ROUNDER)) - ROUNDER; }
INLINE Mask as_integer(Vec x) { return (Mask)(x + ROUNDER) - (Mask)splat(ROUNDER); }

INLINE Product from_parts(Vec mantissa, Vec exponent, Vec zeros, Vec infinities) {
    return (Product){mantissa, as_integer(exponent), as_integer(zeros), as_integer(infinities)};
}

INLINE Vec value_of(Product p) {
    Mask has_zero = p.zeros > 0, has_infinity = p.infinities > 0;
    // Each step is a normal power of two, and three reach past either end of the range.
    Mask left = p.exponent & ~(has_zero | has_infinity);
    Vec value = p.mantissa;
    UNROLL for (int k = 0; k < 3; k++) {
        Mask step = clamped(left, EXPONENT_BIAS - 4);
        value *= power_of_two(step), left -= step;
    }
    value *= choose(has_zero, splat(0), splat(1));
    return value * choose(has_infinity, splat(INFINITY), splat(1));
}

FORMULA(product_value, mantissa, exponent, zeros, infinities) {
    return value_of(from_parts(mantissa, exponent, zeros, infinities));
}

// `grad` times the product without its factor x.
FORMULA(product_of_others, mantissa, exponent, zeros, infinities, x, grad) {
    Product own = split(x);
    Product inverse = {splat(1), -own.exponent, -own.zeros, -own.infinities};
    Product all = from_parts(mantissa / own.mantissa, exponent, zeros, infinities);
    return value_of(product_of(product_of(all, inverse), split(grad)));
}

// Products lie in memory as [PARTS, count].
INLINE void store_parts(T *to, i64 count, i64 left, Product p) {
    Vec parts[] = {p.mantissa, as_float(p.exponent), as_float(p.zeros), as_float(p.infinities)};
    UNROLL for (int k = 0; k < PARTS; k++) store_upto(to + k * count, left, parts[k]);
}

// A block of factors within this ratio of 1 can be multiplied as they are.
#define BLOCK 8
#define MODERATE BY_PRECISION(0x1p15f, 0x1p120)

INLINE bool try_block(Product *product, const T *x, i64 step) {
    Vec block = load(x), low = absolute(block), high = low;
    UNROLL for (int k = 1; k < BLOCK; k++) {
        Vec factor = load(x + k * step);
        block *= factor;
        low = at_most(low, absolute(factor)), high = at_least(high, absolute(factor));
    }
    if (any_lane((low < 1 / MODERATE) | (high > MODERATE) | is_nan(block))) return false;
    *product = product_of(*product, split(block));
    return true;
}

// The factors are `count` vectors `step` apart, of `lanes` elements, and cut short at `end`.
INLINE Product multiply_vectors(const T *x, i64 count, i64 step, i64 lanes, i64 end) {
    Product product = split(splat(1));
    for (i64 first = 0; first < count; first += BLOCK) {
        i64 last = min(first + BLOCK, count);
        bool is_whole = last - first == BLOCK && min(lanes, end - (last - 1) * step) >= LANES;
        if (!(is_whole && try_block(&product, x + first * step, step)))
            for (i64 k = first; k < last; k++) {
                Vec factor = load_upto(x + k * step, min(lanes, end - k * step), 1);
                product = product_of(product, split(factor));
            }
        if (last % RUN == 0 || last == count) product = normalised(product);
    }
    return product;
}

// Over the middle axis of [outer, length, inner].
ARGUMENTS(Products, const T *x; T *parts; i64 outer; i64 length; i64 inner);

INLINE Mask added(Mask a, Mask b) { return a + b; }

static void multiply_rows(const Products *in, i64 row, i64 end) {
    for (i64 length = in->length; row < end; row++) {
        Product p = multiply_vectors(in->x + row * length, ceil_div(length, LANES), LANES, LANES,
                                     length);
        REDUCE_LANES(times, p.mantissa);
        REDUCE_LANES(added, p.exponent);
        REDUCE_LANES(added, p.zeros);
        REDUCE_LANES(added, p.infinities);
        store_parts(in->parts + row, in->outer, 1, normalised(p));
    }
}

// The items of the parallel loop are vectors of columns.
static void multiply_columns(const Products *in, i64 item, i64 end) {
    for (i64 across = ceil_div(in->inner, LANES); item < end; item++) {
        i64 plane = item / across, column = item % across * LANES, left = in->inner - column;
        const T *x = in->x + plane * in->length * in->inner + column;
        store_parts(in->parts + plane * in->inner + column, in->outer * in->inner, left,
                    multiply_vectors(x, in->length, in->inner, left, INT64_MAX));
    }
}

KERNEL(product_parts, Products) {
    if (args->inner == 1) PARALLEL_FOR(args->outer, grain_for(args->length), multiply_rows, args);
    else
        PARALLEL_FOR(args->outer * ceil_div(args->inner, LANES),
                     round_up(grain_for(LANES * args->length), 4), multiply_columns, args);
}

// Row r of x, which is [rows, width], is a factor of row ids[r] of the products.
ARGUMENTS(ProductsById, const T *x; const i64 *ids; T *parts; i64 rows; i64 groups; i64 width);

static void multiply_by_id(const ProductsById *in, i64 begin, i64 end) {
    i64 count = in->groups * in->width;
    for (i64 group = 0; group < in->groups; group++)
        for (i64 at = begin; at < end; at += LANES)
            store_parts(in->parts + group * in->width + at, count, end - at, split(splat(1)));
    // Neighbouring rows of one id are multiplied in registers.
    for (i64 row = 0, run; row < in->rows; row += run) {
        i64 most = min(RUN, in->rows - row);
        for (run = 1; run < most && in->ids[row + run] == in->ids[row];) run++;
        for (i64 at = begin; at < end; at += LANES) {
            T *to = in->parts + in->ids[row] * in->width + at;
            Vec old[PARTS];
            UNROLL for (int k = 0; k < PARTS; k++) old[k] = load_upto(to + k * count, end - at, 0);
            Product more = multiply_vectors(in->x + row * in->width + at, run, in->width, end - at,
                                            INT64_MAX);
            store_parts(to, count, end - at,
                        normalised(product_of(from_parts(old[0], old[1], old[2], old[3]), more)));
        }
    }
}

KERNEL(product_parts_by_id, ProductsById) {
    i64 grain = round_up(grain_for(args->rows), CACHE_LINE);
    PARALLEL_FOR(args->width, grain, multiply_by_id, args);
}
