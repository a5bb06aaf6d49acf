// Moving elements by a mask of bools. Work that depends on the number of true elements so far
// is cut into blocks, and `count_true` tells each block where it starts.
// Types: bits
#include <declops/formula.h>

ROW(select, mask, x, y) {
    const u8 *mask = (const u8 *)operands[0].at;
    operands++;
    EACH_GROUP(T, VECTOR_BYTES, x, y) {
        VECTORISED for (int i = 0; i < GROUP; i++) {
            T if_true = from0[i], if_false = from1[i];
            to[i] = mask[i] ? if_true : if_false;
        }
        mask += GROUP * operands[-1].step;
    }
}

// `starts` has an entry for each block of the mask, and then the total.
ARGUMENTS(Masked, const u8 *mask; const i64 *starts; i64 count; i64 block; const T *x; T *y);

static void compress_blocks(const Masked *args, i64 begin, i64 end) {
    const u8 *mask = args->mask;
    const T *x = args->x;
    T *to = args->y + args->starts[begin], *stop = args->y + args->starts[end];
    // An element that fails is overwritten by the next, which spares an unpredictable branch.
    for (i64 i = begin * args->block; to < stop; i++) *to = x[i], to += mask[i] != 0;
}

// y is the elements of x at the true positions.
KERNEL(compress, Masked) {
    PARALLEL_FOR(ceil_div(args->count, args->block), grain_for(args->block), compress_blocks, args);
}

ARGUMENTS(Replace, const u8 *mask; const i64 *starts; i64 count; i64 block; const T *x;
          const T *replacements; T *y);

static void replace_blocks(const Replace *args, i64 begin, i64 end) {
    const u8 *mask = args->mask;
    const T *x = args->x, *from = args->replacements + args->starts[begin];
    const T *stop = args->replacements + args->starts[end];
    T *y = args->y;
    i64 i = begin * args->block, last = min(end * args->block, args->count);
    for (; i < last && from < stop; i++) {
        y[i] = x[i] ^ ((x[i] ^ *from) & -(T)(mask[i] != 0));
        from += mask[i] != 0;
    }
    memmove(y + i, x + i, (last - i) * sizeof(T));
}

// y is x, with the replacements in turn at the true positions.
KERNEL(replace_true, Replace) {
    PARALLEL_FOR(ceil_div(args->count, args->block), grain_for(args->block), replace_blocks, args);
}

#if ELEMENT_BYTES == 1

ARGUMENTS(Count, const u8 *mask; i64 *starts; i64 count; i64 block; i64 limit; Fault *fault);

static void count_blocks(const Count *args, i64 begin, i64 end) {
    for (i64 k = begin; k < end; k++) {
        const u8 *mask = args->mask + k * args->block;
        u16 total = 0;
        i64 length = min(args->block, args->count - k * args->block);
        for (i64 i = 0; i < length; i++) total += mask[i] != 0;
        args->starts[k + 1] = total;
    }
}

// For blocks shorter than 2^16. Reports a total above the limit, as the value.
KERNEL(count_true, Count) {
    i64 blocks = ceil_div(args->count, args->block), *starts = args->starts;
    PARALLEL_FOR(blocks, grain_for(args->block / 8), count_blocks, args);
    starts[0] = 0;
    for (i64 k = 0; k < blocks; k++) starts[k + 1] += starts[k];
    if (starts[blocks] > args->limit) declops_report(args->fault, 0, starts[blocks]);
}

ARGUMENTS(Assertion, const u8 *mask; i64 count; Fault *fault);

// Reports the first false element.
KERNEL(check_true, Assertion) {
    const u8 *found = args->count ? memchr(args->mask, 0, args->count) : NULL;
    if (found) declops_report(args->fault, found - args->mask, 0);
}

#define BATCH 256

ARGUMENTS(Locate, const u8 *mask; const i64 *starts; i64 count; i64 block; i64 rank;
          const i64 *shape; i64 *coordinates);

static void locate_blocks(const Locate *args, i64 begin, i64 end) {
    const i64 rank = args->rank, *shape = args->shape, last = min(end * args->block, args->count);
    i64 *to = args->coordinates + args->starts[begin] * rank;
    i64 index[MAX_RANK] = {0}, row_start = 0, row_length = shape[rank - 1], found[BATCH];
    for (i64 i = begin * args->block; i < last;) {
        i64 count = 0;
        while (i < last && count + LANES <= BATCH) {
            i64 stop = min(i + LANES, last);
            if (stop == i + LANES && !any_lane(load(args->mask + i) != 0)) i = stop;
            for (; i < stop; i++) found[count] = i, count += args->mask[i] != 0;
        }
        for (i64 k = 0; k < count; k++) {
            if (found[k] - row_start >= row_length) {
                i64 row = found[k] / row_length;
                row_start = row * row_length;
                for (i64 axis = rank - 2; axis >= 0; row /= shape[axis--])
                    index[axis] = row % shape[axis];
            }
            for (i64 axis = 0; axis < rank - 1; axis++) *to++ = index[axis];
            *to++ = found[k] - row_start;
        }
    }
}

// A row of coordinates for each true position.
KERNEL(locate_true, Locate) {
    PARALLEL_FOR(ceil_div(args->count, args->block), grain_for(args->block), locate_blocks, args);
}

#endif
