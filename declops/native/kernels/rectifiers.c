// The activations that are exact in integer types too.
// Types: numbers
#include <declops/formula.h>

FORMULA(cube, x) { return x * x * x; }
FORMULA(relu, x, low) { return maximum(x, low); }
FORMULA(clip, x, low, high) { return at_most(maximum(x, low), high); }
