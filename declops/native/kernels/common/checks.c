// Checks of values. They are steps of their own, so they run before anything is written.
// Types: floats i64 u64
#include <declops/kernel.h>

#define BLOCK 1024

ARGUMENTS(Check, const T *x; i64 count; i64 low; i64 high; Fault *fault);

// Whether x is a whole number from low to high.
INLINE bool passes(T x, i64 low, i64 high) {
#if IS_FLOAT
    bool fits = x >= (T)-0x1p63 && x < (T)0x1p63;
    i64 whole = fits ? (i64)x : 0;
    return fits & ((T)whole == x) & (whole >= low) & (whole <= high);
#else
    return (IS_SIGNED || (i64)x >= 0) & ((i64)x >= low) & ((i64)x <= high);
#endif
}

static void check_range(const Check *args, i64 begin, i64 end) {
    const T *x = args->x;
    for (i64 low = args->low, high = args->high; begin < end; begin += BLOCK) {
        i64 failures = 0;
        for (i64 k = begin; k < min(begin + BLOCK, end); k++) failures += !passes(x[k], low, high);
        if (!failures) continue;
        while (begin + 1 < end && passes(x[begin], low, high)) begin++;
        union {
            i64 bits;
            T value;
        } culprit = {0};
        culprit.value = x[begin];
        declops_report(args->fault, begin, culprit.bits);
        return;
    }
}

// Reports the first element that fails, with its bits as the value.
KERNEL(check_whole, Check) { PARALLEL_FOR(args->count, grain_for(1), check_range, args); }
