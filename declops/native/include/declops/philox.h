// Random bits: Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011).
// A planner's `random_key()` is a seed and a draw number. The seed is Philox's key, and the counter
// of block b is (b, draw), so any thread can make any part of a draw's stream of bits.
#ifndef DECLOPS_PHILOX_H
#define DECLOPS_PHILOX_H

#include "target.h"

#define PHILOX_BLOCK_BYTES 16
// Blocks are made several vectors at a time, so `to` needs room for a multiple of this.
#define PHILOX_BATCH_BYTES (4 * VECTOR_BYTES)

// At least `bytes` bytes of the stream, from the start of block `first` on.
void philox_fill(void *to, i64 bytes, const u64 *key, u64 first);

#endif
