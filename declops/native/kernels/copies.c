// Moving elements, whose type matters only for its width.
// Types: bits
#include <declops/formula.h>

ROW(copy, x) {
    const T *from = operands[0];
    if (from == result) return;  // in place
    for (i64 i = 0; i < count; i += LANES)
        if (streaming) stream((T *)result + i, load(from + i));
        else store((T *)result + i, load(from + i));
}

// y[..., column, row] = x[..., row, column], for a stack of matrices whose rows are adjacent
// elements. The stack's axes have `shape`, and all strides count elements.
ARGUMENTS(Transpose, const T *x; T *y; i64 rank; const i64 *shape; const i64 *x_strides;
          const i64 *y_strides; i64 matrices; i64 rows; i64 columns; i64 x_pitch; i64 y_pitch);

// A tile spans a few cache lines each way, so both arrays are used in whole lines.
#define TILE 64

INLINE void transpose_elements(const Transpose *args, const T *x, T *y, i64 rows, i64 columns) {
    i64 x_pitch = args->x_pitch, y_pitch = args->y_pitch;
    if (rows < columns)
        for (i64 row = 0; row < rows; row++)
            for (i64 column = 0; column < columns; column++)
                y[column * y_pitch + row] = x[row * x_pitch + column];
    else
        for (i64 column = 0; column < columns; column++)
            for (i64 row = 0; row < rows; row++)
                y[column * y_pitch + row] = x[row * x_pitch + column];
}

static void transpose_tile(const Transpose *args, const T *x, T *y, i64 rows, i64 columns) {
#if ELEMENT_BYTES >= 4
    if (rows >= LANES && columns >= LANES) {
        i64 x_pitch = args->x_pitch, y_pitch = args->y_pitch;
        // The last square of an edge steps back to overlap its neighbour.
        for (i64 j = 0; j < columns; j += LANES)
            for (i64 i = 0; i < rows; i += LANES) {
                i64 row = min(i, rows - LANES), column = min(j, columns - LANES);
                Vec square[LANES];
                UNROLL for (int k = 0; k < LANES; k++)
                    square[k] = load(x + (row + k) * x_pitch + column);
                transpose_square(square);
                UNROLL for (int k = 0; k < LANES; k++)
                    store(y + (column + k) * y_pitch + row, square[k]);
            }
        return;
    }
#endif
    transpose_elements(args, x, y, rows, columns);
}

static void transpose_tiles(const Transpose *args, i64 begin, i64 end) {
    i64 down = ceil_div(args->rows, TILE), across = ceil_div(args->columns, TILE);
    for (i64 tile = begin; tile < end; tile++) {
        i64 row = tile % down * TILE, column = tile / down % across * TILE;
        const T *x = args->x + row * args->x_pitch + column;
        T *y = args->y + column * args->y_pitch + row;
        for (i64 axis = args->rank - 1, rest = tile / down / across; axis >= 0; axis--) {
            x += rest % args->shape[axis] * args->x_strides[axis];
            y += rest % args->shape[axis] * args->y_strides[axis];
            rest /= args->shape[axis];
        }
        transpose_tile(args, x, y, min(TILE, args->rows - row), min(TILE, args->columns - column));
    }
}

KERNEL(transpose, Transpose) {
    i64 tiles = args->matrices * ceil_div(args->rows, TILE) * ceil_div(args->columns, TILE);
    i64 grain = grain_for(min(TILE, args->rows) * min(TILE, args->columns));
    PARALLEL_FOR(tiles, grain, transpose_tiles, args);
}
