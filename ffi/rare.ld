/* The kernel maps far more of a file than the page that was asked for, but never past a segment.
 * So code that most processes never run gets a segment of its own, and costs them no memory.
 * Rust's names are mangled: each part of a path follows its length. The build fails if a pattern
 * matches nothing (check-rare). */

/* The compiler gives equal functions one body, so these names may stand for common code too. */
SECTIONS {
    .text.common : { *(.text.*raw_vec* .text.ucg_request_*) }
} INSERT AFTER .text;

SECTIONS {
    .text.rare ALIGN(CONSTANT(MAXPAGESIZE)) : {
        *(.text.*backtrace* .text.*gimli* .text.*addr2line* .text.*rustc_demangle* .text.*miniz*)
        *(.text.*5slice4sort* .text.ucs_* .text.*3ucp3ucs*)
        *(.text.*14ferrolane_core4coll* .text.*3ucg* .text.ucg_*)
        *(.text.*9ferrolane9transport5verbs10connection* .text.*9ferrolane9transport5verbs7connect*)
        *(.text.*9ferrolane6memory5cache* .text.*9ferrolane9transport5verbs4rail* .text.*5proto4rdma*)
        *(.text.*7inspect6report* .text.*14ferrolane_core6worker7inspect* .text.*4conn6replay*)
        *(.text.*14ferrolane_core6serial* .text.*9ferrolane9transport6serial6driver*)
        . = ALIGN(CONSTANT(MAXPAGESIZE));
    }
} INSERT AFTER .rodata;
