// Whole quotients and their remainders.
// Types: numbers
#include <declops/formula.h>

#if IS_FLOAT

FORMULA(floordiv, x, y) { return vfloor(x / y); }
FORMULA(truncatediv, x, y) { return vtrunc(x / y); }

// C's fmod. While the quotient's whole part is exact in T, a fused multiply-add gives the exact
// remainder; rounding can only have made that quotient too large, and by 1.
FORMULA(mod, x, y) {
    Vec dividend = absolute(x), divisor = absolute(y), quotient = vfloor(dividend / divisor);
    quotient -= zero_unless(mul_add(-quotient, divisor, dividend) < 0, splat(1));
    Vec rest = with_sign_of(x, mul_add(-quotient, divisor, dividend));
    if (HAS_FMA && !any_lane(~(quotient < 1 / EPSILON) | is_nan(rest))) return rest;
    for (int lane = 0; lane < LANES; lane++)
        rest[lane] = BY_PRECISION(fmodf, fmod)(x[lane], y[lane]);
    return rest;
}

FORMULA(floormod, x, y) {
    Vec rest = mod_of(x, y);
    rest += zero_unless((rest != 0) & ((rest < 0) ^ (y < 0)), y);
    return with_sign_of(y, absolute(rest));
}

#else

// Processors trap on the lowest integer over -1, and on a 0 written here since it was checked for.
SCALAR_FORMULA(T, truncatediv, x, y) {
    bool traps = y == 0 || (IS_SIGNED && y == (T)-1);
    T divisor = traps ? 1 : y;
#if ELEMENT_BYTES < 4  // Floats give these quotients exactly, and have vector instructions.
    T quotient = (i32)((f32)x / (f32)divisor);
#elif ELEMENT_BYTES == 4 && IS_SIGNED
    T quotient = (i32)((f64)x / (f64)divisor);
#else
    T quotient = x / divisor;
#endif
    return traps ? -quotient : quotient;
}

SCALAR_FORMULA(T, mod, x, y) { return x - truncatediv_of(x, y) * y; }

#if IS_SIGNED
INLINE bool rounded_up(T x, T y) { return (mod_of(x, y) != 0) & ((x ^ y) < 0); }
SCALAR_FORMULA(T, floordiv, x, y) { return truncatediv_of(x, y) - rounded_up(x, y); }
SCALAR_FORMULA(T, floormod, x, y) { return mod_of(x, y) + (rounded_up(x, y) ? y : 0); }
#else
ARGUMENTS(Divisors, const T *y; i64 count; Fault *fault);

static void find_zero(const Divisors *args, i64 begin, i64 end) {
    while (begin < end && !any_lane(load_upto(args->y + begin, end - begin, 1) == 0))
        begin += LANES;
    while (begin < end && args->y[begin]) begin++;
    if (begin < end) declops_report(args->fault, begin, 0);
}

KERNEL(check_divisors, Divisors) { PARALLEL_FOR(args->count, 4 * grain_for(1), find_zero, args); }
#endif

#endif
