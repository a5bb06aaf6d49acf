// Each action rounds as the formula that it stands for, so no bit of a result changes.
// Types: floats
#include "expressions.h"
#include "stored.h"

// The actions after END are looked for last.
enum {
    LOAD, STORE, ADD, SUBTRACT, SUBTRACT_FROM, MULTIPLY, DIVIDE, DIVIDE_INTO, MASK, ADD_PRODUCT,
    SUBTRACT_PRODUCT, SQUARE, NEGATE, ABS, SQRT, PREFETCH, END = 31,
    LOAD_FLOAT16, STORE_FLOAT16, MAXIMUM, MINIMUM, RECTIFY, RINT, FLOOR, CEIL, TRUNC,
};
#define HAS_FLOAT16 (HAS_NARROW_FLOATS && VECTOR_BYTES > 16)
EXPORT(expression, LOAD, STORE, ADD, SUBTRACT, SUBTRACT_FROM, MULTIPLY, DIVIDE, DIVIDE_INTO, MASK,
       ADD_PRODUCT, SUBTRACT_PRODUCT, SQUARE, NEGATE, ABS, SQRT, PREFETCH, LOAD_FLOAT16, MAXIMUM,
       MINIMUM, STORE_FLOAT16, RECTIFY, RINT, FLOOR, CEIL, TRUNC, HAS_FLOAT16);

// The planner keeps to far fewer.
#define MAX_TERMS 2048

// An array is read in bursts, with long gaps, which the processor's own prefetching does not fill.
#define AHEAD_BYTES 2048

// A term whose slots have been looked up, once for all blocks. Its action has ALIKE added if all
// the elements at `at` are equal, or STREAMS if it is a store past the caches.
enum { ALIKE = 16, STREAMS = 16 };
typedef struct {
    i32 action, offset_mask;  // the mask is 0 if every block has the same `at`, and else all ones
    char *at;
    const FormulaArray *factor;
} BoundTerm;

#define EACH_VECTOR UNROLL for (int k = 0; k < vectors; k++)

#define CASES(action, formula)                                                                   \
    case action: EACH_VECTOR total[k] = formula(total[k], load(at + k * LANES)); break;          \
    case action + ALIKE: {                                                                       \
        Vec alike = load(at);                                                                    \
        EACH_VECTOR total[k] = formula(total[k], alike);                                         \
    } break

#define PRODUCT_CASES(action, formula)                                                           \
    case action: {                                                                               \
        const T *by = (const T *)term->factor->at + start * term->factor->pitch;                 \
        EACH_VECTOR total[k] = formula(total[k], load(at + k * LANES) * load(by + k * LANES));   \
    } break;                                                                                     \
    case action + ALIKE: {                                                                       \
        const T *by = (const T *)term->factor->at + start * term->factor->pitch;                 \
        Vec alike = load(at);                                                                    \
        if (!term->factor->step) EACH_VECTOR total[k] = formula(total[k], load(by) * alike);     \
        else EACH_VECTOR total[k] = formula(total[k], load(by + k * LANES) * alike);             \
    } break

INLINE Vec second(Vec a __attribute__((unused)), Vec b) { return b; }
INLINE Vec minus(Vec a, Vec b) { return a - b; }
INLINE Vec taken_from(Vec a, Vec b) { return b - a; }
INLINE Vec over(Vec a, Vec b) { return a / b; }
INLINE Vec under(Vec a, Vec b) { return b / a; }
INLINE Vec masked(Vec a, Vec b) { return zero_unless(b != 0, a); }

#if HAS_FLOAT16
// These do their own fetching, since they go through memory at half the pace of the others.
INLINE void move_float16(const int vectors, Vec *total, i64 start, const BoundTerm *term) {
    u16 *at = (u16 *)term->at + (start & term->offset_mask);
    UNROLL for (int k = 0; k < vectors * LANES; k += CACHE_LINE / 2)
        __builtin_prefetch(at + AHEAD_BYTES / 2 + k);
    if (term->action == LOAD_FLOAT16) EACH_VECTOR total[k] = load_float16(at + k * LANES);
    else if (term->action == LOAD_FLOAT16 + ALIKE) EACH_VECTOR total[k] = load_float16(at);
    else EACH_VECTOR store_float16(at + k * LANES, total[k]);
}
#endif

