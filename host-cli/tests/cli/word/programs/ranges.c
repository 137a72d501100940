/* Tests of narrow differences, which wrap round, against the same done in full width. */
#define TEST(T, name, less, bound)                                                      \
    __attribute__((noinline)) int name(const T *cell) {                                 \
        return ((T)(*cell - less) < bound ? first : second) + ((T)(*cell - less) == bound); \
    }
#define CHECK(T, name, less, bound)                                                     \
    for (unsigned number = 0; number <= (T)-1; number++) {                              \
        T cell = number;                                                                \
        volatile unsigned difference = (number - less) & (T)-1;                         \
        if (name(&cell) != (difference < bound ? first : second) + (difference == bound)) return __LINE__; \
    }
#define ALL(each)                         \
    each(unsigned char, digit, 48, 10)    \
    each(unsigned char, wraps, 7, 250)    \
    each(unsigned char, edge, 100, 156)   \
    each(unsigned char, beyond, 100, 157) \
    each(unsigned short, half, 300, 1000) \
    each(unsigned short, high, 300, 65300)

volatile int first = 10, second = 20;
ALL(TEST)

int main(void) {
    ALL(CHECK)
    return 0;
}
