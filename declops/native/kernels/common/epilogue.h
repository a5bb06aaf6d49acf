// The epilogue: what happens to the sums of a matrix product or a convolution on their way to the
// result. Additions and the rectifier are applied in registers. Any other activation is a formula,
// which is too slow to call for each tile, so it goes over finished rows while they are in a cache.
#ifndef DECLOPS_EPILOGUE_H
#define DECLOPS_EPILOGUE_H

#include <declops/formula.h>

// A formula of the sums and some numbers. A planner passes it as a list.
typedef struct {
    FormulaRows formula;  // null for the rectifier, which is applied in line
    i64 count;
    f64 numbers[];
} Activation;

// activation(sums + bias + residual). Any part may be null.
typedef struct {
    const T *bias;      // one value for each column
    const T *residual;  // laid out like the result
    const Activation *activation;
} Epilogue;

// From the three fields of a kernel's arguments that `Epilogue.fields` fills in Python.
#define EPILOGUE_OF(args)                                                                        \
    ((Epilogue){(args)->bias, (args)->residual, (const Activation *)(args)->activation})

INLINE bool is_plain(Epilogue e) { return !e.bias && !e.residual && !e.activation; }
INLINE bool has_formula(Epilogue e) { return e.activation && e.activation->formula; }

// For the part of the result that starts `column` columns, and `offset` elements, further on.
INLINE Epilogue epilogue_at(Epilogue e, i64 column, i64 offset) {
    if (e.bias) e.bias += column;
    if (e.residual) e.residual += offset;
    return e;
}

// In this loop, sums[i] is the vector in row r and column j.
#define EACH_SUM(rows, vectors)                                                                  \
    UNROLL for (int r = 0, i = 0; r < (rows); r++)                                               \
        UNROLL for (int j = 0; j < (vectors) * LANES; j += LANES, i++)

// How many lanes of the vector at column j are real, if the last of them has `last`.
INLINE i64 lanes_at(int j, int vectors, i64 last) {
    return j + LANES < vectors * LANES ? LANES : last;
}

// All of the epilogue but a formula, for a tile of `rows` by `vectors`, which are constants. Row r
// belongs `offsets[r]` elements into the result, and its last vector has `last` lanes, or more.
INLINE void apply_in_registers(Epilogue e, Vec *sums, int rows, int vectors, const i64 *offsets,
                               i64 last) {
    if (e.bias)
        EACH_SUM(rows, vectors) sums[i] += load_upto(e.bias + j, lanes_at(j, vectors, last), 0);
    if (e.residual)
        EACH_SUM(rows, vectors)
            sums[i] += load_upto(e.residual + offsets[r] + j, lanes_at(j, vectors, last), 0);
    if (e.activation && !has_formula(e))
        EACH_SUM(rows, vectors) sums[i] = at_least(sums[i], splat(0));
}

// Stores one vector at c[offset], with `left` columns to the edge. A formula is still to come.
INLINE void store_sums(Epilogue e, Vec sums, T *c, i64 offset, i64 left) {
    apply_in_registers(e, &sums, 1, 1, &offset, left);
    store_upto(c + offset, left, sums);
}

// In place.
#define apply_formula TYPED(apply_formula)
void apply_formula(const Activation *activation, T *sums, i64 count);

// Stored sums that wait for the formula. Adjacent runs are joined, to make fewer calls.
typedef struct {
    const Activation *activation;
    T *start;
    i64 count;
} Pending;

#define ENOUGH_PENDING (8192 / ELEMENT_BYTES)

INLINE void flush_pending(Pending *pending) {
    if (pending->count) apply_formula(pending->activation, pending->start, pending->count);
    pending->count = 0;
}

INLINE void add_pending(Pending *pending, T *run, i64 count) {
    if (!pending->count || run != pending->start + pending->count) {
        flush_pending(pending);
        pending->start = run;
    }
    pending->count += count;
    if (pending->count >= ENOUGH_PENDING) flush_pending(pending);
}

// The whole epilogue, for `count` columns that are apart, at c[start + offsets[j]].
INLINE void scatter_sums(Epilogue e, Vec sums, T *c, i64 start, const i64 *offsets, i64 count) {
    T lanes[LANES];
    if (e.residual) {
        for (i64 j = 0; j < count; j++) lanes[j] = e.residual[start + offsets[j]];
        e.residual = lanes;
    }
    apply_in_registers(e, &sums, 1, 1, (const i64[]){0}, count);
    store(lanes, sums);
    if (has_formula(e)) apply_formula(e.activation, lanes, LANES);
    for (i64 j = 0; j < count; j++) c[start + offsets[j]] = lanes[j];
}

#endif
