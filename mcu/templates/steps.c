{#
One step of each scheme in schemes.py, as the body of the C macro STEP(at, slot). `at` is the step's offset in the band,
and `slot` is the number of its first slot of weights within the run. The sum of pixel P and channel C is sP_C.
#}
{% from "parts.c" import plus %}

{% macro value_type(scheme) %}{{ {"vector": "vector", "scalar": "int32_t", "mitchell": "int32_t", "ilm": "int32_t"}.get(scheme.name, "uint32_t") }}{% endmacro %}

{% macro load_value(s, pixel, to, channel=0) %}
{% set scheme = s.tiling.scheme %}
{% set pointer = "a%d"|format(s.pixels[pixel][0]) %}
{% set at = "(at)" ~ plus(s.pixels[pixel][1] + channel) %}
{% if scheme.name == "vector" %}
{{ "LOAD_WORDS" if scheme.is_aligned else "LOAD_BYTES" }}({{ to }}, {{ pointer }}, {{ at }});
{%- elif scheme.name in ("dual", "halves") %}
{{ to }} = load_pair({{ pointer }} + {{ at }});
{%- else %}
{{ to }} = {{ pointer }}[{{ at }}];
{%- endif %}
{% endmacro %}

{% macro load_weight(s, number, to) %}
{% set scheme = s.tiling.scheme %}
{% set slot = "((slot) + %d)"|format(number) if number else "(slot)" %}
{% set word = slot if scheme.word_slots == 1 else "%s / %d"|format(slot, scheme.word_slots) %}
{% set field = "%s %% %d"|format(slot, scheme.word_slots) %}
{% if scheme.name == "vector" %}
LOAD_WORDS({{ to }}, w, {{ word }} * 16);{% if scheme.word_slots > 1 %} SIGNED_FIELD({{ to }}, {{ field }} * {{ scheme.field_bits }}, {{ scheme.field_bits }});{% endif %}
{%- elif scheme.word_slots == 1 %}
{{ to }} = w[{{ word }}];
{%- elif scheme.is_unsigned %}
{{ to }} = w[{{ word }}] >> {{ field }} * {{ scheme.field_bits }} & mask;
{%- else %}
{{ to }} = widen_bytes(w[{{ word }}], {{ field }});
{%- endif %}
{% endmacro %}

{% macro multiply(s, pixel, slot, x, y, channels) %}
{% set name = s.tiling.scheme.name %}
{% set sum = "s%d_%d"|format(pixel, slot) %}
{% set low = "s%d_%d"|format(pixel, 2 * slot) %}
{% set high = "s%d_%d"|format(pixel, 2 * slot + 1) %}
{% if name == "dual" %}
MAC_BOTH({{ sum }}, {{ x }}, {{ y }});
{%- elif name == "vector" %}
MAC_VECTOR({{ sum }}, {{ x }}, {{ y }});
{%- elif name == "halves" %}
MAC_LOW({{ low }}, {{ x }}, {{ y }});{% if 2 * slot + 1 < channels %} MAC_HIGH({{ high }}, {{ x }}, {{ y }});{% endif %}
{%- elif name == "split" and 2 * slot + 1 == channels %}
{{ low }} += {{ x }} * {{ y }}; PIN({{ low }});
{%- elif name == "split" %}
{{ low }} += {{ x }} * {{ y }}; {{ high }} += (uint32_t)((int32_t)({{ x }} * {{ y }}) >> 15); PIN({{ low }}); PIN({{ high }});
{%- elif name == "batched" %}
p{{ pixel }}_{{ slot }} += {{ x }} * {{ y }}; PIN(p{{ pixel }}_{{ slot }});
{%- elif name in ("mitchell", "ilm") %}
{{ sum }} += (uint32_t){{ s.mac|string|replace(":", "") }}({{ x }}, {{ y }}); PIN({{ sum }});
{%- else %}
{{ sum }} += (uint32_t)({{ x }} * {{ y }}); PIN({{ sum }});
{%- endif %}
{% endmacro %}

{% macro pin_pointers(s) %}
{% for _ in s.tiling.pointers %}PIN(a{{ loop.index0 }}); {% endfor %}
{% endmacro %}

{% macro step(s, channels) %}
{% set scheme = s.tiling.scheme %}
{% set slots = range(scheme.slots(channels)) %}
{% set pixels = range(s.pixels|length) %}
#define STEP(at, slot) do { \
{% if s.work.is_depthwise %}
    {{ value_type(scheme) }} x, y; {{ pin_pointers(s) }}\
{% for slot in slots %}
    {{ load_weight(s, slot, "y") }} \
{% for pixel in pixels %}
    {{ load_value(s, pixel, "x", slot * scheme.slot_channels) }} {{ multiply(s, pixel, slot, "x", "y", channels) }} \
{% endfor %}
{% endfor %}
{% elif pixels|length >= slots|length %}
    {{ value_type(scheme) }} x{% for slot in slots %}, y{{ slot }}{% endfor %}; {{ pin_pointers(s) }}\
{% if scheme.loads_two(channels) and channels == 2 %}
    LOAD_TWO(y0, y1, w, slot); \
{% else %}
    {%+ for slot in slots %}{{ load_weight(s, slot, "y%d"|format(slot)) }} {% endfor %}\
{% endif %}
{% for pixel in pixels %}
    {{ load_value(s, pixel, "x") }} {% for slot in slots %}{{ multiply(s, pixel, slot, "x", "y%d"|format(slot), channels) }} {% endfor %}\
{% endfor %}
{% elif scheme.loads_two(channels) %}
    uint32_t y0, y1{% for pixel in pixels %}, x{{ pixel }}{% endfor %}; {{ pin_pointers(s) }}\
    {%+ for pixel in pixels %}{{ load_value(s, pixel, "x%d"|format(pixel)) }} {% endfor %}\
{% for first in slots[::2] %}
    LOAD_TWO(y0, y1, w, (slot){{ plus(first) }}); {% for second in (0, 1) %}{% for pixel in pixels %}{{ multiply(s, pixel, first + second, "x%d"|format(pixel), "y%d"|format(second), channels) }} {% endfor %}{% endfor %}\
{% endfor %}
{% else %}
    {{ value_type(scheme) }} y{% for pixel in pixels %}, x{{ pixel }}{% endfor %}; {{ pin_pointers(s) }}\
    {%+ for pixel in pixels %}{{ load_value(s, pixel, "x%d"|format(pixel)) }} {% endfor %}\
{% for slot in slots %}
    {{ load_weight(s, slot, "y") }} {% for pixel in pixels %}{{ multiply(s, pixel, slot, "x%d"|format(pixel), "y", channels) }} {% endfor %}\
{% endfor %}
{% endif %}
} while (0)
{%- endmacro %}

{# The same walk with every weight 1, which gives the total of each pixel's window. #}
{% macro total_step(s) %}
#define TOTAL(at) do { \
    uint32_t x; {{ pin_pointers(s) }}\
{% for pixel in range(s.pixels|length) %}
    {{ load_value(s, pixel, "x") }} {{ ("MAC_BOTH(total%d, x, 0x00010001u);" if s.tiling.scheme.name == "dual" else "total%d += x;")|format(pixel) }} \
{% endfor %}
} while (0)
{%- endmacro %}
