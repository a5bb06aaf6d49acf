// The steps of the optimisers.
// Types: floats
#include <declops/formula.h>

// Running averages. The planner finds `rate`, which is 1 - decay, before either is rounded.
FORMULA(running_mean, mean, grad, decay, rate) { return mul_add(decay, mean, rate * grad); }
FORMULA(running_square, mean, grad, decay, rate) {
    return mul_add(decay, mean, rate * grad * grad);
}

FORMULA(over_root, step, squares, rate, epsilon) {
    return rate * step / (vsqrt(squares) + epsilon);
}
