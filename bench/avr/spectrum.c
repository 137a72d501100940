/* Signal processing in 16 bits: a median, a FIR filter and a fixed-point FFT. */
#include "bench.h"
enum { POINTS = 64, TAPS = 12 };
static const int16_t quarter_wave[POINTS / 4 + 1] = {0, 3212, 6393, 9512, 12539, 15446, 18204, 20787, 23170,
                                                     25329, 27245, 28898, 30273, 31356, 32137, 32609, 32767};
static const int8_t taps[TAPS] = {-2, -3, 4, 21, 45, 63, 63, 45, 21, 4, -3, -2};
static int16_t samples[POINTS + TAPS], real[POINTS], imaginary[POINTS];
static int16_t product(int16_t a, int16_t b) { return (int32_t)a * b >> 15; }
static int16_t median(const int16_t *from, int count) {
    int16_t sorted[7];
    for (int i = 0; i < count; i++) {
        int j = i;
        for (; j > 0 && sorted[j - 1] > from[i]; j--) sorted[j] = sorted[j - 1];
        sorted[j] = from[i];
    }
    return sorted[count / 2];
}
static void filter(int16_t *to, const int16_t *from, int count) {
    for (int i = 0; i < count; i++) {
        int32_t sum = 0;
        for (int k = 0; k < TAPS; k++) sum += (int32_t)taps[k] * from[i + k];
        to[i] = sum >> 8;
    }
}
static void transform(int16_t *re, int16_t *im) {
    for (int i = 1, j = 0; i < POINTS; i++) {
        int bit = POINTS / 2;
        for (; j & bit; bit >>= 1) j ^= bit;
        j |= bit;
        if (i < j) { int16_t t = re[i]; re[i] = re[j], re[j] = t; }
    }
    for (int half = 1, stride = POINTS / 2; half < POINTS; half *= 2, stride /= 2)
        for (int k = 0; k < half; k++) {
            int angle = k * stride, past = angle > POINTS / 4;
            int16_t s = -quarter_wave[past ? POINTS / 2 - angle : angle];
            int16_t c = past ? -quarter_wave[angle - POINTS / 4] : quarter_wave[POINTS / 4 - angle];
            for (int i = k; i < POINTS; i += 2 * half) {
                int16_t x = product(c, re[i + half]) - product(s, im[i + half]), y = product(c, im[i + half]) + product(s, re[i + half]);
                re[i + half] = (re[i] - x) >> 1, im[i + half] = (im[i] - y) >> 1;
                re[i] = (re[i] + x) >> 1, im[i] = (im[i] + y) >> 1;
            }
        }
}
static void kernel(void) {
    for (uint8_t block = 0; block < 4; block++) {
        for (int i = 0; i < POINTS + TAPS; i++) samples[i] = (rnd() & 4095) - 2048;
        for (int i = 0; i < POINTS; i++) samples[i] = median(samples + i, 5), imaginary[i] = 0;
        filter(real, samples, POINTS), transform(real, imaginary);
        for (int i = 0; i < POINTS / 2; i++) mix(product(real[i], real[i]) + imaginary[i]);
    }
}
