// Moving runs of elements of any width between a strided array and a buffer. T must be u8.
#ifndef DECLOPS_RUNS_H
#define DECLOPS_RUNS_H

#include <declops/kernel.h>

// Runs of `length` elements, `stride` bytes apart, that start `pitch` bytes apart.
typedef struct {
    char *at;
    i64 rows, pitch, length, stride;
} Patch;

#define BY_ITEMSIZE(itemsize, action)                                                            \
    switch (itemsize) {                                                                          \
    case 1: action(u8); break;                                                                   \
    case 2: action(u16); break;                                                                  \
    case 4: action(u32); break;                                                                  \
    default: action(u64);                                                                        \
    }

#define EACH_RUN(patch, buffer, itemsize)                                                        \
    for (; patch.rows--; patch.at += patch.pitch, buffer += patch.length * (itemsize))

// Fills the buffer from runs of stride 0. It writes whole vectors, and so past the end.
static void spread(Patch patch, char *buffer, i64 itemsize) {
#define SPREAD(Item)                                                                             \
    EACH_RUN(patch, buffer, sizeof(Item)) {                                                      \
        typedef Item Items __attribute__((vector_size(VECTOR_BYTES)));                           \
        Vec copies = (Vec)((Items){0} + *(const Item *)patch.at);                                \
        char *to = buffer;                                                                       \
        do store((T *)to, copies);                                                               \
        while ((to += VECTOR_BYTES) < buffer + patch.length * sizeof(Item));                     \
    }
    BY_ITEMSIZE(itemsize, SPREAD)
}

static void repeat(char *buffer, char *element, i64 count, i64 itemsize) {
    spread((Patch){element, .rows = 1, .length = count}, buffer, itemsize);
}

// Copies runs of adjacent bytes by pieces that are no longer than a run. The last may overlap.
INLINE void move_pieces(Patch patch, char *buffer, i64 itemsize, bool gather, const i64 piece) {
    const i64 last = patch.length * itemsize - piece;
    EACH_RUN(patch, buffer, itemsize) {
        char *to = gather ? buffer : patch.at, *from = gather ? patch.at : buffer;
        memcpy(to, from, piece);
        if (piece == VECTOR_BYTES)
            for (i64 k = piece; k < last; k += piece) store((T *)to + k, load((T *)from + k));
        memcpy(to + last, from + last, piece);
    }
}

#define LANE_MIRRORED(i, size) ((VECTOR_BYTES - (size) - (i) / (size) * (size)) + (i) % (size))

// Fills the buffer from runs that go backwards, and are at least a vector long.
static void gather_backwards(Patch patch, char *buffer, i64 itemsize) {
    const i64 last = patch.length * itemsize - VECTOR_BYTES;
#define MIRROR(Item)                                                                             \
    EACH_RUN(patch, buffer, sizeof(Item))                                                        \
    for (i64 k = 0; k < last + VECTOR_BYTES; k += VECTOR_BYTES) {                                \
        Vec v = load((T *)patch.at + sizeof(Item) - VECTOR_BYTES - min(k, last));                \
        v = SHUFFLE(v, v, EACH_LANE(LANE_MIRRORED, (int)sizeof(Item)));                          \
        store((T *)buffer + min(k, last), v);                                                    \
    }
    BY_ITEMSIZE(itemsize, MIRROR)
}

// Gathers adjacent pixels of a few bytes that go backwards, as in a mirrored image, as many at a
// time as one shuffle can take. Gives those that are left.
static Patch gather_pixels(Patch patch, char **buffer) {
#if HAS_FMA  // which comes with a shuffle of bytes
    typedef u8 Bytes __attribute__((vector_size(16), aligned(1)));
    const i64 size = -patch.pitch, pixels = 16 / size;
    Bytes order;
    for (int k = 0, from = 16 - size, within = 0; k < 16; k++) {
        order[k] = from + within;
        if (++within == size) within = 0, from -= size;
    }
    char *to = *buffer;
    for (; patch.rows > pixels; patch.rows -= pixels, to += pixels * size) {
        Bytes bytes = *(const Bytes *)(patch.at + size - 16);
#ifdef X86_PREFIX
        *(Bytes *)to = (Bytes)_mm_shuffle_epi8((__m128i)bytes, (__m128i)order);
#else
        *(Bytes *)to = vqtbl1q_u8(bytes, order);
#endif
        patch.at -= pixels * size;
    }
    *buffer = to;
#else
    (void)buffer;
#endif
    return patch;
}

INLINE void move_patch(Patch patch, char *buffer, i64 itemsize, bool gather) {
    const i64 bytes = patch.length * itemsize;
    if (patch.stride == itemsize) {
        if (gather && patch.pitch == -bytes && bytes <= 16) patch = gather_pixels(patch, &buffer);
        // A `return` would take the call out of the unrolled loop, and `piece` be no constant.
        u64 longest = min(bytes, VECTOR_BYTES);
        UNROLL for (int piece = VECTOR_BYTES; piece > 0; piece /= 2)
            if (longest / piece == 1) move_pieces(patch, buffer, itemsize, gather, piece);
    } else if (gather && patch.stride == 0) {
        spread(patch, buffer, itemsize);
    } else if (gather && patch.stride == -itemsize && bytes >= VECTOR_BYTES) {
        gather_backwards(patch, buffer, itemsize);
    } else {
#define MOVE_ITEMS(Item)                                                                         \
    EACH_RUN(patch, buffer, sizeof(Item))                                                        \
    for (i64 k = 0; k < patch.length; k++) {                                                     \
        Item *item = (Item *)(patch.at + k * patch.stride);                                      \
        if (gather) ((Item *)buffer)[k] = *item;                                                 \
        else *item = ((Item *)buffer)[k];                                                        \
    }
        BY_ITEMSIZE(itemsize, MOVE_ITEMS)
    }
}

#endif
