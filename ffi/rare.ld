/* The kernel maps far more of a file than the page that was asked for, but never past a segment.
 * So code that most processes never run gets a segment of its own, and costs them no memory. */
SECTIONS {
    .text.rare ALIGN(CONSTANT(MAXPAGESIZE)) : {
        *(.text.*backtrace* .text.*gimli* .text.*addr2line* .text.*rustc_demangle* .text.*miniz*)
        *(.text.*collective* .text.*3ucg* .text.ucg_*)
        *(.text.*9ferrolane5verbs10connection* .text.*9ferrolane5verbs9handshake*)
        *(.text.*9ferrolane5verbs5cache* .text.*9ferrolane5verbs4rail*)
        *(.text.*7inspect6report* .text.*14ferrolane_core7inspect*)
        *(.text.*14ferrolane_core6serial*)
        . = ALIGN(CONSTANT(MAXPAGESIZE));
    }
} INSERT AFTER .rodata;
