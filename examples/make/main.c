// Checks a CRC while a timer interrupt counts, with avr-libc's printf, PROGMEM and inline assembly.
#include <avr/interrupt.h>
#include <avr/pgmspace.h>
#include <stdio.h>
#include <util/crc16.h>
#include <util/delay.h>

#include "serial.h"

uint8_t reverse(uint8_t bits);

static const char message[] PROGMEM = "123456789";
static volatile uint8_t overflows;

ISR(TIMER0_OVF_vect) { overflows++; }

int main(void) {
    serial_start();

    TIMSK0 = _BV(TOIE0);
    TCCR0B = _BV(CS01) | _BV(CS00);
    sei();
    _delay_ms(5);
    TCCR0B = 0;

    uint16_t crc = 0;
    for (const char *letter = message; pgm_read_byte(letter); letter++) {
        crc = _crc_xmodem_update(crc, pgm_read_byte(letter));
    }
    printf_P(PSTR("crc %04x, reversed %02x, %u overflows\n"), crc, reverse(crc), overflows);
    return crc != 0x31c3;
}
