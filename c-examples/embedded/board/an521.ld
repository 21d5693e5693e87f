/* One core's firmware. Link with --defsym=CORE=0 or 1, and --defsym=STACK=bytes. */

second_core_flash = 0x10100000;

MEMORY {
    FLASH (rx) : ORIGIN = 0x10000000 + CORE * 0x100000, LENGTH = 1M
    RAM (rw) : ORIGIN = 0x38000000 + CORE * 0x100000, LENGTH = 1M
    SHARED (rw) : ORIGIN = 0x30000000, LENGTH = 32K
}

PHDRS {
    code PT_LOAD;
    data PT_LOAD;
}

ENTRY(board_reset)

SECTIONS {
    .text : {
        KEEP(*(.vectors))
        *(.text .text.* .rodata .rodata.*)
        . = ALIGN(4);
    } > FLASH :code

    /* It comes first, so that it cannot grow into the data. */
    .stack (NOLOAD) : {
        stack_start = .;
        . += STACK;
        stack_end = .;
    } > RAM :NONE

    .data : {
        data_start = .;
        *(.data .data.*)
        . = ALIGN(4);
        data_end = .;
    } > RAM AT > FLASH :data
    data_image = LOADADDR(.data);

    .bss (NOLOAD) : {
        *(.bss .bss.* COMMON)
        . = ALIGN(4);
        bss_end = .;
    } > RAM :NONE

    .shared (NOLOAD) : { *(.shared) KEEP(*(.shared.board)) } > SHARED :NONE

    /* Nothing unwinds. */
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .llvmbc .llvmcmd) }
}
