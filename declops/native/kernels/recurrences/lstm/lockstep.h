// Threads that go through many short rounds together. A parallel loop for each round would pass a
// dozen cache lines between the cores, which takes as long as a small step; this passes one.
//
// Every member runs the same code, and each round has a piece for every member. A piece whose owner
// is late is taken by another, so that, as in the pool, nobody waits for a thread that never comes.
#ifndef DECLOPS_LSTM_LOCKSTEP_H
#define DECLOPS_LSTM_LOCKSTEP_H

#include <declops/kernel.h>
#include <stdatomic.h>

#define MAX_MEMBERS 32
// How many turns of waiting an owner gets to claim its piece: a few microseconds.
#define PATIENCE 256

// Counts of rounds. They are a pair of lines apart, so that the owner keeps `claimed` to itself.
typedef struct {
    _Alignas(2 * CACHE_LINE) _Atomic i64 claimed;
    _Alignas(2 * CACHE_LINE) _Atomic i64 done;
} Piece;

typedef struct {
    Piece *pieces;
    i64 size, own, round;
    u32 absent;  // the members whose pieces this one took last time
} Member;

INLINE bool claim(Piece *piece, i64 round) {
    return piece->claimed == round &&
           atomic_compare_exchange_strong(&piece->claimed, &round, round + 1);
}

// Whether it falls to this member to do a piece of this round. If not, the piece is done.
INLINE bool take_or_await(Member *member, i64 index) {
    Piece *piece = &member->pieces[index];
    i64 patience = index == member->own || member->absent >> index & 1 ? 0 : PATIENCE;
    member->absent &= ~(1u << index);
    for (i64 turn = 0; piece->done <= member->round; declops_relax(++turn))
        if (turn == patience && claim(piece, member->round)) {
            member->absent |= 1u << index;
            return true;
        }
    return false;
}

INLINE void mark_done(const Member *member, i64 index) {
    atomic_store_explicit(&member->pieces[index].done, member->round + 1, memory_order_release);
}

#endif
