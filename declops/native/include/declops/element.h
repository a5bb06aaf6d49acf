// T, the element type of this compilation. The build defines ELEMENT as f32, i64, u8 and so on.
#ifndef DECLOPS_ELEMENT_H
#define DECLOPS_ELEMENT_H

#include "target.h"

typedef ELEMENT T;

// Each row: bytes, is float, is signed, lowest value, highest value.
#define TRAITS_f32(pick) pick(4, 1, 1, -INFINITY, INFINITY)
#define TRAITS_f64(pick) pick(8, 1, 1, -INFINITY, INFINITY)
#define TRAITS_i8(pick) pick(1, 0, 1, INT8_MIN, INT8_MAX)
#define TRAITS_i16(pick) pick(2, 0, 1, INT16_MIN, INT16_MAX)
#define TRAITS_i32(pick) pick(4, 0, 1, INT32_MIN, INT32_MAX)
#define TRAITS_i64(pick) pick(8, 0, 1, INT64_MIN, INT64_MAX)
#define TRAITS_u8(pick) pick(1, 0, 0, 0, UINT8_MAX)
#define TRAITS_u16(pick) pick(2, 0, 0, 0, UINT16_MAX)
#define TRAITS_u32(pick) pick(4, 0, 0, 0, UINT32_MAX)
#define TRAITS_u64(pick) pick(8, 0, 0, 0, UINT64_MAX)
#define TRAIT_BYTES(bytes, is_float, is_signed, lowest, highest) bytes
#define TRAIT_FLOAT(bytes, is_float, is_signed, lowest, highest) is_float
#define TRAIT_SIGNED(bytes, is_float, is_signed, lowest, highest) is_signed
#define TRAIT_LOWEST(bytes, is_float, is_signed, lowest, highest) lowest
#define TRAIT_HIGHEST(bytes, is_float, is_signed, lowest, highest) highest
#define TRAITS PASTE(TRAITS_, ELEMENT)

#define ELEMENT_BYTES TRAITS(TRAIT_BYTES)
#define IS_FLOAT TRAITS(TRAIT_FLOAT)
#define IS_SIGNED TRAITS(TRAIT_SIGNED)
#define IS_DOUBLE (IS_FLOAT && ELEMENT_BYTES == 8)
#define LOWEST ((T)TRAITS(TRAIT_LOWEST))
#define HIGHEST ((T)TRAITS(TRAIT_HIGHEST))

// The integers as wide as T.
#if ELEMENT_BYTES == 1
typedef i8 Signed;
typedef u8 Unsigned;
#elif ELEMENT_BYTES == 2
typedef i16 Signed;
typedef u16 Unsigned;
#elif ELEMENT_BYTES == 4
typedef i32 Signed;
typedef u32 Unsigned;
#else
typedef i64 Signed;
typedef u64 Unsigned;
#endif

// TYPED(gemm) is gemm_f32 and so on: the name of a function that several files share.
#define TYPED(name) PASTE(name##_, ELEMENT)

// A constant whose value depends on the float type.
#if IS_DOUBLE
#define BY_PRECISION(for_f32, for_f64) (for_f64)
#else
#define BY_PRECISION(for_f32, for_f64) (for_f32)
#endif

#endif
