// Adding a multiple of one array to another.
// Types: floats
#include <declops/formula.h>

FORMULA(axpy, x, y, alpha) { return mul_add(alpha, x, y); }
