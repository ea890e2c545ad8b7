/* Shifts of negative numbers must keep the sign, and casts to signed types must wrap, as in every current compiler. */
typedef char int_must_have_32_bits[sizeof(int) >= 4 ? 1 : -1];

#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline, unused))
#define NOINLINE static __attribute__((noinline))
/* These emit nothing. The loops are laid out to fit the registers, and these keep the compiler from undoing that:
   it may assume nothing about a hidden value, moves no work past a pinned one, and keeps a stashed one on the stack. */
#define HIDE(value) __asm__("" : "+r"(value))
#define PIN(value) __asm__ volatile("" : "+r"(value))
#define STASH(value) __asm__ volatile("" : "+m"(value))
#else
#define INLINE static inline
#define NOINLINE static
#define HIDE(value) (void)0
#define PIN(value) (void)0
#define STASH(value) (void)0
#endif

#define ADVANCE(pointer, count) do { pointer += count; HIDE(pointer); } while (0)

INLINE int32_t maximum(int32_t a, int32_t b) { return a > b ? a : b; }
INLINE int32_t minimum(int32_t a, int32_t b) { return a < b ? a : b; }

/* Clips a value to the range from 0 to `highest`, which is one less than a power of two. */
INLINE int32_t clip_to(int32_t value, int32_t highest)
{
    return (uint32_t)value > (uint32_t)highest ? (~value >> 31) & highest : value;
}

{% if "word" in rescales %}
INLINE int32_t rescale_word(int32_t sum, int32_t multiplier, int32_t half, int shift)
{
    return (sum * multiplier + half) >> shift;
}

{% endif %}
INLINE int32_t rescale_long(int32_t sum, int32_t multiplier, int shift, int32_t low, int32_t high)
{
    const int64_t value = ((((int64_t)sum * multiplier) >> (shift - 1)) + 1) >> 1;
    return value < low ? low : value > high ? high : (int32_t)value;
}

{% if "dsp" in plan.processor.extensions %}
/* A word holds two signed 16-bit numbers. Without Arm's DSP extension the same results come from plain C. */
#if defined(__GNUC__) && defined(__ARM_FEATURE_DSP) && defined(__thumb2__) && !defined(__ARM_BIG_ENDIAN)

#define CLIP(result, value, bits) __asm__("usat %0, %2, %1" : "=r"(result) : "r"(value), "I"(bits))
#define MAC_BOTH(sum, a, b) __asm__ volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b))
#define MAC_LOW(sum, a, b) __asm__ volatile("smlabb %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b))
#define MAC_HIGH(sum, a, b) __asm__ volatile("smlatt %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b))
#define LOAD_TWO(a, b, from, at) __asm__ volatile("ldrd %0, %1, [%2, %3]" : "=r"(a), "=r"(b) : "r"(from), "i"(4 * (at)))

INLINE uint32_t load_pair(const int16_t *values)
{
    uint32_t pair;
    __builtin_memcpy(&pair, values, sizeof pair);
    return pair;
}

INLINE uint32_t widen_bytes(uint32_t word, int odd)
{
    uint32_t pair;
    if (odd)
        __asm__("sxtb16 %0, %1, ror #8" : "=r"(pair) : "r"(word));
    else
        __asm__("sxtb16 %0, %1" : "=r"(pair) : "r"(word));
    return pair;
}

INLINE int32_t rescale_high(int32_t sum, int32_t multiplier)
{
    int32_t value;
    __asm__("smmulr %0, %1, %2" : "=r"(value) : "r"(sum), "r"(multiplier));
    return value;
}

#else

#define CLIP(result, value, bits) result = clip_to(value, (1 << (bits)) - 1)
#define MAC_BOTH(sum, a, b) sum += low_product(a, b) + low_product((a) >> 16, (b) >> 16)
#define MAC_LOW(sum, a, b) sum += low_product(a, b)
#define MAC_HIGH(sum, a, b) sum += low_product((a) >> 16, (b) >> 16)
#define LOAD_TWO(a, b, from, at) a = (from)[at], b = (from)[(at) + 1]

INLINE uint32_t low_product(uint32_t a, uint32_t b) { return (uint32_t)((int16_t)a * (int16_t)b); }
INLINE uint32_t pair_of(int low, int high) { return (uint16_t)low | (uint32_t)high << 16; }
INLINE uint32_t load_pair(const int16_t *values) { return pair_of(values[0], values[1]); }

INLINE uint32_t widen_bytes(uint32_t word, int odd)
{
    return pair_of((int8_t)(word >> 8 * odd), (int8_t)(word >> (8 * odd + 16)));
}

INLINE int32_t rescale_high(int32_t sum, int32_t multiplier)
{
    return (int32_t)(((int64_t)sum * multiplier + 0x80000000) >> 32);
}

