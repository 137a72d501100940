// MurmurHash3's 32-bit hash. To make murmur.ll, without clang's long list of absent extensions:
//
//   clang --target=riscv32 -march=rv32imac -O2 -fno-ident -fno-strict-aliasing -S -emit-llvm murmur.c
//   sed -i 's/,-[a-z0-9-]*//g' murmur.ll
#include <stddef.h>
#include <stdint.h>

void report(size_t length, uint32_t hash);

static uint32_t rotate(uint32_t word, int bits) { return word << bits | word >> (32 - bits); }

static uint32_t scramble(uint32_t word) { return rotate(word * 0xcc9e2d51, 15) * 0x1b873593; }

static uint32_t absorb(uint32_t hash, const uint8_t *bytes) {
    uint32_t word = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
    return rotate(hash ^ scramble(word), 13) * 5 + 0xe6546b64;
}

uint32_t murmur(const uint8_t *text, size_t length, uint32_t hash) {
    size_t left = length;
    for (; left >= 20; left -= 20, text += 20) {
#pragma unroll
        for (int at = 0; at < 20; at += 4) hash = absorb(hash, text + at);
    }
    for (; left >= 4; left -= 4, text += 4) hash = absorb(hash, text);

    uint32_t tail = 0;
    while (left) tail = tail << 8 | text[--left];
    hash ^= scramble(tail) ^ length;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    hash ^= hash >> 16;
    report(length, hash);
    return hash;
}
