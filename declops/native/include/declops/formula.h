// Defining an elementwise op by its formula. The loop in kernels/elementwise.c brings strides,
// broadcasting, tails and threads.
#ifndef DECLOPS_FORMULA_H
#define DECLOPS_FORMULA_H

#include "kernel.h"
#if IS_FLOAT
#include "vector_math.h"
#endif

#define MAX_OPERANDS 6

// Computes `count` adjacent results. The count fills whole vectors of the narrowest type involved,
// so one code path serves every element. `streaming` permits `stream` to `result`.
typedef void (*Row)(i64 count, void *result, const void *const *operands, bool streaming);

// Opens the definition of a Row, for ops whose types differ. The operands' names only count them.
#define ROW(name, ...)                                                                           \
    static void name##_row(i64, void *, const void *const *, bool);                              \
    DECLOPS_EXPORT const Symbol TYPED(formula_##name) = {(void (*)(void))name##_row,             \
                                                         #__VA_ARGS__};                          \
    static void name##_row(i64 count, void *result, const void *const *operands,                 \
                           bool streaming __attribute__((unused)))

// Opens the definition of a function from Vecs to a Vec, which others can call as name_of(...).
// An argument such as `alpha` is an operand like any other.
//
//     FORMULA(lrelu, x, alpha) { return choose(x < 0, alpha * x, x); }
#define FORMULA(name, ...)                                                                       \
    INLINE Vec name##_of(EACH_OPERAND(AS_PARAMETER, __VA_ARGS__));                               \
    ROW(name, __VA_ARGS__) {                                                                     \
        const T EACH_OPERAND(AS_POINTER, __VA_ARGS__);                                           \
        for (i64 i = 0; i < count; i += LANES) {                                                 \
            Vec value = name##_of(EACH_OPERAND(AS_LOADED, __VA_ARGS__));                         \
            if (streaming) {                                                                     \
                EACH_OPERAND(AS_PREFETCHED, __VA_ARGS__);                                        \
                stream((T *)result + i, value);                                                  \
            } else store((T *)result + i, value);                                                \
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
        const T EACH_OPERAND(AS_POINTER, __VA_ARGS__);                                           \
        if (count % (VECTOR_BYTES / min(sizeof(T), sizeof(Result)))) __builtin_unreachable();    \
        INDEPENDENT_ITERATIONS for (i64 i = 0; i < count; i++)                                   \
            ((Result *)result)[i] = name##_of(EACH_OPERAND(AS_ELEMENT, __VA_ARGS__));            \
    }                                                                                            \
    INLINE Result name##_of(EACH_OPERAND(AS_SCALAR, __VA_ARGS__))

#ifdef __clang__
#define INDEPENDENT_ITERATIONS
#else
#define INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

#define AS_PARAMETER(k, operand) Vec operand
#define AS_SCALAR(k, operand) T operand
#define AS_POINTER(k, operand) *from##k = operands[k]
#define AS_LOADED(k, operand) load(from##k + i)
// A long formula fills the reorder window, so its own loads do not run far enough ahead of memory.
#define AS_PREFETCHED(k, operand) __builtin_prefetch((const char *)(from##k + i) + 2048)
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
