// Vec, one register of T. Arithmetic and comparisons are C's operators; the rest is here.
#ifndef DECLOPS_VECTOR_H
#define DECLOPS_VECTOR_H

#include "element.h"

#define LANES (VECTOR_BYTES / ELEMENT_BYTES)
#define PER_LINE (CACHE_LINE / ELEMENT_BYTES)

typedef T Vec __attribute__((vector_size(VECTOR_BYTES)));
typedef Unsigned Bits __attribute__((vector_size(VECTOR_BYTES)));
// What a comparison gives: all ones in the lanes where it holds.
typedef Signed Mask __attribute__((vector_size(VECTOR_BYTES)));

#if defined(X86_PREFIX) && IS_DOUBLE
#define X86(name) PASTE(X86_PREFIX, name##_pd)
#elif defined(X86_PREFIX) && IS_FLOAT
#define X86(name) PASTE(X86_PREFIX, name##_ps)
#elif defined(DECLOPS_NEON) && IS_FLOAT
#define NEON(name) TYPED(name)
#endif

// EACH_LANE(f, a) is f(0, a), f(1, a), ...: the indices of a shuffle, or a constant vector.
#define LANES_2(f, a, i) f((i), a), f((i) + 1, a)
#define LANES_4(f, a, i) LANES_2(f, a, i), LANES_2(f, a, (i) + 2)
#define LANES_8(f, a, i) LANES_4(f, a, i), LANES_4(f, a, (i) + 4)
#define LANES_16(f, a, i) LANES_8(f, a, i), LANES_8(f, a, (i) + 8)
#define LANES_32(f, a, i) LANES_16(f, a, i), LANES_16(f, a, (i) + 16)
#define LANES_64(f, a, i) LANES_32(f, a, i), LANES_32(f, a, (i) + 32)
#if LANES == 2
#define EACH_LANE(f, a) LANES_2(f, a, 0)
#elif LANES == 4
#define EACH_LANE(f, a) LANES_4(f, a, 0)
#elif LANES == 8
#define EACH_LANE(f, a) LANES_8(f, a, 0)
#elif LANES == 16
#define EACH_LANE(f, a) LANES_16(f, a, 0)
#elif LANES == 32
#define EACH_LANE(f, a) LANES_32(f, a, 0)
#else
#define EACH_LANE(f, a) LANES_64(f, a, 0)
#endif
#define LANE_SAME(i, a) (a)
#define LANE_PLUS(i, a) ((i) + (a))
#define LANE_XOR(i, a) (((i) ^ (a)) % LANES)

// The lanes of `a` and then of `b` that have these numbers, which are constants.
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define PLACES_IN(a) __typeof__(((a) < (a))[0]) __attribute__((vector_size(sizeof(a))))
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (PLACES_IN(a)){__VA_ARGS__})
#endif

INLINE Vec splat(T value) { return (Vec){EACH_LANE(LANE_SAME, value)}; }
INLINE Mask lane_numbers(void) { return (Mask){EACH_LANE(LANE_PLUS, 0)}; }
// True in the first `count` lanes, for 0 <= count <= LANES.
INLINE Mask first_lanes(i64 count) { return lane_numbers() < (Signed)count; }

INLINE Vec choose(Mask condition, Vec if_true, Vec if_false) {
    return (Vec)((condition & (Mask)if_true) | (~condition & (Mask)if_false));
}
INLINE Vec zero_unless(Mask condition, Vec x) { return (Vec)(condition & (Mask)x); }
#if IS_FLOAT
INLINE Mask is_nan(Vec x) { return x != x; }
#else
INLINE Mask is_nan(Vec x) { return (Mask)x & 0; }
#endif

INLINE bool any_lane(Mask mask) {
#if VECTOR_BYTES == 64
    return _mm512_movepi8_mask((__m512i)mask) != 0;
#elif VECTOR_BYTES == 32
    return _mm256_movemask_epi8((__m256i)mask) != 0;
#else
    typedef u64 Halves __attribute__((vector_size(16)));
    return (((Halves)mask)[0] | ((Halves)mask)[1]) != 0;
#endif
}

// Memory. Only `stream` needs an aligned address.

typedef Vec UnalignedVec __attribute__((aligned(1)));
INLINE Vec load(const T *from) { return *(const UnalignedVec *)from; }
INLINE void store(T *to, Vec x) { *(UnalignedVec *)to = x; }

// For a loaded vector with several uses. GCC would load it again for each, which is slow if it lies
// across two cache lines.
INLINE Vec in_register(Vec x) {
#if VECTOR_BYTES > 16
    __asm__("" : "+v"(x));
#endif
    return x;
}

// The first `count` (0 to LANES) elements, and `fill` in the other lanes.
INLINE Vec load_first(const T *from, i64 count, T fill) {
#if defined(X86) && VECTOR_BYTES == 64
    return X86(mask_loadu)(splat(fill), (1u << count) - 1, from);
#elif defined(X86) && VECTOR_BYTES == 32
    Mask wanted = first_lanes(count);
    return choose(wanted, X86(maskload)(from, (__m256i)wanted), splat(fill));
#else
    Vec x = splat(fill);
    for (int lane = 0; lane < LANES && lane < count; lane++) x[lane] = from[lane];
    return x;
#endif
}

INLINE void store_first(T *to, i64 count, Vec x) {
#if defined(X86) && VECTOR_BYTES == 64
    X86(mask_storeu)(to, (1u << count) - 1, x);
#else  // AVX2's masked store is microcoded on AMD, and slower than these pieces.
    const T *from = (const T *)&x;
    UNROLL for (int piece = LANES; piece > 0; piece /= 2) {
        if (count & piece) {
            memcpy(to, from, piece * sizeof(T));
            to += piece, from += piece;
        }
    }
#endif
}

