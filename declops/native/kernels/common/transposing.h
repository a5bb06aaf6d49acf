// Transposing a few planes into pixels of as many channels, and back, within one thread's caches.
#ifndef DECLOPS_TRANSPOSING_H
#define DECLOPS_TRANSPOSING_H

#include <declops/kernel.h>

// Transposes at most LANES of the rows and of the columns.
INLINE void move_square(T *to, i64 to_pitch, const T *from, i64 from_pitch, i64 rows, i64 columns) {
    Vec square[LANES];
    UNROLL for (int k = 0; k < LANES; k++)
        square[k] = load_upto(from + min(k, rows - 1) * from_pitch, columns, 0);
    transpose_square(square);
    UNROLL for (int k = 0; k < LANES; k++)
        if (k < columns) store_upto(to + k * to_pitch, rows, square[k]);
}

// to[column][row] = from[row][column], going through the longer of the two in order.
static void transpose_planes(T *to, const T *from, i64 rows, i64 columns) {
    bool is_wide = columns > rows, is_whole = min(rows, columns) >= LANES;
    for (i64 across = 0; across < min(rows, columns); across += LANES)
        for (i64 along = 0; along < max(rows, columns); along += LANES) {
            // The last square of an edge steps back to overlap its neighbour.
            i64 row = max(min(is_wide ? across : along, rows - LANES), 0);
            i64 column = max(min(is_wide ? along : across, columns - LANES), 0);
            T *corner = to + column * rows + row;
            const T *source = from + row * columns + column;
            if (is_whole) move_square(corner, rows, source, columns, LANES, LANES);
            else move_square(corner, rows, source, columns, rows, columns);
        }
}

#endif
