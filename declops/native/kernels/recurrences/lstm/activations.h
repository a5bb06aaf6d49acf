// The three activations of an LSTM. Where `chosen` is null they are the usual ones, and inlined.
#ifndef DECLOPS_LSTM_ACTIVATIONS_H
#define DECLOPS_LSTM_ACTIVATIONS_H

#include <declops/kernel.h>
#include <declops/vector_math.h>

// In the order of libnd4j's codes.
enum {
    TANH, RELU, SIGMOID, AFFINE, LEAKY_RELU, THRESHOLDED_RELU, SCALED_TANH, HARD_SIGMOID, ELU,
    SOFTSIGN, SOFTPLUS
};

typedef enum { OF_GATES, OF_CANDIDATE, OF_STATE } Role;

// A planner passes one for each role, as a list of numbers.
typedef struct {
    f64 code, alpha, beta;
} Choice;

static __attribute__((noinline, unused)) Vec chosen_value(Choice choice, Vec x) {
    T alpha = choice.alpha, beta = choice.beta;
    switch ((int)choice.code) {
    case TANH: return vtanh(x);
    case RELU: return at_least(x, splat(0));
    case SIGMOID: return vsigmoid(x);
    case AFFINE: return alpha * x + beta;
    case LEAKY_RELU: return choose(x < 0, alpha * x, x);
    case THRESHOLDED_RELU: return zero_unless(~(x <= alpha), x);
    case SCALED_TANH: return alpha * vtanh(beta * x);
    case HARD_SIGMOID: return clamp((T)0.2 * x + (T)0.5, splat(0), splat(1));
    case ELU: return choose(x < 0, alpha * expm1_of_moderate(x), x);
    case SOFTSIGN:
        return choose(absolute(x) == HIGHEST, with_sign_of(x, splat(1)), x / (1 + absolute(x)));
    default: return vsoftplus(x);
    }
}

// From the value y, which is all that training keeps.
static __attribute__((noinline, unused)) Vec chosen_slope(Choice choice, Vec y) {
    T alpha = choice.alpha, beta = choice.beta;
    switch ((int)choice.code) {
    case TANH: return 1 - y * y;
    case SIGMOID: return y * (1 - y);
    case AFFINE: return splat(alpha);
    case LEAKY_RELU: return choose(y > 0, splat(1), splat(alpha));
    case SCALED_TANH: return alpha ? beta * (alpha - y * (y / alpha)) : splat(0);
    case HARD_SIGMOID: return zero_unless((y > 0) & (y < 1), splat((T)0.2));
    case ELU: return choose(y > 0, splat(1), y + alpha);
    case SOFTSIGN: return (1 - absolute(y)) * (1 - absolute(y));
    case SOFTPLUS: return -vexpm1(-y);
    default: return zero_unless(y != 0, splat(1));
    }
}

INLINE Vec activate(const Choice *chosen, Role role, Vec x) {
    return chosen ? chosen_value(chosen[role], x) : role == OF_GATES ? vsigmoid(x) : vtanh(x);
}

// `grad` times the slope where the value is y.
INLINE Vec times_slope(const Choice *chosen, Role role, Vec y, Vec grad) {
    if (chosen) return grad * chosen_slope(chosen[role], y);
    return role == OF_GATES ? grad * y * (1 - y) : grad * (1 - y * y);
}

#endif
