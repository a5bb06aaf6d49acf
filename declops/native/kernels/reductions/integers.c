// Reductions of integers. Their order does not matter, so the compiler vectorises plain loops.
// Sums and products have 64 bits and wrap around; maxima and minima keep the type.
// Types: integers
#include "pass.h"

#define DEFINE_REDUCER(name, Result, identity, combined)                                         \
    static void name(const Pass *args, i64 group, i64 end) {                                     \
        const Pass pass = *args;                                                                 \
        const T *elements = pass.x;                                                              \
        for (Tile tile; group < end; group += tile.groups) {                                     \
            tile = tile_at(&pass, group, end);                                                   \
            Result *restrict y = (Result *)pass.y + group;                                       \
            if (pass.width == 1) {                                                               \
                for (i64 g = 0; g < tile.groups; g++) {                                          \
                    Result total = identity;                                                     \
                    const T *x = elements + tile.start;                                          \
                    for (i64 k = 0, length = take_piece(&pass, &tile); k < length; k++)          \
                        total = combined(total, x[k]);                                           \
                    y[g] = total;                                                                \
                }                                                                                \
                continue;                                                                        \
            }                                                                                    \
            for (i64 g = 0; g < tile.groups; g++) y[g] = identity;                               \
            for (i64 row = 0; row < tile.left; row += pass.width)                                \
                for (i64 g = 0; g < min(tile.groups, tile.left - row); g++)                      \
                    y[g] = combined(y[g], elements[tile.start + row + g]);                       \
        }                                                                                        \
    }

INLINE u64 add(u64 total, T x) { return total + (u64)x; }
INLINE T larger(T a, T b) { return a > b ? a : b; }
INLINE T smaller(T a, T b) { return a < b ? a : b; }

DEFINE_REDUCER(find_sums, u64, 0, add)
DEFINE_REDUCER(find_maxima, T, LOWEST, larger)
DEFINE_REDUCER(find_minima, T, HIGHEST, smaller)

// Narrow types are widened before a product.
#if ELEMENT_BYTES == 8
INLINE u64 multiply(u64 total, T x) { return total * (u64)x; }
DEFINE_REDUCER(find_products, u64, 1, multiply)
#endif

KERNEL(reduce, Pass) {
    void (*task)(const Pass *, i64, i64) = args->reducer == MAXIMUM ? find_maxima : find_minima;
    if (args->reducer == SUM) task = find_sums;
#if ELEMENT_BYTES == 8
    if (args->reducer == PRODUCT) task = find_products;
#endif
    PARALLEL_FOR(group_count(args), group_grain(args), task, args);
}
