# Builds a sketch for the Uno with the flags of Arduino's own platform.txt.
# `make` uses whittle, and `make CC=avr-gcc AR=avr-gcc-ar OUT=build-gcc` uses avr-gcc.
CC = whittle-cc
OUT = build
ARDUINO = /usr/share/arduino/hardware/arduino/avr
CORE = $(ARDUINO)/cores/arduino

COMMON = -g -Os -flto -mrelax -mmcu=atmega328p -w
BOARD = -DF_CPU=16000000L -DARDUINO=10819 -DARDUINO_AVR_UNO -DARDUINO_ARCH_AVR -DDECIMAL_DIG=9 \
	-I$(CORE) -I$(ARDUINO)/variants/standard -I$(ARDUINO)/libraries/EEPROM/src
COMPILE = $(CC) -c $(COMMON) $(BOARD) -ffunction-sections -fdata-sections -MMD

CORE_SOURCES = $(wildcard $(CORE)/*.c $(CORE)/*.cpp $(CORE)/*.S)
VPATH = $(CORE)

$(OUT)/sketch.elf: $(OUT)/sketch.cpp.o $(OUT)/core.a
	$(CC) $(COMMON) -fuse-linker-plugin -Wl,--gc-sections $^ -lm -o $@

$(OUT)/core.a: $(CORE_SOURCES:$(CORE)/%=$(OUT)/%.o)
	$(AR) rcs $@ $^

$(OUT)/%.c.o: %.c | $(OUT)
	$(COMPILE) -std=gnu11 -fno-fat-lto-objects $< -o $@

$(OUT)/%.cpp.o: %.cpp | $(OUT)
	$(COMPILE) -std=gnu++11 -fpermissive -fno-exceptions -fno-threadsafe-statics -Wno-error=narrowing $< -o $@

$(OUT)/%.S.o: %.S | $(OUT)
	$(COMPILE) -x assembler-with-cpp $< -o $@

$(OUT):
	mkdir -p $@

run: $(OUT)/sketch.elf
	whittle run $<

clean:
	rm -rf $(OUT)

.PHONY: run clean
-include $(wildcard $(OUT)/*.d)
