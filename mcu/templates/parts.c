{# Pieces that every kind of stage uses. #}

{% macro plus(number) %}{{ (" + %d" if number > 0 else " - %d")|format(number|abs) if number }}{% endmacro %}

{# The address of a map's row. #}
{% macro row_of(map, pointer, row) %}
{{ pointer }} + {{ "(unsigned)(%s) %% %d"|format(row, map.ring) if map.ring else row if row is not string or " " not in row else "(%s)"|format(row) }} * {{ map.row_size }}
{%- endmacro %}

{% macro signature(s, more="") %}
NOINLINE void {{ s.name }}(
{%- for name in s.stage.sources %}const {{ s.map(name).type }} *{{ "source" if loop.first else "other" }}, {% endfor %}
{{ s.out.type }} *map, {{ more }}int y)
{%- endmacro %}

{% macro channel_struct(s) %}
struct {{ s.name }}_channel {
{% for member in s.members %}
    {{ member.type }} {{ member.name }};
{% endfor %}
};
{%- endmacro %}

{# Sets `value` to what the layer's map holds for this sum. The channel's numbers are in `k`. #}
{% macro requantise(s, layer, sum, prefix="") %}
{% set range = s.network.ranges[layer.name] %}
{% set rescale = s.plan.traits[layer.name].rescale %}
{% set k = "k." ~ prefix %}
{% if rescale == "long" %}
value = rescale_long({{ sum }}, {{ k }}multiplier, {{ k }}shift, {{ "-%d - 1"|format(range.high) if range.signed else 0 }}, {{ range.high }}){{ plus(-range.low) if layer.name != s.network.graph.output }};
{%- elif rescale == "word" %}
CLIP(value, rescale_word({{ sum }}, {{ k }}multiplier, {{ k }}half, {{ k }}shift){{ plus(-range.low) }}, {{ range.bits }});
{%- else %}
CLIP(value, rescale_high({{ sum }}, {{ k }}multiplier){{ plus(-range.low) }}, {{ range.bits }});
{%- endif %}
{% endmacro %}

{% macro added(s, add, first, second) %}
{{ requantise(s, add, "(int32_t)(k.add_bias + (uint32_t)(%s * k.first_weight) + (uint32_t)(%s * k.second_weight))"|format(first, second), "add_") }}
{%- endmacro %}

{% macro trace(s, NAME) %}
{{ NAME }}_TRACE({{ s.index }}, y, out, {{ s.stage.rows_at_once * s.out.row_size }} * sizeof *out);
{%- endmacro %}
