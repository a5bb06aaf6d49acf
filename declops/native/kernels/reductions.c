// What the reductions and their gradients do beside folding.
// Types: floats
#include <declops/formula.h>

// Pooling the moments of pieces. An infinite mean stays so, and its variance is already NaN.
FORMULA(distance_from, common, centre, distance) {
    Vec apart = (centre - common) + distance;
    return zero_unless(absolute(common) < HIGHEST, apart);
}
FORMULA(pooled_squares, squares, count, apart, distance) {
    return mul_add(count * (apart - distance), apart - distance, squares);
}

FORMULA(where_tied, x, extreme, value) {
    return nan_where(extreme, zero_unless(x == extreme, value));
}

ARGUMENTS(Others, const T *x; T *y; i64 rows; i64 length);

// The product of what comes before an element times that of what comes after it.
static void multiply_others(const Others *args, i64 begin, i64 end) {
    for (i64 row = begin, length = args->length; row < end; row++) {
        const T *x = args->x + row * length;
        T *y = args->y + row * length;
        f64 before = 1, after = 1;
        for (i64 k = 0; k < length; before *= x[k++]) y[k] = before;
        for (i64 k = length - 1; k >= 0; after *= x[k--]) y[k] *= after;
    }
}

KERNEL(product_of_others, Others) {
    PARALLEL_FOR(args->rows, grain_for(8 * args->length), multiply_others, args);
}
