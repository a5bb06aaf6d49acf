// Moving elements, whose type matters only for its width.
// Types: bits
#include <declops/formula.h>

ROW(copy, x) {
    if (operands[0].at == result) return;  // in place
    EACH_GROUP(T, LANES, x) {
        if (streaming) stream(to, load(from0));
        else store(to, load(from0));
    }
}

// y[..., column, row] = x[..., row, column], for a stack of matrices whose rows are adjacent
// elements. The stack's axes have `shape`, and all strides count elements.
ARGUMENTS(Transpose, const T *x; T *y; i64 rank; const i64 *shape; const i64 *x_strides;
          const i64 *y_strides; i64 matrices; i64 rows; i64 columns; i64 x_pitch; i64 y_pitch);

// Part of one matrix.
typedef struct {
    const T *x;
    T *y;
    i64 x_pitch, y_pitch, rows, columns;
} Tile;

INLINE Tile whole_matrix(const Transpose *args, i64 number) {
    Tile tile = {args->x, args->y, args->x_pitch, args->y_pitch, args->rows, args->columns};
    for (i64 axis = args->rank - 1; axis >= 0; number /= args->shape[axis--]) {
        tile.x += number % args->shape[axis] * args->x_strides[axis];
        tile.y += number % args->shape[axis] * args->y_strides[axis];
    }
    return tile;
}

// A tile spans enough cache lines each way for the hardware to fetch ahead along its rows.
#define TILE (ELEMENT_BYTES < 8 ? 128 : 64)
// A matrix with a side shorter than this is cut into strips, of about the area of a tile.
#define THIN 16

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

// Squares of whole vectors need too many registers for narrow elements, and do not fit a thin
// matrix. A small square has rows of 16 bytes, which every instruction set can interleave.
#define SMALL_SIDE (16 / ELEMENT_BYTES)
#define LARGE_SIDE (ELEMENT_BYTES >= 4 ? LANES : SMALL_SIDE)
typedef T SmallRow __attribute__((vector_size(16), aligned(1)));

#define LANE_ZIPPED(i, from) ((from) + (i) / 2 + (i) % 2 * SMALL_SIDE)
#if ELEMENT_BYTES == 1
#define ZIP(a, b, from) SHUFFLE(a, b, LANES_16(LANE_ZIPPED, from, 0))
#elif ELEMENT_BYTES == 2
#define ZIP(a, b, from) SHUFFLE(a, b, LANES_8(LANE_ZIPPED, from, 0))
#elif ELEMENT_BYTES == 4
#define ZIP(a, b, from) SHUFFLE(a, b, LANES_4(LANE_ZIPPED, from, 0))
#else
#define ZIP(a, b, from) SHUFFLE(a, b, LANES_2(LANE_ZIPPED, from, 0))
#endif

// Each round is a perfect shuffle of all the elements, which rotates the bits of their positions.
INLINE void move_small_square(const T *x, i64 x_pitch, T *y, i64 y_pitch) {
    const int half = SMALL_SIDE / 2;
    SmallRow rows[SMALL_SIDE], zipped[SMALL_SIDE];
    UNROLL for (int k = 0; k < SMALL_SIDE; k++) rows[k] = *(const SmallRow *)(x + k * x_pitch);
    UNROLL for (int bit = 1; bit < SMALL_SIDE; bit *= 2) {
        UNROLL for (int k = 0; k < half; k++) {
            zipped[2 * k] = ZIP(rows[k], rows[k + half], 0);
            zipped[2 * k + 1] = ZIP(rows[k], rows[k + half], SMALL_SIDE / 2);
        }
        UNROLL for (int k = 0; k < SMALL_SIDE; k++) rows[k] = zipped[k];
    }
    UNROLL for (int k = 0; k < SMALL_SIDE; k++) *(SmallRow *)(y + k * y_pitch) = rows[k];
}

INLINE void move_large_square(const T *x, i64 x_pitch, T *y, i64 y_pitch) {
#if ELEMENT_BYTES >= 4
    Vec square[LANES];
    UNROLL for (int k = 0; k < LANES; k++) square[k] = load(x + k * x_pitch);
    transpose_square(square);
    UNROLL for (int k = 0; k < LANES; k++) store(y + k * y_pitch, square[k]);
#else
    move_small_square(x, x_pitch, y, y_pitch);
#endif
}

