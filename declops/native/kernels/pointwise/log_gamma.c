// The logarithm of the gamma function's magnitude.
// Types: floats
#include <declops/formula.h>
#include <declops/gamma.h>

// log(gamma(2 + t)) / t, for |t| <= 1/2.
INLINE Vec slope_from_two(Vec t) {
#if IS_DOUBLE  // error 2^-58
    return POLYNOMIAL(t, 0.42278433509846714, 0.32246703342411324, -0.067352301053198103,
                      0.02058080842778038, -0.0073855510286719984, 0.0028905103310342669,
                      -0.0011927539118428157, 0.00050966951541154583, -0.00022315475400520508,
                      9.9457673558194982e-5, -4.4926313379155697e-5, 2.0505590755833453e-5,
                      -9.4387150992115327e-6, 4.3847044045983603e-6, -2.0439048107029907e-6,
                      9.2005278949681005e-7, -4.3252393445604816e-7, 2.78740805211359e-7,
                      -1.3219945666117874e-7);
#else  // error 2^-27
    return POLYNOMIAL(t, 0.422784335f, 0.322467018f, -0.0673522941f, 0.0205816254f,
                      -0.00738592088f, 0.00287886868f, -0.00118748481f, 0.00057025125f,
                      -0.000250562021f);
#endif
}

// For x >= 0. Below ASYMPTOTIC, gamma(x) is gamma(2 + t) times or over the factors in between, so
// the zeros at 1 and 2 keep their digits. Both ways share one logarithm.
INLINE Vec log_gamma_of_positive(Vec x) {
    Vec nearest = vrint(x), t = x - nearest;
    Vec factors = choose(nearest == 0, mul_add(x, x, x), choose(nearest == 1, x, splat(1)));
    UNROLL for (int k = 2; k < ASYMPTOTIC; k++)
        factors = choose(nearest > (T)k, factors * (t + (T)k), factors);
    Mask far = x >= ASYMPTOTIC;
    Vec logarithm = vlog(choose(far, x, factors));
    Vec near = mul_add(t, slope_from_two(t), choose(nearest < 2, -logarithm, logarithm));
    Vec rest = stirling_remainder(x) + (T)0.41893853320467274;  // log(2 pi) / 2 - 1 / 2
    return choose(far, mul_add(x - (T)0.5, logarithm - 1, rest), near);
}

// The reflection's pi / sin(pi x) is itself a product of gammas.
static Vec reflected(Vec x) {
    Vec gap = absolute(x - vrint(x)), parts[] = {gap, 1 - gap, 1 - x};
    for (int k = 0; k < 3; k++) parts[k] = log_gamma_of_positive(parts[k]);
    return choose(is_whole(x), splat(HIGHEST), parts[0] + parts[1] - parts[2]);
}

FORMULA(lgamma, x) {
    Vec result = log_gamma_of_positive(absolute(x));
    return any_lane(x < 0) ? choose(x < 0, reflected(x), result) : result;
}
