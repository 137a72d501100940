/* Frames of every shape, and the unwind tables that describe them. */
#include <stdarg.h>
#define CHECK(holds) if (!(holds)) return __LINE__
#define APART __attribute__((noinline))
#define ESCAPE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
volatile int one = 1;
int depth;

#ifdef __linux__
#include <unwind.h>
int main(void);
static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *seen) {
    if (_Unwind_GetRegionStart(context) == (_Unwind_Ptr)main) depth = *(int *)seen;
    return ++*(int *)seen, _URC_NO_REASON;
}
APART int innermost(void) {
    int seen = 0;
    _Unwind_Backtrace(visit, &seen);
    return one;
}
#else
APART int innermost(void) { return depth = 7, one; }
#endif

APART int variadic(int count, ...) {
    va_list list;
    va_start(list, count);
    double total = innermost();
    while (count--) total += va_arg(list, double), total += va_arg(list, long long);
    va_end(list);
    return total;
}

APART int wrapped(int early) {
    if (early > 1) return early;
    return variadic(5, 1.0, 2ll, 3.0, 4ll, 5.0, 6ll, 7.0, 8ll, 9.0, 10ll) + 1;
}

APART int dynamic(int length) {
    int result = 0;
    for (int round = 1; round < 4; round++) {
        _Alignas(128) char fixed[3] = {1, 2, 3};
        char room[length * 1000 * round], *aligned = __builtin_alloca_with_align(length, 8 * 256);
        room[0] = room[sizeof room - 1] = *aligned = round;
        ESCAPE(room); ESCAPE(fixed); ESCAPE(aligned);
        result = wrapped(length) + variadic(4, 0.0, 0ll, 0.0, 0ll, 0.0, 0ll, 0.0, 0ll) * wrapped(length) * 0;
        CHECK(room[0] == round && room[sizeof room - 1] == round && fixed[2] == 3 && *aligned == round);
        long low = (long)fixed % 128 | (long)aligned % 256;
        __asm__("" : "+r"(low));
        CHECK(low == 0);
    }
    return result;
}

APART int huge(int a, int b, int c, int d, int e, int f, int g, int h, int i, int j) {
    int room[300000];
    room[0] = i, room[150001] = j, room[299999] = a;
    ESCAPE(room);
    int result = dynamic(one);
    return result + room[0] + room[150001] + room[299999] + b + c + d + e + f + g + h;
}

APART int keeps_floats(double first, double second) { return first * huge(1, 2, 3, 4, 5, 6, 7, 8, 9, 10) + second; }

APART int threaded(const char *code) {
    static const void *const steps[] = {&&stop, &&add, &&call};
    int total = 0;
    goto *steps[*code++];
add: total += 3; goto *steps[*code++];
call: total += keeps_floats(2, 1); goto *steps[*code++];
stop: return total;
}

APART int odd(unsigned);
APART int even(unsigned number) { if (!number) return 1; __attribute__((musttail)) return odd(number - 1); }
APART int odd(unsigned number) { if (!number) return 0; __attribute__((musttail)) return even(number - 1); }
APART void *caller(void) { return __builtin_return_address(0); }

int main(void) {
    CHECK(threaded("\1\2\1") == 6 + 2 * (57 + 55) + 1);
    CHECK(depth == 7);
    CHECK(even(10000000 * one));
    CHECK((unsigned long)((char *)caller() - (char *)main) < 4096);
    return 0;
}
