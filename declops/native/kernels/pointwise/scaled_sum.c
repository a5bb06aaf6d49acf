// A weighted sum of arrays in any layouts, tile by tile, so that each is read from memory once.
// Types: floats
#include <declops/kernel.h>

// The last two axes are rows and columns. `strides` is [dst, then each source][axis], and
// `crossing` counts the sources whose columns are not adjacent.
ARGUMENTS(Sum, const T *const *srcs; const f64 *scales; i64 count; T *dst; i64 rank;
          const i64 *shape; const i64 *strides; i64 crossing);

#define TILE_ELEMENTS 2048
#define CROSSING_COLUMNS 64
EXPORT(scaled_sum, TILE_ELEMENTS);

typedef struct {
    const T *at;
    i64 pitch;
    T scale;
} Term;

typedef struct {
    i64 rows, columns;
} Extent;

INLINE Extent tile_extent(const Sum *args) {
    i64 widest = args->crossing ? CROSSING_COLUMNS : TILE_ELEMENTS;
    i64 columns = min(args->shape[args->rank - 1], widest), rows = TILE_ELEMENTS / columns;
    return (Extent){min(args->shape[args->rank - 2], rows > LANES ? rows & -LANES : rows), columns};
}

static void gather_tile(T *to, const T *from, Extent size, i64 row_step, i64 column_step) {
    if (row_step != 1 || size.rows < LANES || size.columns < LANES) {
        for (i64 row = 0; row < size.rows; row++)
            for (i64 column = 0; column < size.columns; column++)
                *to++ = from[row * row_step + column * column_step];
        return;
    }
    for (i64 j = 0; j < size.columns; j += LANES)
        for (i64 i = 0; i < size.rows; i += LANES) {
            i64 row = min(i, size.rows - LANES), column = min(j, size.columns - LANES);
            Vec square[LANES];
            UNROLL for (int k = 0; k < LANES; k++)
                square[k] = load(from + (column + k) * column_step + row);
            transpose_square(square);
            UNROLL for (int k = 0; k < LANES; k++)
                store(to + (row + k) * size.columns + column, square[k]);
        }
}

INLINE Vec sum_at(const Term *terms, i64 count, i64 row, i64 column, i64 left) {
    Vec sum = splat((T)-0.0);
    for (const Term *term = terms; term < terms + count; term++) {
        Vec x = load_upto(term->at + row * term->pitch + column, left, 0);
        sum = mul_add(splat(term->scale), x, sum);
    }
    return sum;
}

static void sum_tile(const Term *terms, i64 count, T *dst, i64 pitch, Extent size, bool large) {
    for (i64 row = 0; row < size.rows; row++, dst += pitch) {
        bool streaming = large && (uintptr_t)dst % VECTOR_BYTES == 0;
        i64 column = 0;
        for (; column + LANES <= size.columns; column += LANES) {
            Vec sum = sum_at(terms, count, row, column, LANES);
            if (streaming) stream(dst + column, sum);
            else store(dst + column, sum);
        }
        i64 left = size.columns - column;
        if (left) store_first(dst + column, left, sum_at(terms, count, row, column, left));
    }
}

// The offset, under these strides, of the element at (matrix, row, column).
INLINE i64 offset_of(const Sum *args, const i64 *strides, i64 matrix, i64 row, i64 column) {
    i64 offset = row * strides[args->rank - 2] + column * strides[args->rank - 1];
    for (i64 axis = args->rank - 3; axis >= 0; matrix /= args->shape[axis--])
        offset += matrix % args->shape[axis] * strides[axis];
    return offset;
}

INLINE i64 element_count(const Sum *args) {
    i64 count = 1;
    for (i64 axis = 0; axis < args->rank; axis++) count *= args->shape[axis];
    return count;
}

static void sum_tiles(const Sum *args, i64 begin, i64 end) {
    i64 rank = args->rank, rows = args->shape[rank - 2], columns = args->shape[rank - 1];
    Extent tile = tile_extent(args);
    i64 across = ceil_div(columns, tile.columns), down = ceil_div(rows, tile.rows);
    // Once the sources have swept the last cache, the result would not stay in it either.
    bool large = element_count(args) * (args->count + 1) >= 2 * STREAMING_BYTES / ELEMENT_BYTES &&
                 !args->crossing && args->dst != args->srcs[0];
    T *const buffers = declops_thread_scratch();
    Term *terms = (Term *)(buffers + args->crossing * TILE_ELEMENTS);
    for (i64 number = begin; number < end; number++) {
        i64 column = number % across * tile.columns, row = number / across % down * tile.rows;
        i64 matrix = number / across / down;
        Extent size = {min(tile.rows, rows - row), min(tile.columns, columns - column)};
        T *buffer = buffers;
        for (i64 k = 0; k < args->count; k++) {
            const i64 *strides = args->strides + (k + 1) * rank;
            const T *at = args->srcs[k] + offset_of(args, strides, matrix, row, column);
            terms[k] = (Term){at, strides[rank - 2], (T)args->scales[k]};
            if (strides[rank - 1] == 1) continue;
            gather_tile(buffer, at, size, strides[rank - 2], strides[rank - 1]);
            terms[k].at = buffer, terms[k].pitch = size.columns;
            buffer += TILE_ELEMENTS;
        }
        T *dst = args->dst + offset_of(args, args->strides, matrix, row, column);
        sum_tile(terms, args->count, dst, args->strides[rank - 2], size, large);
    }
    if (large) finish_streaming();
}

KERNEL(scaled_sum, Sum) {
    i64 rows = args->shape[args->rank - 2], columns = args->shape[args->rank - 1];
    Extent tile = tile_extent(args);
    i64 matrices = element_count(args) / (rows * columns);
    i64 tiles = matrices * ceil_div(rows, tile.rows) * ceil_div(columns, tile.columns);
    PARALLEL_FOR(tiles, grain_for(tile.rows * tile.columns * args->count), sum_tiles, args);
}
