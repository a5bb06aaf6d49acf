// The one header for kernels from outside declops; docs/writing-ops.md shows it at work.
//
// What is listed here keeps its meaning for as long as DECLOPS_API_VERSION does. Whatever else the
// headers in declops/ define is internal, and may change in any release.
//
// Elements. A source is compiled once for each element type that it is called with.
//     T                               that type; bool is u8
//     f32 f64 i8 ... i64 u8 ... u64   the others, with <math.h>, <stdint.h>, <string.h> and bool
//     IS_FLOAT IS_DOUBLE              for #if
//     LOWEST HIGHEST                  the range of T; infinite for floats
//     BY_PRECISION(for_f32, for_f64)  one of the two, as in BY_PRECISION(erff, erf)(x)
//     INLINE                          opens the definition of a helper
//     min max ceil_div                of two i64
//
// Vectors. A Vec is LANES elements. C's arithmetic works on two, or on one and a T: write (T)0.1.
// A comparison gives a Mask, and masks combine by & | ~.
//     splat(value)                    a Vec of one value
//     load(from)  store(to, x)        at any alignment
//     load_upto(from, left, fill)     the same where only `left` elements may remain
//     store_upto(to, left, x)
//     choose(mask, if_true, if_false)  is_nan(x)  any_lane(mask)
//     mul_add(a, b, c)                a * b + c, fused if the CPU can; nothing else is ever fused
//     at_least(x, low)  at_most(x, high)  clamp(x, low, high)      these keep a NaN in x
//     maximum(a, b)  minimum(a, b)  absolute(x)                    for floats, these keep any NaN
//     lane_sum(x)  lane_maximum(x)  lane_minimum(x)                the result is in every lane
//
// Vector math, for floats. NaN gives NaN, and an infinity gives the limit.
//     vexp vexpm1 vlog vlog1p vsqrt vtanh vsigmoid vsoftplus vrint vfloor vtrunc
//     with_sign_of(x, magnitude)      for a magnitude that is not negative
//     POLYNOMIAL(x, c0, c1, ...)      c0 + c1 x + ...
//
// Formulas, of one to six operands. They may be evaluated on padding too, so they must not trap.
//     FORMULA(name, x, ...) { return a Vec; }          others can call it as name_of(x, ...)
//     ELEMENT_FORMULA(name, x, ...) { return a T; }    the same on single elements
//
// Kernels. A field is one i64, f64 or pointer; a pointer to an input must be const.
//     ARGUMENTS(Name, const T *x; T *y; i64 count);
//     KERNEL(name, Name) { the body, which sees `const Name *args` }
//     PARALLEL_FOR(count, grain, task, args)    calls task(args, begin, end) on ranges that cover
//                                               [0, count) and start at multiples of `grain`
//     grain_for(cost)                 the grain for items that each take `cost` additions' time
//     declops_thread_scratch()        this thread's `scratch_bytes`, aligned to 64
//     declops_report(fault, position, value)    refuses the call, through a `Fault *` field
#ifndef DECLOPS_H
#define DECLOPS_H

#define DECLOPS_API_VERSION 1

#include "declops/formula.h"

#define ELEMENT_FORMULA(name, ...) SCALAR_FORMULA(T, name, __VA_ARGS__)

#endif