INLINE void take_rare(const int vectors, Vec *total, const T *at, i32 action) {
    switch (action) {
        CASES(MAXIMUM, maximum);
        CASES(MINIMUM, minimum);
    case RECTIFY: EACH_VECTOR total[k] = at_least(total[k], splat(0)); break;
    case RINT: EACH_VECTOR total[k] = vrint(total[k]); break;
    case FLOOR: EACH_VECTOR total[k] = vfloor(total[k]); break;
    case CEIL: EACH_VECTOR total[k] = vceil(total[k]); break;
    default: EACH_VECTOR total[k] = vtrunc(total[k]);
    }
}

INLINE void evaluate_block(const int vectors, i64 start, const BoundTerm *term) {
    Vec total[EXPRESSION_VECTORS];
    EACH_VECTOR total[k] = splat(0);
    for (;; term++) {
        T *at = (T *)term->at + (start & term->offset_mask);
        switch (term->action) {
            CASES(LOAD, second);
            CASES(ADD, plus);
            CASES(SUBTRACT, minus);
            CASES(SUBTRACT_FROM, taken_from);
            CASES(MULTIPLY, times);
            CASES(DIVIDE, over);
            CASES(DIVIDE_INTO, under);
            CASES(MASK, masked);
            PRODUCT_CASES(ADD_PRODUCT, plus);
            PRODUCT_CASES(SUBTRACT_PRODUCT, minus);
        case SQUARE: EACH_VECTOR total[k] *= total[k]; break;
        case NEGATE: EACH_VECTOR total[k] = -total[k]; break;
        case ABS: EACH_VECTOR total[k] = absolute(total[k]); break;
        case SQRT: EACH_VECTOR total[k] = vsqrt(total[k]); break;
        case PREFETCH:
            UNROLL for (int k = 0; k < vectors * VECTOR_BYTES; k += CACHE_LINE)
                __builtin_prefetch((const char *)at + AHEAD_BYTES + k);
            break;
        case STORE: EACH_VECTOR store(at + k * LANES, total[k]); break;
        case STORE + STREAMS: EACH_VECTOR stream(at + k * LANES, total[k]); break;
        case END: return;
        default:
#if HAS_FLOAT16
            if ((term->action & ~ALIKE) <= STORE_FLOAT16) {
                move_float16(vectors, total, start, term);
                break;
            }
#endif
            take_rare(vectors, total, at, term->action);
        }
    }
}

INLINE BoundTerm bind_term(Term term, const FormulaArray *values, const bool *streams) {
    const FormulaArray *x = values + term.operand, *y = values + term.factor;
    if (!y->step) x = y, y = values + term.operand;
    bool has_operand = term.action < SQUARE || (term.action > END && term.action < RECTIFY);
    bool is_variant = term.action == STORE ? streams[term.operand] : has_operand && !x->step;
    return (BoundTerm){term.action + is_variant * ALIKE, -x->pitch, x->at, y};
}

// Virtual machines guard against Spectre by predicting indirect jumps badly, so a few tests and
// branches choose an action much sooner than a table.
#ifndef __clang__
__attribute__((optimize("no-jump-tables")))
#endif
static void evaluate(i64 count, i64 head, const Term *terms, const Term *end,
                     const FormulaArray *values, const bool *streams) {
    THREAD_BUFFER(BoundTerm, bound, MAX_TERMS);
    for (i64 k = 0; k < end - terms; k++) bound[k] = bind_term(terms[k], values, streams);
    bound[end - terms] = (BoundTerm){.action = END};
    const i64 last = count - EXPRESSION_VECTORS * LANES;
    head = min(head, max(last, 0));
    i64 start = 0;
    while (start <= last) {
        evaluate_block(EXPRESSION_VECTORS, start, bound);
        start = start < head ? head : start + EXPRESSION_VECTORS * LANES;
        if (head >= 0 && start > last && start < count) start = last;
    }
    for (; start + 4 * LANES <= count; start += 4 * LANES) evaluate_block(4, start, bound);
    for (; start < count; start += LANES) evaluate_block(1, start, bound);
}

DECLOPS_EXPORT const Symbol TYPED(expression_evaluate) = {(void (*)(void))(Expression)evaluate, ""};
