// Checks the network on your board, and times it.

#include <{{ name }}.h>

static {{ name }}_input_t input[{{ NAME }}_INPUT_COUNT];
static int32_t outputs[{{ NAME }}_OUTPUT_COUNT];
static uint8_t workspace[{{ NAME }}_WORKSPACE_BYTES];

void setup() {
  Serial.begin(115200);
}

void loop() {
  const bool passed = {{ name }}_self_test(input, outputs, workspace) == 0;
  Serial.println(passed ? "The self-test passed." : "The self-test failed.");

  const unsigned long start = micros();
  {{ name }}_run(input, outputs, workspace);
  Serial.print(micros() - start);
  Serial.println(" microseconds");
  delay(1000);
}
