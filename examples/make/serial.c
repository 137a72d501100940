#include "serial.h"

#include <avr/io.h>
#include <stdio.h>

#define BAUD 250000
#include <util/setbaud.h>

static int put(char letter, FILE *stream) {
    (void)stream;
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = letter;
    return 0;
}

static FILE serial = FDEV_SETUP_STREAM(put, NULL, _FDEV_SETUP_WRITE);

void serial_start(void) {
    UBRR0 = UBRR_VALUE;
    UCSR0B = _BV(TXEN0);
    stdout = &serial;
}
