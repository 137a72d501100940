#include <pthread.h>
#define CHECK(holds) if (!(holds)) return __LINE__
extern __thread int shared_local;
extern int counter, bump(int), choose(int), (*chooser(void))(int);
static __thread int mine = 9;
static unsigned short contended;
static long contended_long;

int from_user(int number) { return number + mine; }

static void *worker(void *unused) {
    for (int round = 0; round < 10000; round++) {
        __atomic_fetch_add(&contended, 1, __ATOMIC_RELAXED);
        __atomic_fetch_sub(&contended_long, 1, __ATOMIC_SEQ_CST);
    }
    return (void *)(long)(bump(2) + shared_local + mine++);
}

int main(void) {
    CHECK(bump(1) == 6 + 3 + 1 && shared_local == 6 && ++mine == 10);
    pthread_t threads[4];
    for (int index = 0; index < 4; index++) CHECK(!pthread_create(&threads[index], 0, worker, 0));
    for (int index = 0; index < 4; index++) {
        void *result;
        CHECK(!pthread_join(threads[index], &result) && (long)result == 7 + 5 + 1 + 7 + 9);
    }
    CHECK(contended == 40000 && contended_long == -40000 && shared_local == 6);
    CHECK(choose(0) == 50 && choose(1) == 'n' && choose(2) == 'o' + 40 && choose(3) == 18 && choose(4) == -1);
    CHECK(choose(6) == 40 && counter == 41 && chooser() == choose);
    return 0;
}
