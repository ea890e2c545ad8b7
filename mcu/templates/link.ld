/* net.o is the network with all that it needs of the compiler's own library, so its sections are its flash. */
SECTIONS
{
    .vectors {{ "%#x"|format(0 if emulator.architecture == "arm" else emulator.memory) }} : { KEEP(*(.vectors)) }
    .net {{ "%#x"|format(emulator.memory + 256) }} : { net_start = .; net.o(.text* .rodata* .srodata*) net_end = .; }
    .net_state : { net.o(.data* .sdata* .bss* .sbss* COMMON) }
    ASSERT(SIZEOF(.net_state) == 0, "the network has a global variable")
    .text : { *(.text* .rodata* .srodata*) }
    .data ALIGN(4096) : { *(.data* .sdata*) }
    .bss : { *(.bss* .sbss* COMMON) }
    /DISCARD/ : { *(.ARM.exidx* .eh_frame*) }
    stack_top = {{ "%#x"|format(emulator.memory + 2 ** 24) }};
    ASSERT(. + 65536 < stack_top, "the network and its samples do not fit the emulator's 16 MB")
}
