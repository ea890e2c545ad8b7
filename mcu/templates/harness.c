/* Runs the network on the inputs of a file, and writes what it gives to another. */

#include "{{ header }}"

#define STACK_WORDS 8192
#define PAINT 0xdeadbeefu

{% if emulator %}
{% include "bare_metal.c" %}
{% else %}
#include <stdio.h>

typedef FILE *file;

static file open_file(const char *name, int to_write) { return fopen(name, to_write ? "wb" : "rb"); }
static int get(file from, void *data, uint32_t bytes) { return fread(data, 1, bytes, from) == bytes; }
static void put(file to, const void *data, uint32_t bytes) { fwrite(data, 1, bytes, to); }
static uint32_t ticks(void) { return 0; }
{% endif %}

/* The workspace starts at an odd address, and the bytes around it must stay as they are. */
#define GUARD 65
static uint8_t guarded[GUARD + {{ NAME }}_WORKSPACE_BYTES + GUARD] __attribute__((aligned(4)));
static {{ name }}_input_t input[{{ NAME }}_INPUT_COUNT];
static int32_t outputs[{{ NAME }}_OUTPUT_COUNT];
static file results;

static void put_word(uint32_t word) { put(results, &word, sizeof word); }

#ifdef {{ NAME }}_TRACE
static file trace;
static uint32_t resumed;

void {{ NAME }}_TRACE(int stage, int first_row, const void *values, int bytes)
{
    const uint32_t head[4] = {stage, first_row, bytes, ticks() - resumed};
    put(trace, head, sizeof head);
    put(trace, values, bytes);
    resumed = ticks();
}
#endif

/* Writes the ticks of a call of the network, and the bytes of stack that it took. */
static __attribute__((noinline)) void measure(void)
{
    uint32_t stack_bytes = 0;
{% if emulator %}
    volatile uint32_t *top = stack_pointer();
    for (int i = 1; i <= STACK_WORDS; i++)
        top[-i] = PAINT;
{% endif %}
#ifdef {{ NAME }}_TRACE
    resumed = ticks();
#endif
    const uint32_t start = ticks();
    {{ name }}_run(input, outputs, guarded + GUARD);
    const uint32_t taken = ticks() - start;
{% if emulator %}
    for (int i = 1; i <= STACK_WORDS; i++)
        stack_bytes = top[-i] == PAINT ? stack_bytes : 4u * i;
{% endif %}
    put_word(taken);
    put_word(stack_bytes);
}

int main(void)
{
    const file inputs = open_file("inputs.bin", 0);
    results = open_file("results.bin", 1);
#ifdef {{ NAME }}_TRACE
    trace = open_file("trace.bin", 1);
#endif
    for (uint32_t i = 0; i < sizeof guarded; i++)
        guarded[i] = (uint8_t)(i * 77);
    while (get(inputs, input, sizeof input)) {
        measure();
        put(results, outputs, sizeof outputs);
    }
#ifndef {{ NAME }}_TRACE
{% if sound or numbers %}
    const file raw = open_file("values.bin", 0);
    const file codes = open_file("codes.bin", 1);
    static {{ "int16_t values[%s_SAMPLE_COUNT]"|format(NAME) if sound else "double values[%s_INPUT_COUNT]"|format(NAME) }};
    while (get(raw, values, sizeof values)) {
        const uint32_t start = ticks();
        {{ name }}_encode(values, input{{ ", guarded + GUARD" if sound }});
        const uint32_t taken = ticks() - start;
        put(codes, &taken, sizeof taken);
        put(codes, input, sizeof input);
    }
{% endif %}
    const uint32_t wrong = {{ name }}_self_test(input, outputs, guarded + GUARD);
    uint32_t overwritten = 0;
    for (uint32_t i = 0; i < sizeof guarded; i++)
        overwritten += (i < GUARD || i >= sizeof guarded - GUARD) && guarded[i] != (uint8_t)(i * 77);
    put_word(wrong);
    put_word(overwritten);
    put_word({{ "(uint32_t)(net_end - net_start)" if emulator else 0 }});
#endif
    return 0;
}
