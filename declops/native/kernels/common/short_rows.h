// Transposing short rows, to get one row to a lane and no work across lanes.
//
// Element j of row r goes to lane r % LANES of columns[j * pitch + r / LANES], which needs room for
// a multiple of LANES elements of each row. Spare lanes repeat the last row.
#ifndef DECLOPS_SHORT_ROWS_H
#define DECLOPS_SHORT_ROWS_H

#include <declops/vector.h>

// Rows are worth transposing if they are shorter than this.
#define SHORT_ROW (LANES < 8 ? 16 : 32)

// For up to LANES rows. Whole vectors are read wherever that stays within the `left` elements.
INLINE void square_to_lanes(Vec *columns, i64 pitch, const T *from, i64 left, i64 length) {
    Vec square[LANES];
    if (left >= (LANES - 1) * length + LANES) {
        UNROLL for (int r = 0; r < LANES; r++) square[r] = load(from + r * length);
    } else {
        i64 last = (left - 1) / length * length;
        UNROLL for (int r = 0; r < LANES; r++)
            square[r] = load_upto(from + min(r * length, last), left - min(r * length, last), 0);
    }
    transpose_square(square);
    UNROLL for (int j = 0; j < LANES; j++) columns[j * pitch] = square[j];
}

INLINE void square_to_rows(T *to, i64 left, i64 length, const Vec *columns, i64 pitch) {
    Vec square[LANES];
    UNROLL for (int j = 0; j < LANES; j++) square[j] = columns[j * pitch];
    transpose_square(square);
    UNROLL for (int r = 0; r < LANES; r++)
        if (r * length < left) store_upto(to + r * length, left - r * length, square[r]);
}

INLINE void rows_to_lanes(Vec *columns, i64 pitch, const T *from, i64 rows, i64 length) {
    for (i64 start = 0, size = rows * length; start < size; start += LANES * length, columns++)
        for (i64 j = 0; j < length; j += LANES)
            square_to_lanes(columns + j * pitch, pitch, from + start + j, size - start - j, length);
}

// The end of a row is written as a whole vector, so the start of the next is written after it.
INLINE void lanes_to_rows(T *to, const Vec *columns, i64 pitch, i64 rows, i64 length) {
    for (i64 start = 0, size = rows * length; start < size; start += LANES * length, columns++)
        for (i64 j = (length - 1) / LANES * LANES; j >= 0; j -= LANES)
            square_to_rows(to + start + j, size - start - j, length, columns + j * pitch, pitch);
}

#endif
