{% set front_end = sound.front_end %}
{% set length = front_end.frame_length %}
/* The sound front end: a Hann window, a Hartley transform, mel bands and their logarithms. */

#define FRAME {{ NAME }}_FRAME_LENGTH
#define BANDS {{ NAME }}_INPUT_CHANNELS

/* A whole turn, with 14 bits after the point. */
static const int16_t cosines[FRAME] = {
{{ listed(front_end.cosines) }}
};
/* Each bin's place on the mel scale. Band b has its top at 16 * (b + 1). */
static const uint16_t mel_places[FRAME / 2] = {
{{ listed(front_end.positions) }}
};
static const uint8_t log_fractions[16] = {
{{ listed(log_fractions) }}
};

INLINE int32_t half_sum(int32_t word, int32_t products) { return ((products >> 14) + word + 1) >> 1; }

static int bit_length(uint32_t value)
{
    int length = 0;
    for (int step = 16; step; step /= 2) {
        if (value >> step) {
            value >>= step;
            length += step;
        }
    }
    return length + (int)value;
}

INLINE void butterfly(int16_t *even, int16_t *odd, int32_t rotated)
{
    const int32_t lower = half_sum(*even, rotated);
    *odd = (int16_t)(*even - lower);
    *even = (int16_t)lower;
}

/* It works in place on samples in bit-reversed order, and halves at each stage. */
static void hartley(int16_t *spectrum)
{
    for (int size = 1, turn = FRAME / 2; size < FRAME; size *= 2, turn /= 2) {
        for (int bin = 0; 2 * bin <= size; bin++) {
            /* A bin and its mirror read each other's odd half, so they go together. */
            const int mirror = (size - bin) & (size - 1);
            const int32_t cosine = cosines[bin * turn], sine = cosines[(bin * turn + 3 * FRAME / 4) & (FRAME - 1)];
            for (int16_t *even = spectrum; even != spectrum + FRAME; even += 2 * size) {
                int16_t *odd = even + size;
                const int32_t own = odd[bin], mirrored = odd[mirror];
                butterfly(even + bin, odd + bin, cosine * own + sine * mirrored);
                if (mirror != bin)
                    butterfly(even + mirror, odd + mirror, sine * own - cosine * mirrored);
            }
        }
    }
}

void {{ name }}_encode_frame(const int16_t *samples, uint8_t *codes, void *workspace)
{
    /* Band b is at b + 1, between two that take what lies outside the bands. */
    uint32_t *energies = (uint32_t *)(void *)aligned(workspace);
    int16_t *spectrum = (int16_t *)(void *)(energies + BANDS + 3);

    uint32_t magnitudes = 0;
    for (int i = 0; i < FRAME; i++)
        magnitudes |= (uint32_t)(samples[i] ^ (samples[i] >> 15));
    const int headroom = 15 - bit_length(magnitudes);

    for (int i = 0, reversed = 0; i < FRAME; i++) {
        const int32_t sample = (samples[i] * (1 << headroom)) >> 1;
        spectrum[reversed] = (int16_t)half_sum(sample, -cosines[i] * sample);
        int bit = FRAME / 2;
        for (; reversed & bit; bit /= 2)
            reversed ^= bit;
        reversed |= bit;
    }
    hartley(spectrum);

    for (int band = 0; band < BANDS + 3; band++)
        energies[band] = 0;
    for (int bin = 2; bin < FRAME / 2; bin++) {
        const int32_t own = spectrum[bin], mirrored = spectrum[FRAME - bin];
        const uint32_t power = (uint32_t)(own * own) + (uint32_t)(mirrored * mirrored);
        const uint32_t below = mel_places[bin] / 16u, weight = mel_places[bin] % 16u;
        energies[below] += (16 - weight) * power;
        energies[below + 1] += weight * power;
    }
    for (int band = 0; band < BANDS; band++) {
        const uint32_t energy = energies[band + 1];
        int32_t code = 0;
        if (energy) {
            const int exponent = bit_length(energy) - 1;
            const uint32_t mantissa = (energy << (31 - exponent) >> 27) % 16;
            code = 6 * (exponent - 2 * headroom) + log_fractions[mantissa] + ({{ front_end.code_offset }});
        }
        codes[band] = (uint8_t)maximum(code, 0);
    }
}

void {{ name }}_encode(const int16_t *samples, uint8_t *input, void *workspace)
{
    for (int frame = 0; frame < {{ NAME }}_INPUT_WIDTH; frame++)
        {{ name }}_encode_frame(samples + frame * {{ NAME }}_FRAME_STEP, input + frame * BANDS, workspace);
}
