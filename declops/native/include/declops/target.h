// The instruction set that is being compiled for, and the system headers that kernels use.
#ifndef DECLOPS_TARGET_H
#define DECLOPS_TARGET_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if !defined(__clang__) && __GNUC__ < 11
#error "declops needs GCC 11 or later, or Clang"
#endif
#if defined(_WIN32) && !defined(__clang__)
#error "on Windows declops needs Clang: GCC misaligns the vectors that it puts on the stack"
#endif

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) ||           \
    defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__)
#error "declops cannot be compiled with fast-math: kernels rely on NaN and on the order of sums"
#endif

// The width follows the name of the instruction set, and not what the compiler may use, because
// all code in a process must agree on it whatever options each part was built with.
#if defined(DECLOPS_AVX512)
#include <immintrin.h>
#define VECTOR_BYTES 64
#define VECTOR_REGISTERS 32
#define X86_PREFIX _mm512_
#elif defined(DECLOPS_AVX2)
#include <immintrin.h>
#define VECTOR_BYTES 32
#define VECTOR_REGISTERS 16
#define X86_PREFIX _mm256_
#elif defined(__SSE2__)
#include <emmintrin.h>
#define VECTOR_BYTES 16
#define VECTOR_REGISTERS 16
#define X86_PREFIX _mm_
#elif defined(DECLOPS_NEON)
#include <arm_neon.h>
#define VECTOR_BYTES 16
#define VECTOR_REGISTERS 32
#else
#define VECTOR_BYTES 16
#define VECTOR_REGISTERS 16
#endif

#if defined(DECLOPS_AVX512) || defined(DECLOPS_AVX2) || defined(DECLOPS_NEON)
#define HAS_FMA 1
#else
#define HAS_FMA 0
#endif

#define CACHE_LINE 64

#ifdef __clang__  // unrolling and vectorising are only hints
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

#ifdef DECLOPS_SANITIZE  // every copy of an access would get its own checks, and take long to build
#define INLINE static inline __attribute__((unused))
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline, unused))
#ifdef __clang__  // given a count, it would unroll so many times a loop whose own is not yet known
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 64")
#endif
#endif
#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)

typedef float f32;
typedef double f64;
typedef int8_t i8;
typedef int16_t i16;
typedef int32_t i32;
typedef int64_t i64;
typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;

INLINE i64 min(i64 a, i64 b) { return a < b ? a : b; }
INLINE i64 max(i64 a, i64 b) { return a > b ? a : b; }
INLINE i64 ceil_div(i64 a, i64 b) { return (a + b - 1) / b; }
INLINE i64 round_up(i64 a, i64 multiple) { return ceil_div(a, multiple) * multiple; }

#endif
