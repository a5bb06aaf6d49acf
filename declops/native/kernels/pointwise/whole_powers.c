// Magnitudes and powers of integers, which wrap around. The low bits of a power do not depend on
// signedness, so the signed types serve the unsigned ones too.
// Types: i8 i16 i32 i64
#include <declops/formula.h>

FORMULA(abs, x) { return absolute(x); }

FORMULA(power, x, y) {
    Vec result = splat(1);
    for (Bits left = (Bits)y; any_lane(left != 0); left >>= 1, x *= x)
        result = choose((left & 1) != 0, result * x, result);
    return result;
}
