// Defining an elementwise op by its formula. The loop in elementwise.c brings strides,
// broadcasting, tails and threads.
#ifndef DECLOPS_FORMULA_H
#define DECLOPS_FORMULA_H

#include "kernel.h"
#if IS_FLOAT
#include "vector_math.h"
#endif

#define MAX_OPERANDS 6

// An array as a formula sees it. With a `step` of 1 a row's elements are adjacent. With 0 they are
// all alike, and only one vector's worth of the narrowest type involved is there to be read.
typedef struct {
    char *at;
    i64 step;
    i64 pitch;  // in bytes, to the next row
} FormulaArray;

// Computes `rows` rows of `count` results, into the first of the arrays. The count fills whole
// vectors of the narrowest type, so one code path serves every element. `streaming` permits
// `stream` to the result.
typedef void (*FormulaRows)(i64 rows, i64 count, const FormulaArray *arrays, bool streaming);

// Opens the definition of one such row, for ops whose types differ. The operands' names only count
// them.
#define ROW(name, ...)                                                                           \
    INLINE void name##_row(i64, void *, const FormulaArray *, bool);                             \
    static void name##_rows(i64 rows, i64 count, const FormulaArray *arrays, bool streaming) {   \
        FormulaArray result = arrays[0], operands[] = {EACH_OPERAND(AS_GIVEN, __VA_ARGS__)};     \
        do name##_row(count, result.at, operands, streaming);                                    \
        while (result.at += result.pitch, EACH_OPERAND(AS_LOWERED, __VA_ARGS__), --rows);        \
    }                                                                                            \
    DECLOPS_EXPORT const Symbol TYPED(formula_##name) = {(void (*)(void))name##_rows,            \
                                                         #__VA_ARGS__};                          \
    INLINE void name##_row(i64 count, void *result, const FormulaArray *operands,                \
                           bool streaming __attribute__((unused)))

// In a ROW, a loop over groups of `size` results at `to`, from elements at from0, from1 and so on.
#define EACH_GROUP(Result, size, ...)                                                            \
    enum { GROUP = size };                                                                       \
    const T EACH_OPERAND(AS_POINTER, __VA_ARGS__);                                               \
    Result *to = result, *end = to + count;                                                      \
    if (count <= 0) __builtin_unreachable();                                                     \
    for (; to < end; to += GROUP, EACH_OPERAND(AS_ADVANCED, __VA_ARGS__))

// Opens the definition of a function from Vecs to a Vec, which others can call as name_of(...).
// An argument such as `alpha` is an operand like any other.
//
//     FORMULA(lrelu, x, alpha) { return choose(x < 0, alpha * x, x); }
#define FORMULA(name, ...)                                                                       \
    INLINE Vec name##_of(EACH_OPERAND(AS_PARAMETER, __VA_ARGS__));                               \
    ROW(name, __VA_ARGS__) {                                                                     \
        EACH_GROUP(T, LANES, __VA_ARGS__) {                                                      \
            Vec value = name##_of(EACH_OPERAND(AS_LOADED, __VA_ARGS__));                         \
            if (streaming) {                                                                     \
                EACH_OPERAND(AS_PREFETCHED, __VA_ARGS__);                                        \
                stream(to, value);                                                               \
            } else store(to, value);                                                             \
        }                                                                                        \
    }                                                                                            \
    INLINE Vec name##_of(EACH_OPERAND(AS_PARAMETER, __VA_ARGS__))

// The same for a function of single elements with a result of type `Result`. The compiler
// vectorises it if it can.
//
//     SCALAR_FORMULA(bool, less, x, y) { return x < y; }
#define SCALAR_FORMULA(Result, name, ...)                                                        \
    INLINE Result name##_of(EACH_OPERAND(AS_SCALAR, __VA_ARGS__));                               \
    ROW(name, __VA_ARGS__) {                                                                     \
        EACH_GROUP(Result, sizeof(Result) < sizeof(T) ? VECTOR_BYTES / sizeof(Result) : LANES,   \
                   __VA_ARGS__) {                                                                \
            VECTORISED for (int i = 0; i < GROUP; i++)                                           \
                to[i] = name##_of(EACH_OPERAND(AS_ELEMENT, __VA_ARGS__));                        \
        }                                                                                        \
    }                                                                                            \
    INLINE Result name##_of(EACH_OPERAND(AS_SCALAR, __VA_ARGS__))

// For a short loop whose iterations are independent. Unrolled first, it would stay scalar.
#ifdef __clang__
#define VECTORISED _Pragma("clang loop vectorize(assume_safety) unroll(disable)")
#else
#define VECTORISED _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#endif

#define AS_PARAMETER(k, operand) Vec operand
#define AS_SCALAR(k, operand) T operand
#define AS_GIVEN(k, operand) arrays[k + 1]
#define AS_LOWERED(k, operand) operands[k].at += operands[k].pitch
#define AS_POINTER(k, operand) *from##k = (const T *)operands[k].at
#define AS_ADVANCED(k, operand) from##k += GROUP * operands[k].step
#define AS_LOADED(k, operand) load(from##k)
// A long formula fills the reorder window, so its own loads do not run far enough ahead of memory.
#define AS_PREFETCHED(k, operand) __builtin_prefetch((const char *)from##k + 2048)
#define AS_ELEMENT(k, operand) from##k[i]

#define OPERANDS_1(as, a) as(0, a)
#define OPERANDS_2(as, a, b) OPERANDS_1(as, a), as(1, b)
#define OPERANDS_3(as, a, b, c) OPERANDS_2(as, a, b), as(2, c)
#define OPERANDS_4(as, a, b, c, d) OPERANDS_3(as, a, b, c), as(3, d)
#define OPERANDS_5(as, a, b, c, d, e) OPERANDS_4(as, a, b, c, d), as(4, e)
#define OPERANDS_6(as, a, b, c, d, e, f) OPERANDS_5(as, a, b, c, d, e), as(5, f)
#define SEVENTH(a, b, c, d, e, f, g, ...) g
#define EACH_OPERAND(as, ...)                                                                    \
    PASTE(OPERANDS_, SEVENTH(__VA_ARGS__, 6, 5, 4, 3, 2, 1, 0))(as, __VA_ARGS__)

#endif
