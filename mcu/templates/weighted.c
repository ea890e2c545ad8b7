{# A convolution or a dense layer: a function for each batch of tiles, and one that fills the band and calls them. #}
{% from "parts.c" import added, channel_struct, plus, requantise, row_of, signature, trace %}
{% from "steps.c" import step, total_step %}

{# The loops of loops.py. For the totals, which read no weights, `channels` is 0. #}
{% macro loops(s, b, nodes, channels, depth=0) %}
{% set scheme = s.tiling.scheme %}
{% set slots = scheme.slots(channels) %}
{% for node in nodes %}
{% if node.body is defined %}
for (int {{ "ijkl"[depth] }} = {{ node.times }}; {{ "ijkl"[depth] }} > 0; {{ "ijkl"[depth] }}--) {
{% if b.batch.is_crowded %}
    STASH({{ "ijkl"[depth] }});
{% endif %}
    {{ loops(s, b, node.body, channels, depth + 1)|trim|indent }}
}
{% elif not channels %}
{% for line in node.offsets|batch(8) %}
{% for at in line %}TOTAL({{ at }});{{ " " if not loop.last }}{% endfor %}

{% endfor %}
{% else %}
{% for line in node.offsets|batch(6) %}
{% set first = 6 * loop.index0 %}
{% for at in line %}STEP({{ at }}, {{ (first + loop.index0) * slots }});{{ " " if not loop.last }}{% endfor %}

{% endfor %}
{% if scheme.name == "batched" %}
{% for pixel in range(s.pixels|length) %}
{% for slot in range(slots) %}
PART(p{{ pixel }}_{{ slot }}, s{{ pixel }}_{{ 2 * slot }}, s{{ pixel }}_{{ 2 * slot + 1 }});{{ " STASH(s%d_%d); STASH(s%d_%d);"|format(pixel, 2 * slot, pixel, 2 * slot + 1) if b.batch.is_crowded }}
{% endfor %}
{% endfor %}
{% endif %}
ADVANCE(w, {{ scheme.words(node.offsets|length, channels) * (16 if scheme.name == "vector" else 1) }});
{% endif %}
{% if node.advance and (depth or not loop.last) %}
{% for _ in s.tiling.pointers %}ADVANCE(a{{ loop.index0 }}, {{ node.advance }});{{ " " if not loop.last }}{% endfor %}

{% endif %}
{% endfor %}
{% endmacro %}

{% macro pointers(s, start) %}
const {{ s.tiling.scheme.value_type }} {% for offset in s.tiling.pointers %}*a{{ loop.index0 }} = {{ start }}{{ plus(offset) }}{{ ";" if loop.last else ", " }}{% endfor %}
{% endmacro %}

{% macro maximum_of(pixels, channel) %}
{% set first = "(int32_t)s%d_%d"|format(pixels[0], channel) %}
{{ "maximum(%s, %s)"|format(first, maximum_of(pixels[1:], channel)) if pixels[1:] else first }}
{%- endmacro %}

{% macro batch_function(s, b) %}
{% set work = s.work %}
{% set scheme = s.tiling.scheme %}
{% set channels = b.batch.channels %}
{% set pixels = range(s.pixels|length) %}
{% set columns = s.tiling.pixels[1] // work.pool_size[1] %}
{% set word = "int8_t" if scheme.lane_bits == 8 else "uint32_t" %}
{# A batch parts its sums even where the last channel has no partner. #}
{% set sums = channels + channels % 2 if scheme.name == "batched" else channels %}
static const struct {{ b.name }}_tile {
    struct {{ s.name }}_channel channel[{{ channels }}];
{% if work.groups > 1 %}
    int32_t source;
{% endif %}
    {{ word }} weights[{{ b.weight_count }}];
} {{ b.name }}_tiles[{{ b.tiles|length }}] = {
{% for tile in b.tiles %}
    { { {% for channel in tile.channels %}{{ s.initialiser(channel) }}{{ "," if not loop.last }} {% endfor %}}, {{ "%d, "|format(tile.source) if work.groups > 1 }}{
{{ tile.weights }}
    } },
{% endfor %}
};

{{ step(s, channels) }}
{% if scheme.is_unsigned %}
{{ total_step(s) }}
{% endif %}

/* Kernels of {{ b.batch.kernel|join("x") }}, in tiles of {{ s.tiling.pixels|join("x") }} pixels by {{ channels }} channel(s). */
NOINLINE void {{ b.name }}(const {{ scheme.value_type }} *band, {{ "const uint8_t *skip, " if work.add }}{{ s.out.type }} *out)
{
    for (int left = 0; left < {{ work.output.width }}; left += {{ columns }}) {
{% if work.output.width % columns %}
        const int column = minimum(left, {{ work.output.width - columns }}); /* The last tile overlaps the one before. */
{% else %}
        const int column = left;
{% endif %}
        const {{ scheme.value_type }} *corner = band + column * {{ work.pool_size[1] * work.window.stride[1] * work.source.channels }}{{ plus(b.start) }};
        {{ s.out.type }} *pixel = out + column * {{ work.output.channels }};
{% if work.add %}
        const uint8_t *skipped = skip + column * {{ work.output.channels }};
{% endif %}
{% if scheme.is_unsigned %}
        /* The weights are stored unsigned, and each window's total makes up for that. */
        uint32_t {% for pixel in pixels %}total{{ pixel }} = 0{{ ";" if loop.last else ", " }}{% endfor %}

        {
            {{ pointers(s, "corner") }}
            {{ loops(s, b, b.nest, 0)|trim|indent(12) }}
        }
{% endif %}
        const struct {{ b.name }}_tile *tile = {{ b.name }}_tiles;
        do {
            HIDE(tile);
            {{ pointers(s, "corner + tile->source" if work.groups > 1 else "corner") }}
            const {{ word }} *w = tile->weights;
{% if scheme.is_unsigned %}
            uint32_t mask = {{ "%#010x"|format((2 ** scheme.field_bits - 1) * 65537) }};
            PIN(mask);
{% endif %}
{% for channel in range(sums) %}
{% set bias = "tile->channel[%d].bias"|format(channel) if channel < channels and not scheme.is_unsigned else 0 %}
            uint32_t {% for pixel in pixels %}s{{ pixel }}_{{ channel }} = {{ bias if loop.first else "s0_%d"|format(channel) }}{{ ";" if loop.last else ", " }}{% endfor %}

{% if scheme.name == "batched" and channel % 2 %}
            uint32_t {% for pixel in pixels %}p{{ pixel }}_{{ channel // 2 }} = 0{{ ";" if loop.last else ", " }}{% endfor %}

{% endif %}
{% endfor %}
            {{ loops(s, b, b.nest, channels)|trim|indent(12) }}
{% if scheme.high_shift is defined %}
{% for channel in range(0, sums - 1, 2) %}
            {%+ for pixel in pixels %}s{{ pixel }}_{{ channel }} -= s{{ pixel }}_{{ channel + 1 }} << {{ scheme.high_shift }};{{ " " if not loop.last }}{% endfor %}

{% endfor %}
{% endif %}
{% for channel in range(channels) %}
            {
                const struct {{ s.name }}_channel k = tile->channel[{{ channel }}];
                {{ s.out.type }} *to = pixel + k.index;
{% if work.add %}
                const uint8_t *from = skipped + k.index;
{% endif %}
                int32_t value;
{% if scheme.is_unsigned %}
{% for pixel in pixels %}
{% set sum = "s%d_%d"|format(pixel, channel) %}
                {{ sum }} = k.bias + {{ "2 * " if scheme.field_bits == 1 }}{{ sum }} - {{ 2 ** (scheme.field_bits - 1) }} * total{{ pixel }};
{% endfor %}
{% endif %}
{% for offset, pooled in s.outputs.items() %}
                {{ requantise(s, work.layer, maximum_of(pooled, channel)) }}
{% if work.add %}
{% set skipped = "from[%d]"|format(offset) %}
                {{ added(s, work.add, *(("value", skipped) if work.add.inputs[1] == work.skip else (skipped, "value"))) }}
{% endif %}
                to[{{ offset }}] = ({{ s.out.type }})value;
{% endfor %}
            }
{% endfor %}
        } while ({{ "++tile != %s_tiles + %d"|format(b.name, b.tiles|length) if b.tiles|length > 1 else 0 }});
    }
}

#undef STEP
{% if scheme.is_unsigned %}
#undef TOTAL
{% endif %}
{% endmacro %}

{% macro padding(s, to, pixels) %}
{% set channels = s.work.source.channels %}
{% if s.pad|length == 1 %}
fill_{{ s.tiling.scheme.value_type[:-2] }}({{ to }}, {{ s.pad[0] }}, {{ pixels * channels }});
{%- else %}
{{ s.name }}_pad({{ to }}, {{ pixels }});
{%- endif %}
{% endmacro %}

{% macro weighted(s, NAME, listed) %}
{% set work = s.work %}
{% set scheme = s.tiling.scheme %}
{% set type = scheme.value_type %}
{% set top, left, bottom, right = work.window.padding %}
{% set channels = work.source.channels %}
{% set source = s.map(work.layer.inputs[0]) %}
{{ channel_struct(s) }}

{% if scheme.name == "batched" %}
/* Adds a run's packed sums to their two channels. The low channel gets rid of the high one's share at the end. */
#define PART(packed, low, high) \
    low += packed; high += {{ "packed >> 16" if scheme.is_unsigned else "(uint32_t)((int32_t)(packed + 0x8000) >> 16)" }}; packed = 0

{% endif %}
{% for b in s.batches %}
{{ batch_function(s, b) }}
{% endfor %}
{% if scheme.name == "batched" %}
#undef PART

{% endif %}
{% if work.window.padding|max and s.pad|length > 1 %}
static void {{ s.name }}_pad({{ type }} *to, int pixels)
{
    static const {{ type }} outside[{{ channels }}] = {
{{ listed(s.pad, indent=8) }}
    };
    for (; pixels > 0; pixels--, to += {{ channels }})
        for (int channel = 0; channel < {{ channels }}; channel++)
            to[channel] = outside[channel];
}

{% endif %}
{{ signature(s, "void *scratch, ") }}
{
    {{ type }} *band = scratch;
{% if work.output.height % s.stage.rows_at_once %}
    y = minimum(y, {{ work.output.height - s.stage.rows_at_once }});
{% endif %}
    for (int i = 0; i < {{ s.band_rows }}; i++) {
        const int row = y * {{ work.pool_size[0] * work.window.stride[0] }}{{ plus(-top) }} + i;
        {{ type }} *line = band + i * {{ work.pitch }};
{% if top or bottom %}
        if (row < 0 || row >= {{ work.source.height }}) {
            {{ padding(s, "line", work.pitch // channels) }}
            continue;
        }
{% endif %}
{% if left %}
        {{ padding(s, "line", left) }}
{% endif %}
        {{ s.copy.name }}(line{{ plus(left * channels) }}, {{ row_of(source, "source", "row") }}, {{ source.row_size }});
{% if right %}
        {{ padding(s, "line + %d"|format(left * channels + source.row_size), right) }}
{% endif %}
    }
    {{ s.out.type }} *out = {{ row_of(s.out, "map", "y") }};
{% for b in s.batches %}
    {{ b.name }}(band, {{ row_of(s.map(work.skip), "other", "y") ~ ", " if work.add }}out);
{% endfor %}
    {{ trace(s, NAME) }}
}
{% endmacro %}
