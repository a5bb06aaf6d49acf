// What the kernels that search and select have in common.
#ifndef DECLOPS_ORDERING_H
#define DECLOPS_ORDERING_H

#include <declops/kernel.h>

// Whether x replaces the maximum so far. A tie does not, and the first NaN wins.
INLINE Mask beats(Vec x, Vec best) { return ~((x <= best) | is_nan(best)); }

// Bit k is set if the mask holds in lane k.
INLINE u64 lane_bits(Mask mask) {
#if VECTOR_BYTES == 32 && ELEMENT_BYTES == 4
    return _mm256_movemask_ps((__m256)mask);
#elif VECTOR_BYTES == 32 && ELEMENT_BYTES == 8
    return _mm256_movemask_pd((__m256d)mask);
#elif VECTOR_BYTES == 64 && ELEMENT_BYTES == 4
    return _mm512_movepi32_mask((__m512i)mask);
#elif VECTOR_BYTES == 64 && ELEMENT_BYTES == 8
    return _mm512_movepi64_mask((__m512i)mask);
#else
    u64 bits = 0;
    if (any_lane(mask))
        for (int lane = 0; lane < LANES; lane++) bits |= (u64)(mask[lane] & 1) << lane;
    return bits;
#endif
}

#endif
