// Comparisons. The planner gets "greater" by exchanging the operands.
// Types: numbers
#include <declops/formula.h>

SCALAR_FORMULA(u8, less, x, y) { return x < y; }
SCALAR_FORMULA(u8, less_equal, x, y) { return x <= y; }

// Integers are equal if their bits are, so the unsigned types serve the signed ones too.
#if IS_FLOAT || !IS_SIGNED
SCALAR_FORMULA(u8, equal, x, y) { return x == y; }
SCALAR_FORMULA(u8, not_equal, x, y) { return x != y; }
#elif ELEMENT_BYTES == 8
// The sign of x - y, where y holds the bits of a u64.
SCALAR_FORMULA(i8, order_against_unsigned, x, y) { return x < 0 || y < 0 ? -1 : (x > y) - (x < y); }
#endif

// On bools, of which any byte but 0 is true.
#if ELEMENT_BYTES == 1 && !IS_SIGNED
SCALAR_FORMULA(u8, logical_and, x, y) { return (x != 0) & (y != 0); }
SCALAR_FORMULA(u8, logical_or, x, y) { return (x | y) != 0; }
#endif
