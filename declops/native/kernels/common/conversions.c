// Conversions from T to every type. Floats saturate on their way to an integer, and NaN gives 0.
// Types: numbers
#include <declops/formula.h>

#if IS_FLOAT
// `highest` may round up to a power of two in T, so the test for it includes equality.
#define TO_INTEGER(Target, lowest, highest)                                                      \
    SCALAR_FORMULA(Target, to_##Target, x) {                                                     \
        bool too_high = x >= (T)highest;                                                         \
        Target fitted = (Target)(x < (T)lowest ? (T)lowest : too_high || x != x ? 0 : x);        \
        return too_high ? highest : fitted;                                                      \
    }
TO_INTEGER(i8, INT8_MIN, INT8_MAX)
TO_INTEGER(i16, INT16_MIN, INT16_MAX)
TO_INTEGER(i32, INT32_MIN, INT32_MAX)
TO_INTEGER(i64, INT64_MIN, INT64_MAX)
#else
// An integer keeps its low bits, so the unsigned targets serve the signed ones too.
#define TO_INTEGER(Target, lowest, highest)                                                      \
    SCALAR_FORMULA(Target, to_##Target, x) { return (Target)x; }
#endif
TO_INTEGER(u8, 0, UINT8_MAX)
TO_INTEGER(u16, 0, UINT16_MAX)
TO_INTEGER(u32, 0, UINT32_MAX)
TO_INTEGER(u64, 0, UINT64_MAX)

SCALAR_FORMULA(u8, to_bool, x) { return x != 0; }
SCALAR_FORMULA(f32, to_f32, x) { return (f32)x; }
SCALAR_FORMULA(f64, to_f64, x) { return (f64)x; }

typedef union {
    f32 value;
    u32 bits;
} Single;

// The nearest float16, as its bits. Integers that float32 rounds are far beyond its range.
SCALAR_FORMULA(u16, to_f16, x) {
    Single single = {(f32)x};
#if IS_DOUBLE
    // Rounding to odd first makes the two roundings give the result of one.
    single.bits -= fabs(single.value) > fabs(x);
    single.bits |= single.value != x;
#endif
    u32 sign = single.bits >> 16 & 0x8000, size = single.bits & 0x7fffffff;
    u32 normal = (size - ((127 - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    // Beside 0.5, the last bit of a float32 is worth that of a subnormal float16.
    u32 subnormal = (Single){(Single){.bits = size}.value + 0.5f}.bits - (Single){0.5f}.bits;
    u32 finite = size < (127 - 14) << 23 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
    return sign | (size > 0x7f800000 ? 0x7e00 : finite);
}

#if ELEMENT_BYTES == 2 && !IS_SIGNED
SCALAR_FORMULA(f32, from_f16, x) {
    u32 size = x & 0x7fff;
    Single single = {.bits = (size << 13) + ((size < 0x7c00 ? 127 - 15 : 255 - 31) << 23)};
    single.value = size < 0x400 ? (i32)size * 0x1p-24f : single.value;
    single.bits |= (u32)(x & 0x8000) << 16;
    return single.value;
}
#endif

// Any byte but 0 is a true bool.
#if ELEMENT_BYTES == 1 && !IS_SIGNED
SCALAR_FORMULA(u16, bool_to_u16, x) { return x != 0; }
SCALAR_FORMULA(u32, bool_to_u32, x) { return x != 0; }
SCALAR_FORMULA(u64, bool_to_u64, x) { return x != 0; }
SCALAR_FORMULA(u16, bool_to_f16, x) { return x ? 0x3c00 : 0; }
SCALAR_FORMULA(f32, bool_to_f32, x) { return (i32)(x != 0); }
SCALAR_FORMULA(f64, bool_to_f64, x) { return (i32)(x != 0); }
#endif
