/* What the harness needs under QEMU: a start, a counter, and the host's files by semihosting. */

extern char stack_top[], net_start[], net_end[];
int main(void);

typedef uint32_t file;
enum { SYS_OPEN = 1, SYS_WRITE = 5, SYS_READ = 6, SYS_EXIT = 0x18, EXIT_DONE = 0x20026, EXIT_FAULT = 0x20023 };

{% if emulator.architecture == "arm" %}
static uint32_t semihost(uint32_t operation, const void *arguments)
{
    register uint32_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

static inline __attribute__((always_inline)) uint32_t ticks(void) { return *(volatile uint32_t *){{ "%#x"|format(emulator.counter) }}; }
#define stack_pointer() ({ uint32_t *sp; __asm__ volatile("mov %0, sp" : "=r"(sp)); sp; })
{% else %}
static __attribute__((noinline)) uint32_t semihost(uint32_t operation, const void *arguments)
{
    register uint32_t a0 __asm__("a0") = operation;
    register const void *a1 __asm__("a1") = arguments;
    __asm__ volatile(".balign 16\n.option push\n.option norvc\nslli x0, x0, 0x1f\nebreak\nsrai x0, x0, 7\n.option pop"
                     : "+r"(a0) : "r"(a1) : "memory");
    return a0;
}

#define WITH_CSRS(code) ".option push\n.option arch, +zicsr\n" code "\n.option pop"
#define ticks() ({ uint32_t count; __asm__ volatile(WITH_CSRS("csrr %0, instret") : "=r"(count) : : "memory"); count; })
#define stack_pointer() ({ uint32_t *sp; __asm__ volatile("mv %0, sp" : "=r"(sp)); sp; })
{% endif %}

static file open_file(const char *name, int to_write)
{
    uint32_t length = 0;
    while (name[length])
        length++;
    const uint32_t arguments[3] = {(uint32_t)name, to_write ? 5 : 1, length};
    return semihost(SYS_OPEN, arguments);
}

static uint32_t transfer(uint32_t operation, file handle, const void *data, uint32_t bytes)
{
    const uint32_t arguments[3] = {handle, (uint32_t)data, bytes};
    return semihost(operation, arguments);
}

static int get(file from, void *data, uint32_t bytes) { return transfer(SYS_READ, from, data, bytes) == 0; }
static void put(file to, const void *data, uint32_t bytes) { transfer(SYS_WRITE, to, data, bytes); }

__attribute__((aligned(4))) void fault(void) { semihost(SYS_EXIT, (void *)EXIT_FAULT); }

void start(void)
{
#ifdef __ARM_FEATURE_MVE
    *(volatile uint32_t *)0xe000ed88 |= 0xfu << 20; /* CPACR turns the vector unit on. */
    __asm__ volatile("dsb\nisb" : : : "memory");
#endif
#ifdef __ARM_ARCH_6M__
    *(volatile uint32_t *)0xe000ed14 |= 1u << 3; /* CCR makes the machine's M3 fault on unaligned data, as an M0 does. */
    __asm__ volatile("dsb\nisb" : : : "memory");
#endif
    main();
    semihost(SYS_EXIT, (void *)EXIT_DONE);
}

{% if emulator.architecture == "arm" %}
__attribute__((section(".vectors"), used)) static const struct { char *stack; void (*handlers[3])(void); } vectors = {
    stack_top, {start, fault, fault}
};
{% else %}
__asm__(".pushsection .vectors, \"ax\"\nla sp, stack_top\nla t0, fault\n" WITH_CSRS("csrw mtvec, t0") "\ntail start\n.popsection");
{% endif %}
