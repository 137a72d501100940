/* Every atomic operation at every width, which must leave its neighbours alone. */
#include <stdint.h>
#define CHECK(holds) if (!(holds)) return __LINE__
#define TEST(name, T, order, load, store)                                                  \
    __attribute__((noinline)) int name(T *cell, T seed) {                                  \
        T model = seed, step = (T)0x8182838485868788;                                      \
        cell[-1] = cell[1] = 0x55;                                                         \
        __atomic_store_n(cell, seed, store);                                               \
        CHECK(__atomic_fetch_add(cell, step, order) == model); model += step;              \
        CHECK(__atomic_fetch_sub(cell, 3, order) == model); model -= 3;                    \
        CHECK(__atomic_fetch_xor(cell, seed, order) == model); model ^= seed;              \
        CHECK(__atomic_fetch_or(cell, 0x11, order) == model); model |= 0x11;               \
        CHECK(__atomic_fetch_and(cell, ~(T)6, order) == model); model &= ~(T)6;            \
        CHECK(__atomic_fetch_nand(cell, step, order) == model); model = ~(model & step);   \
        CHECK(__atomic_fetch_max(cell, 9, order) == model); if (model < 9) model = 9;      \
        CHECK(__atomic_fetch_min(cell, step, order) == model); if (step < model) model = step; \
        CHECK(__atomic_exchange_n(cell, step, order) == model); model = 1;                 \
        CHECK(!__atomic_compare_exchange_n(cell, &model, 7, 0, order, load) && model == step); \
        CHECK(__atomic_compare_exchange_n(cell, &model, 0, 0, order, load));               \
        __atomic_thread_fence(order);                                                      \
        CHECK(__atomic_load_n(cell, load) == 0 && cell[-1] == 0x55 && cell[1] == 0x55);    \
        return 0;                                                                          \
    }
TEST(bytes, int8_t, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)
TEST(unsigned_bytes, uint8_t, __ATOMIC_RELAXED, __ATOMIC_RELAXED, __ATOMIC_RELAXED)
TEST(halves, int16_t, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE, __ATOMIC_RELEASE)
TEST(words, int32_t, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE, __ATOMIC_RELEASE)
TEST(unsigned_words, uint32_t, __ATOMIC_RELEASE, __ATOMIC_RELAXED, __ATOMIC_RELEASE)
TEST(longs, long, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)

long room[8];
float sum = 1.5f;

int main(void) {
    for (int at = 1; at < 5; at++) {
        CHECK(!bytes((int8_t *)room + at, -at) && !unsigned_bytes((uint8_t *)room + at, 200));
        CHECK(!halves((int16_t *)room + at, -300 * at) && !words((int32_t *)room + at, -at));
        CHECK(!unsigned_words((uint32_t *)room + at, at) && !longs(room + at, -at));
    }
    CHECK(__atomic_fetch_add(&sum, 2.0f, __ATOMIC_SEQ_CST) == 1.5f && sum == 3.5f);
    return 0;
}
