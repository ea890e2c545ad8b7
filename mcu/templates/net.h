{% macro strings(identifier, texts) %}
static const char *const {{ identifier }}[{{ texts|length }}] = {
{% for text in texts %}
    {{ quoted(text) }},
{% endfor %}
};
{%- endmacro %}
{% macro doubles(identifier, values) %}
static const double {{ identifier }}[{{ values|length }}] = {
{{ listed(values, "{!r}") }}
};
{%- endmacro %}
/* Written by evo-export for {{ plan.processor.name }}, and checked against its golden model.

   The network uses no heap, no floating point and no global variable, so calls with different buffers may overlap. */

#ifndef {{ NAME }}_H
#define {{ NAME }}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The input is rows of pixels of channels, with the channel changing fastest. */
#define {{ NAME }}_INPUT_HEIGHT {{ graph.input_shape.height }}
#define {{ NAME }}_INPUT_WIDTH {{ graph.input_shape.width }}
#define {{ NAME }}_INPUT_CHANNELS {{ graph.input_shape.channels }}
#define {{ NAME }}_INPUT_COUNT {{ graph.input_shape.size }}
#define {{ NAME }}_INPUT_BITS {{ encoding.bits }}
#define {{ NAME }}_OUTPUT_COUNT {{ graph.score_count }}
/* The workspace needs no alignment, and keeps nothing from one call to the next. */
#define {{ NAME }}_WORKSPACE_BYTES {{ plan.workspace_bytes }}

typedef {{ code_type }} {{ name }}_input_t;

/* Works out the scores of one input. The three buffers must not overlap. */
void {{ name }}_run(const {{ code_type }} *input, int32_t *outputs, void *workspace);

/* Runs a built-in input, and returns how many scores are wrong: 0 unless the compiler or the chip is at fault.
   It overwrites all three buffers. */
int {{ name }}_self_test({{ code_type }} *input, int32_t *outputs, void *workspace);

{% if sound %}
/* The input is made from signed 16-bit samples. Each frame of them gives one pixel, with the mel bands as channels. */
#define {{ NAME }}_SAMPLE_RATE {{ sound.front_end.sample_rate }}
#define {{ NAME }}_SAMPLE_COUNT {{ sound.window }}
#define {{ NAME }}_FRAME_LENGTH {{ sound.front_end.frame_length }}
#define {{ NAME }}_FRAME_STEP {{ sound.front_end.frame_step }}

/* Makes the whole input from {{ NAME }}_SAMPLE_COUNT samples. */
void {{ name }}_encode(const int16_t *samples, uint8_t *input, void *workspace);

/* Makes {{ NAME }}_INPUT_CHANNELS codes from {{ NAME }}_FRAME_LENGTH samples. Frames do not depend on each other, so a
   stream need only move the input along and add each new frame. */
void {{ name }}_encode_frame(const int16_t *samples, uint8_t *codes, void *workspace);

{% elif numbers %}
/* A value in your own units has the code (value - low) / step of its channel, rounded with ties to even and clipped. */
{{ doubles(name ~ "_input_low", numbers.low) }}
{{ doubles(name ~ "_input_step", numbers.step) }}
{% if numbers.fill %}
/* These stand in for NaN, which is a missing value. */
{{ doubles(name ~ "_input_fill", numbers.fill) }}
{% endif %}
{% if numbers.columns %}
/* Each channel's column. One that is named COLUMN=CATEGORY is 1 if the cell has that category, and otherwise 0. */
{{ strings(name ~ "_input_names", input_names) }}
{% endif %}

/* Makes the input from {{ NAME }}_INPUT_COUNT values. It returns how many were not finite; the input is then of no use.
   This is the only floating point here, and a program that does not call it links none. */
static inline int {{ name }}_encode(const double *values, {{ code_type }} *input)
{
    int unusable = 0;
    for (int i = 0; i < {{ NAME }}_INPUT_COUNT; i++) {
        const int channel = i % {{ NAME }}_INPUT_CHANNELS;
        const double value = {{ "values[i] != values[i] ? %s_input_fill[channel] : "|format(name) if numbers.fill }}values[i];
        const double exact = (value - {{ name }}_input_low[channel]) / {{ name }}_input_step[channel];
        const double clipped = exact > {{ 2 ** encoding.bits - 1 }} ? {{ 2 ** encoding.bits - 1 }} : exact > 0 ? exact : 0;
        const int32_t whole = (int32_t)clipped;
        input[i] = ({{ code_type }})(whole + (whole % 2 ? clipped - whole >= 0.5 : clipped - whole > 0.5));
        unusable += value - value != 0;
    }
    return unusable;
}

{% else %}
/* Each input is a pixel's value from 0 to 255. Any scaling is part of the first layer. */

{% endif %}
{% for output in outputs %}
{% set own = name ~ ("_output%d"|format(loop.index0) if outputs|length > 1 else "") %}
{% set OWN = own|upper %}
{% if outputs|length > 1 %}
/* Output {{ loop.index0 }} counts its scores from here. */
#define {{ OWN }}_NAME {{ quoted(output.name) }}
#define {{ OWN }}_FIRST_SCORE {{ output.first_score }}
{% endif %}
/* To read the scores: {{ output.rule }}. */
{% if output.task == "classify" %}
#define {{ OWN }}_CLASS_COUNT {{ output.classes|length }}
{{ strings(own ~ "_class_names", output.classes) }}

static inline int {{ own }}_class(const int32_t *outputs)
{
    const int32_t *scores = outputs + {{ output.get("first_score", 0) }};
    int best = 0;
    for (int i = 1; i < {{ OWN }}_CLASS_COUNT; i++)
        best = scores[i] > scores[best] ? i : best;
    return best;
}
{% elif output.task == "regress" %}
#define {{ OWN }}_TARGET_COUNT {{ output.targets|length }}
{{ strings(own ~ "_target_names", output.targets) }}
{{ doubles(own ~ "_target_offset", output.offset) }}
{{ doubles(own ~ "_target_scale", output.scale) }}
{% else %}
#define {{ OWN }}_ANOMALY_SCALE {{ output.scale }}
#define {{ OWN }}_ANOMALY_THRESHOLD ({{ output.threshold }})
{% endif %}

{% endfor %}
#ifdef __cplusplus
}
#endif

#endif