// A whole vector if `left` elements allow it, else those that are left.
INLINE Vec load_upto(const T *from, i64 left, T fill) {
    return __builtin_expect(left >= LANES, 1) ? load(from) : load_first(from, left, fill);
}
INLINE void store_upto(T *to, i64 left, Vec x) {
    if (__builtin_expect(left >= LANES, 1)) store(to, x);
    else store_first(to, left, x);
}

// A store past the caches, which spares reading the old contents of a result that is too large
// to stay in them. A task that streams ends with `finish_streaming`.
#define STREAMING_BYTES (24 << 20)
INLINE void stream(T *to, Vec x) {
#if VECTOR_BYTES == 64
    _mm512_stream_si512((void *)to, (__m512i)x);
#elif VECTOR_BYTES == 32
    _mm256_stream_si256((void *)to, (__m256i)x);
#else
    store(to, x);
#endif
}
INLINE void finish_streaming(void) {
#ifdef X86_PREFIX
    _mm_sfence();
#endif
}

// Arithmetic.

// a * b + c, rounded once where the instruction set can.
INLINE Vec mul_add(Vec a, Vec b, Vec c) {
#if defined(X86) && HAS_FMA
    return X86(fmadd)(a, b, c);
#elif defined(NEON)
    return NEON(vfmaq)(c, a, b);
#else
    return a * b + c;
#endif
}

#if VECTOR_BYTES > 16 && !IS_FLOAT && (ELEMENT_BYTES < 8 || VECTOR_BYTES == 64)
typedef long long X86Integers __attribute__((vector_size(VECTOR_BYTES)));
#define X86_INTEGER(name, a, b)                                                                  \
    ((Vec)PASTE(X86_PREFIX, PASTE(name##_ep, ELEMENT))((X86Integers)(a), (X86Integers)(b)))
#endif

// One-sided clamps, which give `x` if either operand is NaN.
INLINE Vec at_least(Vec x, Vec low) {
#ifdef X86
    return X86(max)(low, x);
#elif defined(X86_INTEGER)
    return X86_INTEGER(max, low, x);
#else
    return choose(x < low, low, x);
#endif
}
INLINE Vec at_most(Vec x, Vec high) {
#ifdef X86
    return X86(min)(high, x);
#elif defined(X86_INTEGER)
    return X86_INTEGER(min, high, x);
#else
    return choose(x > high, high, x);
#endif
}
INLINE Vec clamp(Vec x, Vec low, Vec high) { return at_most(at_least(x, low), high); }

// `value`, or NaN in the lanes where `x` is.
INLINE Vec nan_where(Vec x, Vec value) { return (Vec)((Mask)value | is_nan(x)); }
// NaN if either operand is.
INLINE Vec maximum(Vec a, Vec b) { return nan_where(b, at_least(a, b)); }
INLINE Vec minimum(Vec a, Vec b) { return nan_where(b, at_most(a, b)); }

INLINE Vec absolute(Vec x) {
#if IS_FLOAT
    return (Vec)((Bits)x & ~(Bits)splat((T)-0.0));
#else
    return choose(x < splat(0), -x, x);
#endif
}

// Across lanes. Each gives its result in every lane, combined in a fixed order.

#define SWAP_LANES(x, distance) SHUFFLE(x, x, EACH_LANE(LANE_XOR, distance))
#define REDUCE_LANES(combine, x)                                                                 \
    do {                                                                                         \
        if (LANES > 32) x = combine(x, SWAP_LANES(x, 32));                                       \
        if (LANES > 16) x = combine(x, SWAP_LANES(x, 16));                                       \
        if (LANES > 8) x = combine(x, SWAP_LANES(x, 8));                                         \
        if (LANES > 4) x = combine(x, SWAP_LANES(x, 4));                                         \
        if (LANES > 2) x = combine(x, SWAP_LANES(x, 2));                                         \
        x = combine(x, SWAP_LANES(x, 1));                                                        \
    } while (0)

INLINE Vec plus(Vec a, Vec b) { return a + b; }
INLINE Vec times(Vec a, Vec b) { return a * b; }
INLINE Vec lane_sum(Vec x) {
    REDUCE_LANES(plus, x);
    return x;
}
INLINE Vec lane_maximum(Vec x) {
    REDUCE_LANES(maximum, x);
    return x;
}
INLINE Vec lane_minimum(Vec x) {
    REDUCE_LANES(minimum, x);
    return x;
}

// Transposes a square of LANES vectors, by exchanging its off-diagonal blocks at every scale.
#define LANE_UPPER(i, size) ((i) & (size) ? LANES + (i) - (size) : (i))
#define LANE_LOWER(i, size) ((i) & (size) ? LANES + (i) : ((i) + (size)) % LANES)
#define EXCHANGE_BLOCKS(rows, size)                                                              \
    UNROLL for (int i = 0; i + size < LANES; i++) {                                              \
        if (i & size) continue;                                                                  \
        Vec upper = rows[i], lower = rows[i + size];                                             \
        rows[i] = SHUFFLE(upper, lower, EACH_LANE(LANE_UPPER, size));                            \
        rows[i + size] = SHUFFLE(upper, lower, EACH_LANE(LANE_LOWER, size));                     \
    }
#if LANES <= 16
INLINE void transpose_square(Vec rows[LANES]) {
    EXCHANGE_BLOCKS(rows, 1)
    EXCHANGE_BLOCKS(rows, 2)
    EXCHANGE_BLOCKS(rows, 4)
    EXCHANGE_BLOCKS(rows, 8)
}
#endif

#endif
