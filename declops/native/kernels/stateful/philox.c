// Philox4x32-10, one block to a lane. A word sits in the low half of its lane, where the widening
// multiplication reads it, and the high half holds rubbish.
// Types: u64
#include <declops/philox.h>
#include <declops/vector.h>

#define ROUNDS 10
#define MULTIPLIER_0 0xD2511F53u
#define MULTIPLIER_1 0xCD9E8D57u
#define KEY_STEP_0 0x9E3779B9u
#define KEY_STEP_1 0xBB67AE85u
// Independent vectors of blocks, to hide the latency of a round.
#define CHAINS (PHILOX_BATCH_BYTES / PHILOX_BLOCK_BYTES / LANES)
#define LANE_ZIPPED(i, half) ((i) / 2 + (i) % 2 * LANES + (half) * LANES / 2)

INLINE Vec low_half(Vec x) { return x & UINT32_MAX; }

INLINE Vec widening_product(Vec word, u32 factor) {
#if VECTOR_BYTES == 64
    return (Vec)_mm512_mul_epu32((__m512i)word, (__m512i)splat(factor));
#elif VECTOR_BYTES == 32
    return (Vec)_mm256_mul_epu32((__m256i)word, (__m256i)splat(factor));
#elif defined(X86_PREFIX)
    return (Vec)_mm_mul_epu32((__m128i)word, (__m128i)splat(factor));
#else
    return low_half(word) * factor;
#endif
}

INLINE void one_round(Vec word[4], const Vec key[2]) {
    Vec first = widening_product(word[0], MULTIPLIER_0);
    Vec second = widening_product(word[2], MULTIPLIER_1);
    word[0] = (second >> 32) ^ (word[1] ^ key[0]);
    word[2] = (first >> 32) ^ (word[3] ^ key[1]);
    word[1] = second;
    word[3] = first;
}

INLINE void store_blocks(T *to, const Vec word[4]) {
    Vec front = low_half(word[0]) | word[1] << 32, back = low_half(word[2]) | word[3] << 32;
    store(to, SHUFFLE(front, back, EACH_LANE(LANE_ZIPPED, 0)));
    store(to + LANES, SHUFFLE(front, back, EACH_LANE(LANE_ZIPPED, 1)));
}

void philox_fill(void *to, i64 bytes, const u64 *key, u64 first) {
    u64 seed = key[0], draw = key[1];
    Vec keys[ROUNDS][2];
    for (u32 round = 0; round < ROUNDS; round++) {
        keys[round][0] = splat((u32)seed + round * KEY_STEP_0);
        keys[round][1] = splat((u32)(seed >> 32) + round * KEY_STEP_1);
    }
    for (i64 done = 0; done * PHILOX_BLOCK_BYTES < bytes; done += CHAINS * LANES) {
        Vec words[CHAINS][4];
        UNROLL for (int k = 0; k < CHAINS; k++) {
            Vec block = first + done + k * LANES + (Vec)lane_numbers();
            words[k][0] = block, words[k][1] = block >> 32;
            words[k][2] = splat(draw), words[k][3] = splat(draw >> 32);
        }
        UNROLL for (int round = 0; round < ROUNDS; round++)
            UNROLL for (int k = 0; k < CHAINS; k++) one_round(words[k], keys[round]);
        UNROLL for (int k = 0; k < CHAINS; k++)
            store_blocks((T *)to + 2 * (done + k * LANES), words[k]);
    }
}
