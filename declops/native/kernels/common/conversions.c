// Conversions from T to every type. Floats saturate on their way to an integer, and NaN gives 0.
// Types: numbers
#include <declops/formula.h>

#include "stored.h"

#if IS_FLOAT
// `highest` may round up to a power of two in T, so the test for it includes equality.
#define SATURATING(name, Target, lowest, highest)                                                \
    SCALAR_FORMULA(Target, name, x) {                                                            \
        bool too_high = x >= (T)highest;                                                         \
        Target fitted = (Target)(x < (T)lowest ? (T)lowest : too_high || x != x ? 0 : x);        \
        return too_high ? highest : fitted;                                                      \
    }
#define TO_INTEGER(Target, lowest, highest) SATURATING(to_##Target, Target, lowest, highest)
// Where T holds both bounds, clamping will do.
#define TO_NARROW(Target, lowest, highest)                                                       \
    ROW(to_##Target, x) {                                                                        \
        EACH_GROUP(Target, VECTOR_BYTES / sizeof(Target), x) {                                   \
            _Alignas(Vec) T fitted[GROUP];                                                       \
            UNROLL for (int k = 0; k < GROUP; k += LANES) {                                      \
                Vec x = load(from0 + k);                                                         \
                store(fitted + k, clamp(zero_unless(x == x, x), splat(lowest), splat(highest))); \
            }                                                                                    \
            VECTORISED for (int i = 0; i < GROUP; i++) to[i] = (Target)(i32)fitted[i];           \
        }                                                                                        \
    }
TO_NARROW(i8, INT8_MIN, INT8_MAX)
TO_NARROW(i16, INT16_MIN, INT16_MAX)
TO_INTEGER(i32, INT32_MIN, INT32_MAX)
#if VECTOR_BYTES == 32  // which converts whole vectors only to i32
SATURATING(any_to_i64, i64, INT64_MIN, INT64_MAX)
ROW(to_i64, x) {
    EACH_GROUP(i64, LANES, x) {
        if (any_lane(~(absolute(load(from0)) < 0x1p31f)))
            for (int i = 0; i < GROUP; i++) to[i] = any_to_i64_of(from0[i]);
        else VECTORISED for (int i = 0; i < GROUP; i++) to[i] = (i32)from0[i];
    }
}
#else
TO_INTEGER(i64, INT64_MIN, INT64_MAX)
#endif
#else
// An integer keeps its low bits, so the unsigned targets serve the signed ones too.
#define TO_INTEGER(Target, lowest, highest)                                                      \
    SCALAR_FORMULA(Target, to_##Target, x) { return (Target)x; }
#define TO_NARROW TO_INTEGER
#endif
TO_NARROW(u8, 0, UINT8_MAX)
TO_NARROW(u16, 0, UINT16_MAX)
TO_INTEGER(u32, 0, UINT32_MAX)
TO_INTEGER(u64, 0, UINT64_MAX)

SCALAR_FORMULA(u8, to_bool, x) { return x != 0; }
SCALAR_FORMULA(f32, to_f32, x) { return (f32)x; }
SCALAR_FORMULA(f64, to_f64, x) { return (f64)x; }

typedef union {
    f32 value;
    u32 bits;
} Single;

// Rounding to odd first makes two roundings give the result of one.
INLINE Single rounded_to_odd(T x) {
    Single single = {(f32)x};
    if (ELEMENT_BYTES > 2 && !HAS_NARROW_FLOATS) {
        single.bits -= fabs(single.value) > fabs((f64)x);
        single.bits |= single.value != (f64)x;
    }
    return single;
}

// In a chain, 16-bit floats are read and written in bursts, which the processor does not foresee.
#define AHEAD 1024

// The next two give the nearest such number, as its bits.

SCALAR_FORMULA(u16, to_bf16, x) {
    u32 bits = rounded_to_odd(x).bits;
    return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#if VECTOR_BYTES > 16
// Only within float16's range, where it is enough to cut a float64 short.
INLINE f32 roughly_to_odd(T x) {
#if IS_DOUBLE
    const u64 lost = ((u64)1 << (52 - 23)) - 1;
    u64 bits;
    memcpy(&bits, &x, sizeof x);
    bits = (bits | ((bits & lost) + lost)) & ~lost;
    memcpy(&x, &bits, sizeof x);
#endif
    return (f32)x;
}

ROW(to_f16, x) {
    typedef f32 Singles __attribute__((vector_size(VECTOR_BYTES)));
    enum { WIDTH = VECTOR_BYTES / sizeof(f32) };
    EACH_GROUP(u16, LANES > 2 * WIDTH ? LANES : 2 * WIDTH, x) {
        _Alignas(Singles) f32 singles[GROUP];
        VECTORISED for (int i = 0; i < GROUP; i++) singles[i] = roughly_to_odd(from0[i]);
        __builtin_prefetch(to + AHEAD, 1);
        UNROLL for (int k = 0; k < GROUP; k += WIDTH) {
            __auto_type rounded = PASTE(X86_PREFIX, cvtps_ph)(*(Singles *)(singles + k), 0);
            memcpy(to + k, &rounded, sizeof rounded);
        }
    }
}
#else
SCALAR_FORMULA(u16, to_f16, x) {
    Single single = rounded_to_odd(x);
    u32 sign = single.bits >> 16 & 0x8000, size = single.bits & 0x7fffffff;
    u32 normal = (size - ((127 - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    // Beside 0.5, the last bit of a float32 is worth that of a subnormal float16.
    u32 subnormal = (Single){(Single){.bits = size}.value + 0.5f}.bits - (Single){0.5f}.bits;
    u32 finite = size < (127 - 14) << 23 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
    return sign | (size > 0x7f800000 ? 0x7e00 : finite);
}
#endif

// These two are built for the type of their result.
#if HAS_NARROW_FLOATS
INLINE void widen_row(i64 format, i64 count, T *to, const FormulaArray *restrict x) {
    const u16 *from = (const u16 *)x->at;
    for (const T *end = to + count; to < end; to += 2 * LANES, from += 2 * LANES * x->step) {
        __builtin_prefetch(from + AHEAD);
        Vec first = load_stored(format, from, 0), second = load_stored(format, from, LANES);
        store(to, first), store(to + LANES, second);
    }
}
ROW(from_f16, x) { widen_row(FLOAT16, count, result, operands); }
ROW(from_bf16, x) { widen_row(BFLOAT16, count, result, operands); }

EXPORT(formats, PLAIN, FLOAT16, BFLOAT16, INT8, INT4);
#endif

// Any byte but 0 is a true bool.
#if ELEMENT_BYTES == 1 && !IS_SIGNED
SCALAR_FORMULA(u16, bool_to_u16, x) { return x != 0; }
SCALAR_FORMULA(u32, bool_to_u32, x) { return x != 0; }
SCALAR_FORMULA(u64, bool_to_u64, x) { return x != 0; }
SCALAR_FORMULA(u16, bool_to_f16, x) { return x ? 0x3c00 : 0; }
SCALAR_FORMULA(u16, bool_to_bf16, x) { return x ? 0x3f80 : 0; }
SCALAR_FORMULA(f32, bool_to_f32, x) { return (i32)(x != 0); }
SCALAR_FORMULA(f64, bool_to_f64, x) { return (i32)(x != 0); }
#endif
