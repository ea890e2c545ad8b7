/* In the folder above: cc -O2 -I. examples/main.c {{ name }}.c && ./a.out */

#include <stdio.h>

#include "{{ name }}.h"

static {{ name }}_input_t input[{{ NAME }}_INPUT_COUNT];
static int32_t outputs[{{ NAME }}_OUTPUT_COUNT];
static uint8_t workspace[{{ NAME }}_WORKSPACE_BYTES];

int main(void)
{
    if ({{ name }}_self_test(input, outputs, workspace)) {
        puts("The self-test failed.");
        return 1;
    }

    /* Put your own sample into `input` here{{ ", with %s_encode"|format(name) if sound or numbers }}. */
    {{ name }}_run(input, outputs, workspace);

    for (int i = 0; i < {{ NAME }}_OUTPUT_COUNT; i++)
        printf("score %d: %ld\n", i, (long)outputs[i]);
{% if outputs|map(attribute="task")|list == ["classify"] %}
    printf("class: %s\n", {{ name }}_class_names[{{ name }}_class(outputs)]);
{% endif %}
    return 0;
}
