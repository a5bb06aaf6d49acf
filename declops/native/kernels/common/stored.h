// Reading arrays in the formats that they are stored in, and widening them to T in registers.
#ifndef DECLOPS_STORED_H
#define DECLOPS_STORED_H

#include <declops/kernel.h>

// PLAIN is T itself. INT4 has two signed numbers in a byte, the first in its low half.
// Where T is an integer, it is a pair of i16, and INT8 widens two bytes to one such pair.
enum { PLAIN, FLOAT16, BFLOAT16, INT8, INT4 };

#define HAS_NARROW_FLOATS (IS_FLOAT && !IS_DOUBLE)

INLINE i64 bytes_of(i64 format, i64 count) {
    if (format == PLAIN) return count * ELEMENT_BYTES;
    if (format == INT4) return (count + 1) >> 1;
    return format == INT8 && IS_FLOAT ? count : 2 * count;
}

// GCC would widen each half of a vector apart.
#if VECTOR_BYTES == 64 && ELEMENT_BYTES == 4
INLINE Mask load_u16(const void *x) { return (Mask)_mm512_cvtepu16_epi32(_mm256_loadu_si256(x)); }
INLINE Mask load_i8(const void *x) { return (Mask)_mm512_cvtepi8_epi32(_mm_loadu_si128(x)); }
INLINE Mask load_pairs(const void *x) { return (Mask)_mm512_cvtepi8_epi16(_mm256_loadu_si256(x)); }
#elif VECTOR_BYTES == 32 && ELEMENT_BYTES == 4
INLINE Mask load_u16(const void *x) { return (Mask)_mm256_cvtepu16_epi32(_mm_loadu_si128(x)); }
INLINE Mask load_i8(const void *x) { return (Mask)_mm256_cvtepi8_epi32(_mm_loadl_epi64(x)); }
INLINE Mask load_pairs(const void *x) { return (Mask)_mm256_cvtepi8_epi16(_mm_loadu_si128(x)); }
#else
#define WIDENING(name, Narrow, Wide, count)                                                      \
    INLINE Mask name(const void *x) {                                                            \
        typedef Narrow From __attribute__((vector_size(count * sizeof(Narrow)), aligned(1)));    \
        typedef Wide To __attribute__((vector_size(VECTOR_BYTES)));                              \
        return (Mask)__builtin_convertvector(*(const From *)x, To);                              \
    }
WIDENING(load_u16, u16, Signed, LANES)
WIDENING(load_i8, i8, Signed, LANES)
WIDENING(load_pairs, i8, i16, VECTOR_BYTES / 2)
#endif

#if HAS_NARROW_FLOATS
INLINE Vec load_float16(const void *from) {
#if VECTOR_BYTES == 64
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
#elif VECTOR_BYTES == 32
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
#elif defined(DECLOPS_NEON)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#else
    Mask bits = load_u16(from), size = bits & 0x7fff;
    Mask finite = (Mask)((Vec)(size << 13) * 0x1p112f);
    return (Vec)(finite | ((size >= 0x7c00) & 0x7f800000) | (Mask)((Bits)(bits ^ size) << 16));
#endif
}

#if VECTOR_BYTES > 16
INLINE void store_float16(void *to, Vec x) {
    __auto_type rounded = PASTE(X86_PREFIX, cvtps_ph)(x, _MM_FROUND_TO_NEAREST_INT);
    memcpy(to, &rounded, sizeof rounded);
}
#endif

// Every lane takes the word that holds its number, and shifts that to the top.
#define LANE_TO_TOP(i, unused) (28 - (i) % 8 * 4)
#define LANE_WORD(i, words) words[(i) / 8]
INLINE Mask load_i4(const char *from) {
    u32 words[(LANES + 7) / 8] = {0};
    memcpy(words, from, LANES / 2);
    return (Mask)((Bits){EACH_LANE(LANE_WORD, words)} << (Bits){EACH_LANE(LANE_TO_TOP, 0)}) >> 28;
}
#endif

// The vector from element `at` on. It is quick where the format is a constant.
INLINE Vec load_stored(i64 format, const void *data, i64 at) {
    const char *from = (const char *)data + bytes_of(format, at);
#if HAS_NARROW_FLOATS
    if (format == FLOAT16) return load_float16(from);
    if (format == BFLOAT16) return (Vec)((Bits)load_u16(from) << 16);
    if (format == INT8) return __builtin_convertvector(load_i8(from), Vec);
    if (format == INT4) return __builtin_convertvector(load_i4(from), Vec);
#elif !IS_FLOAT
    if (format == INT8) return (Vec)load_pairs(from);
#endif
    return load((const T *)from);
}

static __attribute__((noinline, unused)) Vec load_stored_end(i64 format, const void *data, i64 at,
                                                             i64 count) {
    _Alignas(T) char padded[VECTOR_BYTES] = {0};
    memcpy(padded, (const char *)data + bytes_of(format, at), bytes_of(format, count));
    return zero_unless(first_lanes(count), load_stored(format, padded, 0));
}

// With zeros after the `left` elements that remain.
INLINE Vec load_stored_upto(i64 format, const void *data, i64 at, i64 left) {
    if (format == PLAIN) return load_upto((const T *)data + at, left, 0);
    if (__builtin_expect(left < LANES, 0)) return load_stored_end(format, data, at, left);
    return load_stored(format, data, at);
}

// One element of a format of floats.
INLINE T stored_element(i64 format, const void *data, i64 at) {
    if (!HAS_NARROW_FLOATS || format == PLAIN) return ((const T *)data)[at];
    u16 alone[LANES] = {((const u16 *)data)[at]};
    return load_stored(format == FLOAT16 ? FLOAT16 : BFLOAT16, alone, 0)[0];
}

// Calls `f(format, ...)` with a format of floats as a constant.
#define WITH_FLOAT_FORMAT(format, f, ...)                                                        \
    (!HAS_NARROW_FLOATS || (format) == PLAIN ? f(PLAIN, __VA_ARGS__)                             \
     : (format) == FLOAT16                   ? f(FLOAT16, __VA_ARGS__)                           \
                                             : f(BFLOAT16, __VA_ARGS__))

#endif
