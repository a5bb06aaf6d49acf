// The two coordinates of a point that is turned.
// Types: floats
#include <declops/formula.h>

FORMULA(difference_of_products, a, b, c, d) { return mul_add(a, b, -(c * d)); }
FORMULA(sum_of_products, a, b, c, d) { return mul_add(a, b, c * d); }
