// One row by 4-bit weights [n, k], in integers. Widening each weight to a float takes longer than
// fetching it. So instead each 8 elements of x become 24-bit multiples of one unit, which is as
// fine as a float32 is beside the largest of them, and their bytes multiply 32 weights at a time.
// Types: f32
#include "weights.h"

#if VECTOR_BYTES >= 32
#define GROUP 64

// Lane l of each has to do with the elements from 8l to 8l + 7.
typedef i32 Words __attribute__((vector_size(32)));
typedef f32 Floats __attribute__((vector_size(32)));
typedef i16 Halves __attribute__((vector_size(32)));

typedef struct {
    Words digits[3][2];  // by significance, for the even and the odd elements
    Words offset;        // undoes the 8 that is added to each weight, to make it unsigned
    Floats unit;
} Digits;

// The most that three signed bytes hold, less room for rounding.
#define RANGE 8355000.0f

// False if an element is not finite, or all are so small that the unit would not be normal.
static bool split(Digits *to, const T *x) {
    Floats elements[8], largest = {0}, probe = {0};
    UNROLL for (int j = 0; j < 8; j++) {
        elements[j] = (Floats){x[j],      x[8 + j],  x[16 + j], x[24 + j],
                               x[32 + j], x[40 + j], x[48 + j], x[56 + j]};
        largest = _mm256_max_ps(largest, _mm256_max_ps(elements[j], -elements[j]));
        probe += elements[j] - elements[j];
    }
    Words is_unfit = (probe != 0) | ((largest > 0) & (largest < 1e-30f));
    if (_mm256_movemask_ps((__m256)is_unfit)) return false;
    largest = _mm256_max_ps(largest, _mm256_set1_ps(1e-30f));
    Digits digits = {.unit = largest / RANGE};
    UNROLL for (int j = 0; j < 8; j++) {
        Words whole = (Words)_mm256_cvtps_epi32(elements[j] / digits.unit);
        Words balanced = (whole + 0x808080) ^ 0x808080;
        digits.offset -= 8 * whole;
        UNROLL for (int d = 0; d < 3; d++) {
            __m256i byte = (__m256i)(balanced >> 8 * d & 255);
            digits.digits[d][j % 2] |= (Words)_mm256_slli_epi32(byte, j / 2 * 8);
        }
    }
    *to = digits;
    return true;
}

INLINE Words sum_of_digit(const Words digit[2], Words even, Words odd, i16 weight) {
    Halves pairs = (Halves)_mm256_maddubs_epi16((__m256i)even, (__m256i)digit[0]) +
                   (Halves)_mm256_maddubs_epi16((__m256i)odd, (__m256i)digit[1]);
    return (Words)_mm256_madd_epi16((__m256i)pairs, _mm256_set1_epi16(weight));
}

INLINE Floats products(const Digits *x, const char *codes) {
    Words raised = (Words)_mm256_loadu_si256((const void *)codes) ^ (i32)0x88888888;
    Words even = raised & 0x0f0f0f0f, odd = raised >> 4 & 0x0f0f0f0f;
    Words low = sum_of_digit(x->digits[0], even, odd, 1);
    low += sum_of_digit(x->digits[1], even, odd, 256);
    Words high = sum_of_digit(x->digits[2], even, odd, 1) * 65536 + x->offset;
    return __builtin_convertvector(low + high, Floats) * x->unit;
}

// Those of a group's two halves, in one load if they are neighbours.
enum { BFLOAT16_PAIR, FLOAT32_PAIR, SHARED };
INLINE Floats scales_of(const int kind, const Dense *in, i64 at) {
    if (kind == SHARED) return _mm256_set1_ps(scale_at(in, at)[0]);
    i64 pair = 0;
    i32 size = kind == FLOAT32_PAIR ? 4 : 2;
    memcpy(&pair, (const char *)in->scales + at * size, 2 * size);
    i32 first = size == 4 ? 0x03020100 : 0x01008080, second = size == 4 ? 0x07060504 : 0x03028080;
    Words bytes = {first, first, first, first, second, second, second, second};
    __m256i both = size == 4 ? _mm256_set1_epi64x(pair) : _mm256_set1_epi32((i32)pair);
    return (Floats)_mm256_shuffle_epi8(both, (__m256i)bytes);
}

typedef struct {
    const Dense *in;
    const Digits *x;
} Job;

#define LINES 4
#define EACH_LINE UNROLL for (int j = 0; j < LINES; j++)

INLINE void dot_lines(const int kind, const Job *job, i64 begin, i64 end) {
    const Dense in = *job->in;
    const i64 stream = ceil_div(end - begin, LINES), blocks = ceil_div(in.k, in.block);
    for (i64 first = begin; first < begin + stream; first++) {
        Floats sums[LINES] = {0};
        i64 lines[LINES], block = 0, boundary = in.block;
        EACH_LINE lines[j] = min(first + j * stream, end - 1);
        for (i64 group = 0; group < in.k / GROUP; group++) {
            EACH_LINE {
                const char *codes = line_at(&in, lines[j]) + group * (GROUP / 2);
                __builtin_prefetch(codes + AHEAD_BYTES);
                Floats scales = scales_of(kind, &in, lines[j] * blocks + block);
                sums[j] = _mm256_fmadd_ps(products(job->x + group, codes), scales, sums[j]);
            }
            if (kind != SHARED) block += 2;
            else if ((group + 1) * GROUP == boundary) block++, boundary += in.block;
        }
        EACH_LINE {
            __m128 half = _mm256_castps256_ps128(sums[j]) + _mm256_extractf128_ps(sums[j], 1);
            half += _mm_movehl_ps(half, half);
            in.y[lines[j]] = half[0] + half[1];
        }
    }
}

static void multiply_lines(const Job *job, i64 begin, i64 end) {
    if (job->in->block % GROUP == 0) dot_lines(SHARED, job, begin, end);
    else if (job->in->scale_format == PLAIN) dot_lines(FLOAT32_PAIR, job, begin, end);
    else dot_lines(BFLOAT16_PAIR, job, begin, end);
    Product done = part_of(job->in, 0, 1, begin, end - begin);
    apply_epilogue_in_place(&done);
}

bool TYPED(multiply_nibbles)(const Dense *in, i64 grain) {
    if (in->k % GROUP || (in->block != GROUP / 2 && in->block % GROUP)) return false;
    Digits *digits = declops_thread_scratch();
    for (i64 group = 0; group < in->k / GROUP; group++)
        if (!split(digits + group, in->x + group * GROUP)) return false;
    Job job = {in, digits};
    PARALLEL_FOR(in->n, grain, multiply_lines, &job);
    return true;
}
#endif
