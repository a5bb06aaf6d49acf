// Wide: the lanes of a float Vec in float64, for totals that must keep absorbing small terms.
#ifndef DECLOPS_WIDE_H
#define DECLOPS_WIDE_H

#include "vector.h"

#define WIDE_PARTS (8 / ELEMENT_BYTES)

typedef f64 Doubles __attribute__((vector_size(VECTOR_BYTES)));

// Separate registers, because GCC keeps an oversized vector in memory across a loop.
typedef struct {
    Doubles part[WIDE_PARTS];
} Wide;

typedef union {
    Wide wide;
    f64 lanes __attribute__((vector_size(LANES * sizeof(f64))));
} WideLanes;

INLINE Wide widen(Vec x) {
#if !IS_DOUBLE && VECTOR_BYTES == 64
    return (Wide){{_mm512_cvtps_pd(_mm512_castps512_ps256(x)),
                   _mm512_cvtps_pd(_mm512_extractf32x8_ps(x, 1))}};
#elif !IS_DOUBLE && VECTOR_BYTES == 32
    return (Wide){{_mm256_cvtps_pd(_mm256_castps256_ps128(x)),
                   _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1))}};
#else
    WideLanes result;
    result.lanes = __builtin_convertvector(x, __typeof__(result.lanes));
    return result.wide;
#endif
}

INLINE Vec narrow(Wide x) {
#if !IS_DOUBLE && VECTOR_BYTES == 64
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(x.part[0])),
                              _mm512_cvtpd_ps(x.part[1]), 1);
#elif !IS_DOUBLE && VECTOR_BYTES == 32
    return _mm256_set_m128(_mm256_cvtpd_ps(x.part[1]), _mm256_cvtpd_ps(x.part[0]));
#else
    return __builtin_convertvector((WideLanes){x}.lanes, Vec);
#endif
}

INLINE Wide wide_splat(f64 value) {
    Wide x;
    UNROLL for (int k = 0; k < WIDE_PARTS; k++) x.part[k] = value - (Doubles){0};
    return x;
}

INLINE Wide wide_add(Wide a, Wide b) {
    UNROLL for (int k = 0; k < WIDE_PARTS; k++) a.part[k] += b.part[k];
    return a;
}

INLINE Wide accumulate(Wide total, Vec term) { return wide_add(total, widen(term)); }

INLINE f64 wide_lane_sum(Wide x) {
    Doubles sums = WIDE_PARTS == 1 ? x.part[0] : x.part[0] + x.part[WIDE_PARTS - 1];
    UNROLL for (int width = VECTOR_BYTES / 16; width > 0; width /= 2)
        UNROLL for (int lane = 0; lane < width; lane++) sums[lane] += sums[lane + width];
    return sums[0];
}

#endif
