/* A settings menu drawn with a bitmap font into a paged frame buffer. */
#include "bench.h"
enum { WIDTH = 96, PAGES = 4 };
struct item { const char *label; int16_t *value, low, high; void (*show)(int x, int y, int16_t value); };
static uint8_t screen[PAGES][WIDTH], font[64][5];
static int16_t speed = 120, offset = -15, light = 1, level = 40, mode;
static void pixel(int x, int y) { if (x >= 0 && x < WIDTH && y >= 0 && y < 8 * PAGES) screen[y / 8][x] ^= 1 << (y & 7); }
static int text(int x, int y, const char *s) {
    for (; *s && x + 6 <= WIDTH; s++, x++)
        for (int column = 0; column < 5; column++) screen[y / 8][x++] = font[(*s - ' ') & 63][column];
    return x;
}
static void line(int x0, int y0, int x1, int y1) {
    int dx = x1 > x0 ? x1 - x0 : x0 - x1, dy = y1 > y0 ? y0 - y1 : y1 - y0, error = dx + dy;
    for (pixel(x0, y0); x0 != x1 || y0 != y1; pixel(x0, y0)) {
        int twice = 2 * error;
        if (twice >= dy) error += dy, x0 += x0 < x1 ? 1 : -1;
        if (twice <= dx) error += dx, y0 += y0 < y1 ? 1 : -1;
    }
}
static void show_number(int x, int y, int16_t value) {
    char digits[7], *p = digits + 6;
    uint16_t rest = value < 0 ? -value : value;
    for (*p = 0; *--p = '0' + rest % 10, rest /= 10;) {}
    if (value < 0) *--p = '-';
    text(x, y, p);
}
static void show_switch(int x, int y, int16_t value) { text(x, y, value ? "ON" : "OFF"); }
static void show_bar(int x, int y, int16_t value) { for (int i = 2; i < 5; i++) line(x, y + i, x + value / 3, y + i + 1); }
static void show_mode(int x, int y, int16_t value) {
    static const char *const names[] = {"AUTO", "HAND", "TEST"};
    text(x, y, names[value]);
}
static const struct item items[] = {
    {"SPEED", &speed, 0, 999, show_number}, {"OFFSET", &offset, -99, 99, show_number}, {"LIGHT", &light, 0, 1, show_switch},
    {"LEVEL", &level, 0, 100, show_bar}, {"MODE", &mode, 0, 2, show_mode}};
enum { ITEMS = sizeof items / sizeof *items };
static void draw(int top, int chosen) {
    memset(screen, 0, sizeof screen);
    for (int row = 0; row < PAGES; row++) {
        const struct item *item = &items[top + row];
        text(0, 8 * row, item->label), item->show(48, 8 * row, *item->value);
        if (top + row == chosen) for (int x = 0; x < WIDTH; x++) screen[row][x] ^= 0xff;
    }
}
static void kernel(void) {
    for (int c = 0; c < 64; c++) for (int column = 0; column < 5; column++) font[c][column] = rnd();
    for (int step = 0, chosen = 0; step < 30; step++) {
        uint8_t key = rnd() & 3;
        const struct item *item = &items[chosen];
        if (key == 0) chosen = (chosen + 1) % ITEMS;
        else if (key == 1 && *item->value > item->low) --*item->value;
        else if (*item->value < item->high) ++*item->value;
        draw(chosen >= PAGES, chosen);
        mix_bytes(screen[step & 3], WIDTH);
    }
}
