// The inverses of erf and of the normal distribution function.
// Types: floats
#include <declops/formula.h>

// erfinv(x) / x, as a function of w = -log(1 - x^2) up to CENTRAL.
#define CENTRAL 6
INLINE Vec central_ratio(Vec w) {
    Vec t = w - 3;
#if IS_DOUBLE  // error 2^-56
    return POLYNOMIAL(t, 1.6235420064648298, 0.24163040416615827, -0.005738135221005968,
                      -0.0008361817769093166, 0.00019506132441372799, -1.2716422638720585e-05,
                      -1.7480020967030342e-06, 4.4998542545718333e-07, -2.368872626492295e-08,
                      -5.4671789842189004e-09, 1.1107974232037305e-09, -3.1425551279949383e-11,
                      -1.7328538731928835e-11, 2.6989652309090837e-12, 6.190781479406349e-15,
                      -5.292972044721015e-14, 6.339002394406591e-15, 2.7405937576493665e-16,
                      -1.62547328079684e-16, 1.2874404438465058e-17, 2.0411289874716924e-18,
                      -3.916147418354864e-19, -1.0208579184069643e-20, 4.3365108728076584e-21);
#else  // error 2^-26
    return POLYNOMIAL(t, 1.623542f, 0.24163042f, -0.005738145f, -0.0008362043f, 0.0001950831f,
                      -1.2704025e-05f, -1.7616682e-06f, 4.476903e-07f, -2.0165098e-08f,
                      -5.4366587e-09f, 7.07942e-10f);
#endif
}

// Beyond that, erfinv(x) / sqrt(v) as a function of v = -log(1 - x).
INLINE Vec tail_ratio(Vec v) {
    Vec t = vlog(v) - BY_PRECISION(3, 4);
#if IS_DOUBLE  // error 2^-55
    return POLYNOMIAL(t, 0.9762955227925423, 0.019207087547253407, -0.0073730221417217376,
                      0.001722066343280247, -0.00024923012241227224, 1.4388991428455857e-05,
                      3.241438604881946e-06, -1.1709890361453273e-06, 2.0204441682526767e-07,
                      -1.9300554854181887e-08, -5.472603412874699e-10, 6.674001584333984e-10,
                      -1.5710053162072968e-10, 2.2092614165166505e-11, -1.3666463954827909e-12,
                      -2.417371132438184e-13, 9.475269666468752e-14, -1.8263685253698852e-14,
                      2.6836896989598767e-15, -2.1319780250091002e-16, -4.857342655613082e-17,
                      1.7685066419680346e-17, -1.6417477876940556e-18);
#else  // error 2^-27
    return POLYNOMIAL(t, 0.94773436f, 0.04015878f, -0.014099063f, 0.002744356f, -0.00021520593f,
                      -4.290381e-05f, 1.7879314e-05f, -2.8588324e-06f, 1.8009767e-07f);
#endif
}

// `rest` is 1 - |x|, which keeps its digits where x has rounded to 1.
INLINE Vec inverse_erf(Vec x, Vec rest) {
    Vec w = -vlog(rest * (2 - rest)), central = x * central_ratio(w);
    if (!any_lane(w > CENTRAL)) return central;
    Vec v = -vlog(rest), tail = choose(rest == 0, v, vsqrt(v) * tail_ratio(v));
    return choose(w > CENTRAL, with_sign_of(x, tail), central);
}

FORMULA(erfinv, x) { return inverse_erf(x, 1 - absolute(x)); }
FORMULA(ndtri, p) {
    return inverse_erf(2 * p - 1, 2 * minimum(p, 1 - p)) * (T)1.4142135623730951;
}