// Passes along the long side, so that only a square's worth of distant rows is in use at a time.
// Here and below, the last square of an edge steps back to overlap its neighbour.
INLINE void transpose_strip(Tile t, const bool is_tall) {
    i64 width = is_tall ? t.columns : t.rows, length = is_tall ? t.rows : t.columns;
    for (i64 i = 0; i < width; i += SMALL_SIDE)
        for (i64 j = 0; j < length; j += SMALL_SIDE) {
            i64 across = min(i, width - SMALL_SIDE), along = min(j, length - SMALL_SIDE);
            i64 row = is_tall ? along : across, column = is_tall ? across : along;
            move_small_square(t.x + row * t.x_pitch + column, t.x_pitch,
                              t.y + column * t.y_pitch + row, t.y_pitch);
        }
}

// Rows at a power-of-two pitch compete for one cache set, and would be evicted half written. So
// the squares go to a buffer, and then each row of y is written in one run.
static void transpose_staged(Tile t, bool streaming) {
    THREAD_BUFFER(T[TILE], staged, TILE);
    const int side = LARGE_SIDE;
    for (i64 i = 0; i < t.rows; i += side)
        for (i64 j = 0; j < t.columns; j += side) {
            i64 row = min(i, t.rows - side), column = min(j, t.columns - side);
            const T *corner = t.x + row * t.x_pitch + column;
            move_large_square(corner, t.x_pitch, &staged[column][row], TILE);
        }
    for (i64 column = 0; column < t.columns; column++, t.y += t.y_pitch) {
        if (streaming && t.rows == TILE)
            for (i64 i = 0; i < TILE; i += LANES) stream(t.y + i, load(&staged[column][i]));
        else
            for (i64 i = 0; i < t.rows; i += LANES) {
                i64 row = min(i, t.rows - LANES);
                store(t.y + row, load(&staged[column][row]));
            }
    }
}

// Given the number of channels as a constant, the compiler interleaves them by shuffles.
INLINE bool try_channels(Tile t, const int channels) {
    if (t.rows == channels && t.y_pitch == channels)
        transpose_elements(t.x, t.x_pitch, t.y, channels, channels, t.columns, true);
    else if (t.columns == channels && t.x_pitch == channels)
        transpose_elements(t.x, channels, t.y, t.y_pitch, t.rows, channels, false);
    else return false;
    return true;
}

static void transpose_tile(Tile t, bool streaming) {
    if (try_channels(t, 2) || try_channels(t, 3) || try_channels(t, 4)) return;
    bool is_tall = t.rows >= t.columns;
    if (min(t.rows, t.columns) < SMALL_SIDE)
        transpose_elements(t.x, t.x_pitch, t.y, t.y_pitch, t.rows, t.columns, is_tall);
    else if (t.rows >= LANES && t.columns >= LARGE_SIDE && max(t.rows, t.columns) <= TILE)
        transpose_staged(t, streaming);
    else if (is_tall) transpose_strip(t, true);
    else transpose_strip(t, false);
}

INLINE i64 tile_side(const Transpose *args) {
    i64 shorter = min(args->rows, args->columns);
    return shorter < THIN ? TILE / shorter * TILE : TILE;
}

static void transpose_tiles(const Transpose *args, i64 begin, i64 end) {
    i64 side = tile_side(args);
    i64 down = ceil_div(args->rows, side), across = ceil_div(args->columns, side);
    bool large = args->matrices * args->rows * args->columns * ELEMENT_BYTES >= STREAMING_BYTES;
    for (i64 number = begin; number < end; number++) {
        i64 row = number % down * side, column = number / down % across * side;
        Tile t = whole_matrix(args, number / down / across);
        t.x += row * t.x_pitch + column, t.rows = min(side, t.rows - row);
        t.y += column * t.y_pitch + row, t.columns = min(side, t.columns - column);
        bool in_whole_lines = ((uintptr_t)t.y | t.y_pitch * ELEMENT_BYTES) % CACHE_LINE == 0;
        transpose_tile(t, large && in_whole_lines);
    }
    if (large) finish_streaming();
}

KERNEL(transpose, Transpose) {
    i64 side = tile_side(args);
    i64 tiles = args->matrices * ceil_div(args->rows, side) * ceil_div(args->columns, side);
    i64 grain = grain_for(min(side, args->rows) * min(side, args->columns));
    PARALLEL_FOR(tiles, grain, transpose_tiles, args);
}
