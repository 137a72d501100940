/* With `user.c`: every way for code to reach a symbol. */
__thread int shared_local = 5;
static __thread long own_local[4] = {1, 2, 3, 4};
__attribute__((tls_model("initial-exec"))) __thread char early_local;
int counter = 40;
static const char *const names[] = {"zero", "one", "two"};
extern int from_user(int);
extern int missing(void) __attribute__((weak));

int bump(int by) {
    own_local[by & 3] += by, early_local++;
    return (shared_local += by) + own_local[by & 3] + (missing ? missing() : 0) + early_local;
}

int choose(int which) {
    switch (which) {
    case 0: return from_user(counter);
    case 1: return names[which][1];
    case 2: return names[which][2] + counter;
    case 3: return from_user(7) + 1;
    case 5: return bump(0);
    case 6: return counter++;
    default: return -1;
    }
}

int (*chooser(void))(int) { return choose; }
