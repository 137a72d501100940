/* Runs a raw flash image on libsimavr and prints the state: simavr_state IMAGE PART INSTRUCTIONS RAM_START */
#include <simavr/sim_avr.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    avr_t *avr = argc == 5 ? avr_make_mcu_by_name(argv[2]) : NULL;
    FILE *image = avr ? fopen(argv[1], "rb") : NULL;
    if (!image || avr_init(avr) || !fread(avr->flash, 1, avr->flashend + 1, image)) return 2;
    int ram_start = atoi(argv[4]), sreg = 0;
    memset(avr->data, 0, 32);
    memset(avr->data + ram_start, 0, avr->ramend + 1 - ram_start);
    for (long left = atol(argv[3]); left > 0; left--) avr_run(avr);

    for (int bit = 0; bit < 8; bit++) sreg |= !!avr->sreg[bit] << bit;
    printf("%llu %u %d %d ", (unsigned long long)avr->cycle, avr->pc, sreg, avr->data[R_SPH] << 8 | avr->data[R_SPL]);
    for (int address = 0; address <= avr->ramend; address++)
        if (address < 32 || address >= ram_start) printf("%02x", avr->data[address]);
    return puts("") < 0;
}
