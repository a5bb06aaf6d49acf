// Arithmetic on two arrays. Integers wrap around.
// Types: numbers
#include <declops/formula.h>

FORMULA(add, x, y) { return x + y; }
FORMULA(subtract, x, y) { return x - y; }
FORMULA(multiply, x, y) { return x * y; }
FORMULA(negative, x) { return -x; }

#if IS_FLOAT
FORMULA(divide, x, y) { return x / y; }
#endif
