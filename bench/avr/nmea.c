/* Splits and checks satellite sentences, and looks their kinds up in a table. */
#include "bench.h"
struct fix { int32_t time, latitude, longitude, height, speed; uint8_t satellites; };
static char input[] = "$GPGGA,123519,4807.038,N,01131.000,E,1,08,0.9,545.4,M,46.9,M,,*47\r\n"
                      "$GPRMC,123519,A,4807.038,N,01131.000,E,022.4,084.4,230394,003.1,W*6A\r\n"
                      "$GPVTG,054.7,T,034.4,M,005.5,N,010.2,K*48\r\n";
static struct fix fix;
static char sentence[83];
static int used;
static int hex(char c) { return c >= '0' && c <= '9' ? c - '0' : c >= 'A' && c <= 'F' ? c - 'A' + 10 : -1; }
static int32_t number(const char *s, int decimals) {
    int32_t value = 0;
    int after = -1;
    for (int i = 0; s[i] && after < decimals; i++) {
        if (s[i] == '.') { after = 0; continue; }
        value = value * 10 + (s[i] - '0');
        if (after >= 0) after++;
    }
    for (after = after < 0 ? 0 : after; after < decimals; after++) value *= 10;
    return value;
}
static void position(char **f) {
    fix.latitude = *f[1] == 'S' ? -number(f[0], 3) : number(f[0], 3);
    fix.longitude = *f[3] == 'W' ? -number(f[2], 3) : number(f[2], 3);
}
static void on_gga(char **f) { fix.time = number(f[1], 0), position(f + 2), fix.satellites = number(f[7], 0), fix.height = number(f[9], 1); }
static void on_rmc(char **f) { if (*f[2] == 'A') position(f + 3), fix.speed = number(f[7], 1); }
static const struct { char name[6]; int fields; void (*handle)(char **); } kinds[] = {{"GPGGA", 15, on_gga}, {"GPRMC", 12, on_rmc}};
static int same(const char *a, const char *b) {
    int i = 0;
    while (a[i] && a[i] == b[i]) i++;
    return a[i] == b[i];
}
static int finish(void) {
    char *fields[16] = {sentence};
    int count = 1, i;
    uint8_t sum = 0;
    for (i = 0; i < used && sentence[i] != '*'; i++) {
        sum ^= sentence[i];
        if (sentence[i] == ',' && count < 16) sentence[i] = 0, fields[count++] = &sentence[i + 1];
    }
    if (i + 3 != used || hex(sentence[i + 1]) * 16 + hex(sentence[i + 2]) != sum) return -1;
    sentence[i] = 0;
    for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++)
        if (same(kinds[k].name, sentence) && count >= kinds[k].fields) return kinds[k].handle(fields), 1;
    return 0;
}
static void feed(char c) {
    if (c == '$') used = 0;
    else if (c == '\n') mix(finish());
    else if (c != '\r' && used < (int)sizeof sentence) sentence[used++] = c;
}
static void kernel(void) {
    for (uint8_t round = 0; round < 20; round++) {
        input[12] = rnd() & 7 ? '9' : '8';
        for (size_t i = 0; input[i]; i++) feed(input[i]);
        mix_bytes(&fix, offsetof(struct fix, satellites) + 1);
    }
}