#endif
{% else %}
#define CLIP(result, value, bits) result = clip_to(value, (1 << (bits)) - 1)
{% endif %}

{% if "vector" in schemes %}
/* A vector holds 16 signed bytes. Without Helium the same results come from plain C. */
#if defined(__GNUC__) && defined(__ARM_FEATURE_MVE) && !defined(__ARM_BIG_ENDIAN)

#define HELIUM
typedef int8_t vector __attribute__((vector_size(16)));

#define LOAD_BYTES(v, from, at) __asm__ volatile("vldrb.8 %q0, [%1, %2]" : "=w"(v) : "r"(from), "i"(at) : "memory")
#define LOAD_WORDS(v, from, at) __asm__ volatile("vldrw.32 %q0, [%1, %2]" : "=w"(v) : "r"(from), "i"(at) : "memory")
#define MAC_VECTOR(sum, a, b) __asm__ volatile("vmladava.s8 %0, %q1, %q2" : "+Te"(sum) : "w"(a), "w"(b))
#define SIGNED_FIELD(v, first, bits) \
    __asm__("vshl.i8 %q0, %q0, %1\n\tvshr.s8 %q0, %q0, %2" : "+w"(v) : "i"(8 - (bits) - (first)), "i"(8 - (bits)))

#else

typedef struct { int8_t lane[16]; } vector;

#define EACH_LANE for (int lane = 0; lane < 16; lane++)
#define LOAD_BYTES(v, from, at) EACH_LANE v.lane[lane] = (from)[(at) + lane]
#define LOAD_WORDS LOAD_BYTES
#define MAC_VECTOR(sum, a, b) EACH_LANE sum += (uint32_t)(a.lane[lane] * b.lane[lane])
#define SIGNED_FIELD(v, first, bits) \
    EACH_LANE v.lane[lane] = (int8_t)((int8_t)((uint8_t)v.lane[lane] << (8 - (bits) - (first))) >> (8 - (bits)))

#endif

{% endif %}
{% if mitchell %}
/* Mitchell's multiplier adds two logarithms. Each also marks a negative operand or a zero, and the sum is looked up. */
static const uint16_t logarithms[384] = {
{{ listed(mitchell[0]) }}
};
static const int32_t antilogarithms[{{ mitchell[1]|length }}] = {
{{ listed(mitchell[1]) }}
};

INLINE int32_t mitchell(int32_t a, int32_t w) { return antilogarithms[logarithms[a + 128] + logarithms[w + 128]]; }

{% endif %}
{% for stages, table in residues.items() %}
/* The iterative logarithmic multiplier leaves out the product of what remains after {{ stages }} leading one(s). */
static const int8_t residues{{ stages }}[384] = {
{{ listed(table) }}
};

INLINE int32_t ilm{{ stages }}(int32_t a, int32_t w) { return a * w - residues{{ stages }}[a + 128] * residues{{ stages }}[w + 128]; }

{% endfor %}
{% for copy in copies %}
{% set offset = " %+d"|format(copy.offset)|replace("+", "+ ")|replace("-", "- ") if copy.offset else "" %}
NOINLINE void {{ copy.name }}({{ copy.to_type }} *to, const {{ copy.from_type }} *from, int count)
{
{% if copy.to_type == "int8_t" %}
#ifdef HELIUM
    for (; count >= 16; count -= 16) {
        vector values;
        __asm__ volatile("vldrb.8 %q0, [%1], #16\n\tvadd.i8 %q0, %q0, %3\n\tvstrb.8 %q0, [%2], #16"
                         : "=&w"(values), "+r"(from), "+r"(to) : "r"(128) : "memory");
    }
#endif
{% else %}
    for (; count >= 16; count -= 16, to += 16, from += 16) {
#define COPY(i) to[i] = ({{ copy.to_type }})(from[i]{{ offset }}); PIN(to)
{% for first in range(0, 16, 8) %}
        {%+ for i in range(first, first + 8) %}COPY({{ i }});{{ " " if not loop.last }}{% endfor %}

{% endfor %}
#undef COPY
    }
{% endif %}
    for (int i = 0; i < count; i++)
        to[i] = ({{ copy.to_type }})(from[i]{{ offset }});
}

{% endfor %}
{% for type in padded_types %}
INLINE void fill_{{ type[:-2] }}({{ type }} *to, {{ type }} value, int count)
{
    for (int i = count / 4; i > 0; i--) {
        to[0] = to[1] = to[2] = to[3] = value;
        ADVANCE(to, 4);
    }
    for (int i = 0; i < count % 4; i++)
        to[i] = value;
}

{% endfor %}
/* To see each stage's rows as they are made, define this as the name of a function. */
#ifdef {{ NAME }}_TRACE
void {{ NAME }}_TRACE(int stage, int first_row, const void *values, int bytes);
#else
#define {{ NAME }}_TRACE(stage, first_row, values, bytes)
#endif
