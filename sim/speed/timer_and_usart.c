/* A 1 kHz timer interrupt, and a USART that is never idle at 115,200 baud, for 20 simulated seconds.
 * The main loop computes a checksum meanwhile, so no time can be skipped. -DPOLL waits for the USART instead. */
#include <avr/interrupt.h>
#include <avr/io.h>
#include <util/crc16.h>

static volatile uint16_t milliseconds;
static volatile uint8_t done, letter;

ISR(TIMER0_COMPA_vect) { done = ++milliseconds >= 20000; }
ISR(USART_UDRE_vect) { UDR0 = 'a' + (letter & 15); }

int main(void) {
    TCCR0A = 1 << WGM01, OCR0A = 249, TIMSK0 = 1 << OCIE0A, TCCR0B = 3;
    UCSR0A = 1 << U2X0, UBRR0 = 16, UCSR0B = 1 << TXEN0;
    sei();
    for (uint16_t sum = 0; !done; letter = sum = _crc_ccitt_update(sum, milliseconds)) {
#ifdef POLL
        loop_until_bit_is_set(UCSR0A, UDRE0);
        UDR0 = 'a' + (letter & 15);
#else
        if (!sum) UCSR0B = 1 << TXEN0 | 1 << UDRIE0, sum = 1;
#endif
    }
    return 0;
}
