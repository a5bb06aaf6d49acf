// The activations that are exact in integer types too.
// Types: numbers
#include <declops/formula.h>

FORMULA(cube, x) { return x * x * x; }
FORMULA(rectify, x) { return at_least(x, splat(0)); }  // `maximum` with 0, in half the time
FORMULA(clip, x, low, high) { return at_most(maximum(x, low), high); }
