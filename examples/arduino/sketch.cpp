// A sketch that uses the parts of Arduino that most do: Serial, String, F(), floats, EEPROM and millis.
#include <Arduino.h>
#include <EEPROM.h>

struct Calibration {
  float gain;
  int offset;
};

static const int readings[] = {512, 498, 530, 601, 587, 455};

void setup() {
  Serial.begin(115200);
  pinMode(LED_BUILTIN, OUTPUT);
  EEPROM.put(0, Calibration{0.125f, -40});
  Serial.println(F("Thermometer"));
}

void loop() {
  static unsigned count = 0;
  static unsigned long due = 0;
  if (millis() < due) return;
  due += 10;

  Calibration calibration;
  EEPROM.get(0, calibration);
  float celsius = readings[count] * calibration.gain + calibration.offset;
  digitalWrite(LED_BUILTIN, celsius > 25 ? HIGH : LOW);

  String line = "reading ";
  line += count;
  line += F(": ");
  line.toUpperCase();
  Serial.print(line);
  Serial.print(celsius, 2);
  Serial.println(digitalRead(LED_BUILTIN) ? F(" warm") : F(" cool"));

  if (++count == sizeof readings / sizeof *readings) {
    Serial.println(millis() / 10 * 10);
    Serial.flush();
    exit(0);
  }
}
