/* AES-128 in counter mode, byte by byte, with its substitution table computed at start. */
#include "bench.h"
struct cipher { uint8_t keys[176], counter[16]; };
static uint8_t box[256], message[192];
static uint8_t twice(uint8_t x) { return x << 1 ^ (x >> 7) * 0x1b; }
static void make_box(void) {
    uint8_t powers[255], x = 1;
    for (int i = 0; i < 255; i++) powers[i] = x, x ^= twice(x);
    box[0] = 0x63;
    for (int i = 0; i < 255; i++) {
        uint8_t inverse = powers[i ? 255 - i : 0], sum = 0x63;
        for (int k = 0; k < 5; k++) sum ^= inverse, inverse = inverse << 1 | inverse >> 7;
        box[powers[i]] = sum;
    }
}
static void expand(struct cipher *c) {
    uint8_t constant = 1;
    for (unsigned i = 16; i < sizeof c->keys; i += 4) {
        for (unsigned k = 0; k < 4; k++)
            c->keys[i + k] = c->keys[i + k - 16] ^ (i % 16 ? c->keys[i + k - 4] : box[c->keys[i - 4 + (k + 1) % 4]]);
        if (i % 16 == 0) c->keys[i] ^= constant, constant = twice(constant);
    }
}
static void add_key(uint8_t *state, const uint8_t *key) { for (int i = 0; i < 16; i++) state[i] ^= key[i]; }
static void substitute(uint8_t *state) {
    uint8_t old[16];
    memcpy(old, state, 16);
    for (int i = 0; i < 16; i++) state[i] = box[old[i * 5 & 15]];
}
static void mix_columns(uint8_t *state) {
    for (uint8_t *s = state; s < state + 16; s += 4) {
        uint8_t first = s[0], all = s[0] ^ s[1] ^ s[2] ^ s[3];
        for (int i = 0; i < 4; i++) s[i] ^= all ^ twice(s[i] ^ (i < 3 ? s[i + 1] : first));
    }
}
__attribute__((noinline)) static void crypt(struct cipher *c, uint8_t *data, size_t length) {
    uint8_t state[16];
    for (size_t at = 0; at < length; at++) {
        if (at % 16 == 0) {
            memcpy(state, c->counter, 16), add_key(state, c->keys);
            for (int round = 1; round <= 10; round++) {
                substitute(state);
                if (round < 10) mix_columns(state);
                add_key(state, c->keys + 16 * round);
            }
            for (int i = 15; i >= 0 && !++c->counter[i]; i--) {}
        }
        data[at] ^= state[at % 16];
    }
}
static void kernel(void) {
    struct cipher c;
    make_box();
    for (int i = 0; i < 16; i++) c.keys[i] = rnd(), c.counter[i] = rnd();
    expand(&c);
    crypt(&c, message, sizeof message), crypt(&c, message + 3, 100 + (rnd() & 31));
    mix_bytes(message, sizeof message);
}
