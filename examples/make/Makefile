# An ordinary avr-gcc makefile. Only CC has changed.
CC = whittle-cc
MCU = atmega328p
CFLAGS = -mmcu=$(MCU) -Os -g -Wall -std=gnu11 -DF_CPU=16000000UL -MMD
OBJECTS = main.o serial.o reverse.o

firmware.elf firmware.hex: $(OBJECTS)
	$(CC) $(CFLAGS) -Wl,--print-memory-usage $^ -o $@

%.o: %.S
	$(CC) $(CFLAGS) -c $< -o $@

# The exit status of `main` becomes that of `whittle run`.
test: firmware.elf
	whittle run $<

clean:
	rm -f firmware.elf firmware.hex *.o *.d

.PHONY: test clean
-include $(OBJECTS:.o=.d)
