// Fourier transforms of many lines at once, one to a lane, so that no butterfly crosses lanes.
// Stockham's passes go back and forth between two buffers, and leave the terms in order.
// Types: floats
#include <declops/kernel.h>

#include "../common/short_rows.h"

#define MAX_RADIX 31
EXPORT(fourier, MAX_RADIX);

// `roots` has the n powers of exp(2πi / n) as pairs, or of its conjugate for a forward transform,
// as `sign` says. `radices` multiply to n, and end with 0. If the transform `is_real`, n is even,
// they multiply to n / 2, and the complex side has only the terms up to that.
ARGUMENTS(Fourier, const T *x; T *y; i64 lines; i64 n; const T *roots; i64 sign;
          const i64 *radices; i64 is_real; f64 scale);

typedef struct {
    Vec re, im;
} Complex;

INLINE Complex add(Complex a, Complex b) { return (Complex){a.re + b.re, a.im + b.im}; }
INLINE Complex subtract(Complex a, Complex b) { return (Complex){a.re - b.re, a.im - b.im}; }
INLINE Complex conjugate(Complex a) { return (Complex){a.re, -a.im}; }
INLINE Complex times_i(Complex a, T sign) { return (Complex){a.im * -sign, a.re * sign}; }
INLINE Complex add_scaled(Complex sum, Complex a, T factor) {
    return (Complex){mul_add(a.re, splat(factor), sum.re), mul_add(a.im, splat(factor), sum.im)};
}
INLINE Complex turned(Complex a, const T root[2]) {
    return add_scaled(times_i(a, root[1]), a, root[0]);
}

// The transform of `radix` terms, in place. Terms r and radix - r have conjugate roots, and so
// share their products.
INLINE void butterfly(const int radix, Complex *terms, const Fourier *in) {
    if (radix % 2 == 0) {
        Complex even[] = {add(terms[0], terms[radix / 2]), subtract(terms[0], terms[radix / 2])};
        if (radix == 4) {
            Complex gap = subtract(terms[1], terms[3]);
            Complex odd[] = {add(terms[1], terms[3]), times_i(gap, in->sign)};
            UNROLL for (int k = 0; k < 2; k++)
                terms[k + 2] = subtract(even[k], odd[k]), even[k] = add(even[k], odd[k]);
        }
        terms[0] = even[0], terms[1] = even[1];
        return;
    }
    Complex sums[MAX_RADIX / 2], gaps[MAX_RADIX / 2];
    const Complex first = terms[0];
    for (int r = 1; r <= radix / 2; r++) {
        sums[r - 1] = add(terms[r], terms[radix - r]);
        gaps[r - 1] = subtract(terms[r], terms[radix - r]);
        terms[0] = add(terms[0], sums[r - 1]);
    }
    for (int k = 1; k <= radix / 2; k++) {
        Complex cosines = first, sines = {0};
        for (int r = 1; r <= radix / 2; r++) {
            const T *root = in->roots + 2 * (r * k % radix) * (in->n / radix);
            cosines = add_scaled(cosines, sums[r - 1], root[0]);
            sines = add_scaled(sines, gaps[r - 1], root[1]);
        }
        terms[k] = add(cosines, times_i(sines, 1));
        terms[radix - k] = subtract(cosines, times_i(sines, 1));
    }
}

// Makes `stride` interleaved transforms of `length` terms into `radix` times as many shorter ones.
INLINE void split(const int radix, const Fourier *args, Complex *to, const Complex *from,
                  i64 length, i64 stride) {
    const Fourier in = *args;
    const i64 shorter = length / radix, step = 2 * (in.n / length);
    for (i64 j = 0; j < shorter; j++)
        for (i64 q = 0; q < stride; q++) {
            Complex terms[MAX_RADIX], *own = to + radix * j * stride + q;
            for (int r = 0; r < radix; r++) terms[r] = from[(j + r * shorter) * stride + q];
            butterfly(radix, terms, &in);
            for (int k = 0; k < radix; k++)
                own[k * stride] = j && k ? turned(terms[k], in.roots + j * k * step) : terms[k];
        }
}

// Gives whichever of the two holds the result.
static Complex *transform(const Fourier *in, Complex *from, Complex *to, i64 length) {
    for (i64 stride = 1, k = 0, radix; (radix = in->radices[k++]); stride *= radix) {
        if (radix == 4) split(4, in, to, from, length / stride, stride);
        else if (radix == 2) split(2, in, to, from, length / stride, stride);
        else if (radix == 3) split(3, in, to, from, length / stride, stride);
        else if (radix == 5) split(5, in, to, from, length / stride, stride);
        else split(radix | 1, in, to, from, length / stride, stride);  // which is odd
        Complex *emptied = from;
        from = to, to = emptied;
    }
    return from;
}

// A real line is transformed as half as many complex numbers. This takes their terms to twice those
// of the line, or the other way, in place.
static void untangle(const Fourier *in, Complex *terms) {
    for (i64 k = 0, half = in->n / 2; k <= half / 2; k++) {
        Complex near = terms[k], far = conjugate(terms[half - k]), even = add(near, far);
        Complex odd = times_i(turned(subtract(near, far), in->roots + 2 * k), in->sign);
        terms[half - k] = conjugate(subtract(even, odd));
        terms[k] = add(even, odd);
    }
}

static void transform_lines(const Fourier *in, i64 line, i64 end) {
    const bool takes_reals = in->is_real && in->sign < 0, gives_reals = in->is_real && in->sign > 0;
    const i64 length = in->is_real ? in->n / 2 : in->n;
    const i64 taken = 2 * (length + gives_reals), given = 2 * (length + takes_reals);
    const T scale = takes_reals ? in->scale / 2 : in->scale;
    Complex *first = declops_thread_scratch(), *second = first + length + LANES;
    for (; line < end; line += LANES) {
        i64 count = min(LANES, end - line);
        rows_to_lanes((Vec *)first, 1, in->x + line * taken, count, taken);
        if (gives_reals) first[0].im = first[length].im = splat(0), untangle(in, first);
        Complex *terms = transform(in, first, second, length);
        if (takes_reals) {
            terms[length] = terms[0], untangle(in, terms);
            terms[0].im = terms[length].im = splat(0);
        }
        for (i64 k = 0; scale != 1 && k < given; k++) ((Vec *)terms)[k] *= scale;
        lanes_to_rows(in->y + line * given, (Vec *)terms, 1, count, given);
    }
}

// The scratch is two buffers, each of LANES more than the length of the complex transform.
KERNEL(fourier, Fourier) {
    PARALLEL_FOR(args->lines, round_up(grain_for(8 * args->n), LANES), transform_lines, args);
}
