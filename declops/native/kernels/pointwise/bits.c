// Operations on the bits of integers. Signed types pass as the unsigned ones of their width.
// Types: bits
#include <declops/formula.h>

#define WIDTH (8 * ELEMENT_BYTES)

FORMULA(bitwise_and, x, y) { return x & y; }
FORMULA(bitwise_or, x, y) { return x | y; }
FORMULA(bitwise_xor, x, y) { return x ^ y; }

// A negative count is a large one here, and so shifts all bits out, as in NumPy.
FORMULA(shift_left, x, n) { return zero_unless(n < WIDTH, x << (n & (WIDTH - 1))); }
FORMULA(shift_right, x, n) { return zero_unless(n < WIDTH, x >> (n & (WIDTH - 1))); }
FORMULA(shift_right_signed, x, n) { return (Vec)((Mask)x >> (Mask)at_most(n, splat(WIDTH - 1))); }
FORMULA(rotate_left, x, n) { return x << (n & (WIDTH - 1)) | x >> (-n & (WIDTH - 1)); }
FORMULA(rotate_right, x, n) { return rotate_left_of(x, -n); }

// Sums of neighbouring bits, of pairs and of nibbles; the product adds up the bytes.
FORMULA(differing_bits, x, y) {
    Vec count = (x ^ y) - ((x ^ y) >> 1 & HIGHEST / 3);
    count = (count & HIGHEST / 5) + (count >> 2 & HIGHEST / 5);
    return ((count + (count >> 4)) & HIGHEST / 17) * (HIGHEST / 255) >> (WIDTH - 8);
}

#if ELEMENT_BYTES == 8
// Eight bools as one byte, the first highest. The product moves each to its bit of the top byte.
SCALAR_FORMULA(u8, pack_bools, x) { return x * 0x8040201008040201 >> 56; }
#endif
