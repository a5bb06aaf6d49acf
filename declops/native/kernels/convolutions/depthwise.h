// Convolutions of each channel by itself. Lanes hold channels, so the data is channels-last; of
// planar data, a thread transposes a few planes at a time in its scratch.
//
// Small groups of channels are done so too. Within a group of 2^n, channel c meets the channels
// c ^ swap, for each `swap` below that. Each swap is then one more set of taps, on swapped lanes.
#ifndef DECLOPS_CONVOLUTION_DEPTHWISE_H
#define DECLOPS_CONVOLUTION_DEPTHWISE_H

#include "../common/transposing.h"
#include "windows.h"
#include "streams.h"

#define VECTORS 2
#define PLANES (VECTORS * LANES)
#define TAPS 3  // of one row, which share the loads of its pixels

#define EACH_VECTOR UNROLL for (int v = 0, j = 0; v < vectors; v++, j += LANES)

#if VECTOR_BYTES > 16
#define MAX_GROUP LANES
INLINE Vec swapped(Vec x, i64 swap) {
    typedef i32 Words __attribute__((vector_size(VECTOR_BYTES)));
    const i32 distance = (i32)swap * (ELEMENT_BYTES / 4);
#if VECTOR_BYTES == 64
    Words places = (Words){LANES_16(LANE_PLUS, 0, 0)} ^ distance;
    return (Vec)_mm512_permutexvar_epi32((__m512i)places, (__m512i)x);
#else
    Words places = (Words){LANES_8(LANE_PLUS, 0, 0)} ^ distance;
    return (Vec)_mm256_permutevar8x32_epi32((__m256i)x, (__m256i)places);
#endif
}
#else
#define MAX_GROUP 1
INLINE Vec swapped(Vec x, i64 swap __attribute__((unused))) { return x; }
#endif

#endif
