// Uses each of Arduino's usual facilities, and then blinks on its own millisecond clock.
#include <Arduino.h>
#include <EEPROM.h>
#include <Wire.h>

void setup() {
    Serial.begin(115200);
    pinMode(LED_BUILTIN, OUTPUT);
    analogWrite(9, 64);

    EEPROM.put(10, 1234);
    int stored;
    Serial.println(EEPROM.get(10, stored));

    Wire.begin();
    Wire.beginTransmission(0x50);
    Serial.println(Wire.endTransmission());  // 2: nothing answers.

    Serial.println(Serial.parseInt() + 1);
    unsigned long start = millis();
    delay(100);
    Serial.println((millis() - start + 5) / 10);
}

void loop() {
    // Sleeping until timer 0 overflows makes each edge fall on the same cycle of its period.
    SMCR = 1 << SE;
    Serial.flush();
    for (int overflows = 0; overflows < 125; overflows++) asm volatile("sleep");
    PINB = 1 << 5;
}
