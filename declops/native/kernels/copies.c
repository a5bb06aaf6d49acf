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
// With an axis as short as an image's channels, a tile is this long along the other.
#define STRIP 2048
#define MAX_CHANNELS 4

INLINE void transpose_elements(const T *restrict x, i64 x_pitch, T *restrict y, i64 y_pitch,
                               i64 rows, i64 columns, bool rows_inside) {
    if (rows_inside)
        for (i64 column = 0; column < columns; column++)
            for (i64 row = 0; row < rows; row++)
                y[column * y_pitch + row] = x[row * x_pitch + column];
    else
        for (i64 row = 0; row < rows; row++)
            for (i64 column = 0; column < columns; column++)
                y[column * y_pitch + row] = x[row * x_pitch + column];
}

#if ELEMENT_BYTES >= 4
// Rows at a power-of-two pitch compete for one cache set, and would be evicted half written. So
// the squares go to a buffer, and then each row of y is written in one run.
static void transpose_squares(const T *x, i64 x_pitch, T *y, i64 y_pitch, i64 rows, i64 columns) {
    _Alignas(CACHE_LINE) T staged[TILE][TILE];
    // The last square of an edge steps back to overlap its neighbour.
    for (i64 i = 0; i < rows; i += LANES) {
        i64 row = min(i, rows - LANES);
        for (i64 j = 0; j < columns; j += LANES) {
            i64 column = min(j, columns - LANES);
            Vec square[LANES];
            UNROLL for (int k = 0; k < LANES; k++)
                square[k] = load(x + (row + k) * x_pitch + column);
            // No hardware prefetcher follows such short runs. Over the tile, this requests its
            // part of y and the next tile of x. A prefetch past the end does not fault.
            const int phase = CACHE_LINE / VECTOR_BYTES;
            UNROLL for (int k = 0; k < LANES; k += phase) {
                __builtin_prefetch(y + (column + k + i / LANES % phase) * y_pitch + row, 1, 2);
                __builtin_prefetch(x + (i + TILE + k + j / LANES % phase) * x_pitch + j, 0, 2);
            }
            transpose_square(square);
            UNROLL for (int k = 0; k < LANES; k++) store(&staged[column + k][row], square[k]);
        }
    }
    for (i64 column = 0; column < columns; column++, y += y_pitch)
        for (i64 i = 0; i < rows; i += LANES) {
            i64 row = min(i, rows - LANES);
            store(y + row, load(&staged[column][row]));
        }
}
#endif

static void transpose_tile(const Transpose *args, const T *x, T *y, i64 rows, i64 columns) {
    i64 x_pitch = args->x_pitch, y_pitch = args->y_pitch;
    // Given the number of channels as a constant, the compiler interleaves them by shuffles.
    UNROLL for (int n = 2; n <= MAX_CHANNELS; n++) {
        if (rows == n && y_pitch == n) {
            transpose_elements(x, x_pitch, y, n, n, columns, true);
            return;
        }
        if (columns == n && x_pitch == n) {
            transpose_elements(x, n, y, y_pitch, rows, n, false);
            return;
        }
    }
#if ELEMENT_BYTES >= 4
    if (min(rows, columns) >= LANES && max(rows, columns) <= TILE) {
        transpose_squares(x, x_pitch, y, y_pitch, rows, columns);
        return;
    }
#endif
    transpose_elements(x, x_pitch, y, y_pitch, rows, columns, rows >= columns);
}

INLINE i64 tile_side(const Transpose *args) {
    return min(args->rows, args->columns) < min(LANES, MAX_CHANNELS + 1) ? STRIP : TILE;
}

static void transpose_tiles(const Transpose *args, i64 begin, i64 end) {
    i64 side = tile_side(args);
    i64 down = ceil_div(args->rows, side), across = ceil_div(args->columns, side);
    for (i64 tile = begin; tile < end; tile++) {
        i64 row = tile % down * side, column = tile / down % across * side;
        const T *x = args->x + row * args->x_pitch + column;
        T *y = args->y + column * args->y_pitch + row;
        for (i64 axis = args->rank - 1, rest = tile / down / across; axis >= 0; axis--) {
            x += rest % args->shape[axis] * args->x_strides[axis];
            y += rest % args->shape[axis] * args->y_strides[axis];
            rest /= args->shape[axis];
        }
        transpose_tile(args, x, y, min(side, args->rows - row), min(side, args->columns - column));
    }
}

KERNEL(transpose, Transpose) {
    i64 side = tile_side(args);
    i64 tiles = args->matrices * ceil_div(args->rows, side) * ceil_div(args->columns, side);
    i64 grain = grain_for(min(side, args->rows) * min(side, args->columns));
    PARALLEL_FOR(tiles, grain, transpose_tiles, args);
}
