// Reading the next block of B, a little after every few steps of the tiles. Those leave half of the
// loads and all the stores idle, so the wait for memory hides behind the arithmetic.
#ifndef DECLOPS_GEMM_LOOKAHEAD_H
#define DECLOPS_GEMM_LOOKAHEAD_H

#include "tile.h"

// Contiguous rows that are still to be read, in pieces of PANEL elements. They are packed if there
// are `panels`, and else only fetched.
typedef struct {
    const T *row;
    i64 rows, pieces, row_stride;
    T *panels;
    i64 panel_stride;
    i64 lead;      // of the fetching over the packing, in elements
    i64 interval;  // the steps between two pieces; bursts would hold up the tile's own loads
    i64 piece;     // the next one in the row
} Lookahead;

INLINE void take_piece(Lookahead *ahead) {
    const i64 piece = ahead->piece++;
    const T *from = ahead->row + piece * PANEL, *later = from + ahead->lead;
    UNROLL for (int j = 0; j < PANEL; j += PER_LINE) __builtin_prefetch(later + j, 0, 2);
    if (ahead->panels) {
        T *to = ahead->panels + piece * ahead->panel_stride;
        UNROLL for (int j = 0; j < PANEL; j += LANES) store(to + j, load(from + j));
    }
    if (piece + 1 < ahead->pieces) return;
    ahead->row += ahead->row_stride, ahead->piece = 0, ahead->rows--;
    if (ahead->panels) ahead->panels += PANEL;
}

#endif
