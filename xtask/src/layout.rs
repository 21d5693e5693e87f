//! Which declarations go into which header. The paths are UCX's.

use Source::{All, CurrentCalls, OlderCalls, One};

pub struct Header {
    /// Below `include/`.
    pub path: &'static str,
    pub purpose: &'static str,
    /// Before the declarations: headers to include, and lines of C.
    pub prologue: &'static [&'static str],
    pub sources: &'static [Source],
    /// After them, in the same form. The `_inline.h` headers are written by hand.
    pub epilogue: &'static [&'static str],
}

/// A choice from a file or folder below `ffi/src/`.
pub enum Source {
    /// Public types and constants, and exported functions and data.
    All(&'static str),
    /// The item of this name.
    One(&'static str, &'static str),
    /// Exported functions of UCX's that are not in [`OLDER_CALLS`].
    CurrentCalls(&'static str),
    /// Exported functions that are.
    OlderCalls(&'static str),
}

/// What UCX declares in `ucp_compat.h`, without the leading `ucp_`.
pub const OLDER_CALLS: &str = "
    am_send_nb atomic_add32 atomic_add64 atomic_cswap32 atomic_cswap64 atomic_fadd32 atomic_fadd64
    atomic_fetch_nb atomic_post atomic_swap32 atomic_swap64 disconnect_nb ep_close_nb ep_destroy
    ep_flush ep_flush_nb ep_modify_nb get get_nb get_nbi put put_nb put_nbi request_alloc
    request_is_completed request_release request_test rkey_buffer_release rkey_pack stream_recv_nb
    stream_send_nb tag_msg_recv_nb tag_recv_nb tag_recv_nbr tag_send_nb tag_send_nbr
    tag_send_sync_nb worker_flush worker_flush_nb worker_get_address worker_set_am_handler";

pub const HEADERS: &[Header] = &[
    Header {
        path: "ucp/api/ucp.h",
        purpose: "The UCP API: tagged and active messages, streams, remote memory and atomics.",
        prologue: &["ucp/api/ucp_def.h", "ucp/api/ucp_compat.h", "ucp/api/ucp_version.h"],
        sources: &[CurrentCalls("ucp"), CurrentCalls("platform/linux")],
        epilogue: &["ucp/api/ucp_inline.h"],
    },
    Header {
        path: "ucp/api/ucp_compat.h",
        purpose: "The older UCP calls. They work, but new code is better served by those in ucp.h.",
        prologue: &["ucp/api/ucp_def.h"],
        sources: &[OlderCalls("ucp")],
        epilogue: &[],
    },
    Header {
        path: "ucp/api/ucp_def.h",
        purpose: "The types and constants of the UCP API.",
        prologue: &[
            "ucs/config/types.h",
            "ucs/memory/memory_type.h",
            "ucs/type/cpu_set.h",
            "ucs/type/status.h",
            "ucs/type/thread_mode.h",
            "stddef.h",
            "stdint.h",
        ],
        sources: &[
            All("abi/handle.rs"),
            All("abi/context.rs"),
            All("abi/worker.rs"),
            All("abi/endpoint.rs"),
            All("abi/listener.rs"),
            All("abi/memory.rs"),
            All("abi/datatype.rs"),
            All("abi/tag.rs"),
            All("abi/stream.rs"),
            All("abi/active_message.rs"),
            All("abi/atomic.rs"),
            All("abi/request.rs"),
        ],
        epilogue: &[
            "#define UCP_REMOTE_ADDR_INVALID UINT64_MAX",
            "#define UCP_RKEY_INVALID NULL",
            "typedef enum ucp_req_attr_field ucp_req_attr_field;",
        ],
    },
    Header {
        path: "ucp/api/ucp_version.h",
        purpose: "The version of the UCP API that these headers describe.",
        prologue: &[],
        sources: &[All("abi/version.rs")],
        epilogue: &[
            "#define UCP_VERSION(major, minor) \\",
            "    (((major) << UCP_VERSION_MAJOR_SHIFT) | ((minor) << UCP_VERSION_MINOR_SHIFT))",
        ],
    },
    Header {
        path: "ferrolane/serial.h",
        purpose: "UCP over a serial device, on Linux. See docs/serial.md.",
        prologue: &["ucp/api/ucp.h"],
        sources: &[All("platform/linux/serial.rs")],
        epilogue: &[],
    },
    Header {
        path: "ferrolane/bare.h",
        purpose: "What a firmware hands to the library, where there is no operating system.",
        prologue: &["ucp/api/ucp.h"],
        sources: &[
            All("platform/bare/limits.rs"),
            All("platform/bare/board.rs"),
            All("platform/bare/shared_link.rs"),
            All("platform/bare/serial_link.rs"),
            All("platform/bare/sleep.rs"),
        ],
        epilogue: &[
            "/** The size of a region with two rings of `ring` bytes, a power of two from 512 on. */",
            "#define FERROLANE_SHARED_SIZE(ring) (2 * (64 + (size_t)(ring)))",
            "/** The buffer of a serial link with such rings, and a window of 1 to 32 packets. */",
            "#define FERROLANE_SERIAL_SIZE(ring, window) (2 * (size_t)(ring) + 144 * (window) + 768)",
        ],
    },
    Header {
        path: "ucg/api/ucg.h",
        purpose: "The UCG API: collectives over groups of UCP workers.",
        prologue: &["ucg/api/ucg_def.h", "ucg/api/ucg_inline.h"],
        sources: &[All("ucg")],
        epilogue: &[],
    },
    Header {
        path: "ucg/api/ucg_def.h",
        purpose: "The types and constants of the UCG API.",
        prologue: &["ucg/api/ucg_distance.h", "ucp/api/ucp.h"],
        sources: &[All("abi/ucg_def.rs")],
        epilogue: &[],
    },
    Header {
        path: "ucg/api/ucg_mpi.h",
        purpose: "UCG's collectives under MPI's names, with a helper that creates each.",
        prologue: &["ucg/api/ucg.h"],
        sources: &[All("abi/ucg_mpi.rs")],
        epilogue: &["ucg/api/ucg_mpi_inline.h"],
    },
    Header {
        path: "ucs/type/status.h",
        purpose: "The result of a call, and its text.",
        prologue: &["ucs/type/status_codes.h"],
        sources: &[All("ucs/status.rs")],
        epilogue: &[],
    },
    Header {
        path: "ucs/type/thread_mode.h",
        purpose: "How threads may share an object.",
        prologue: &["ucs/sys/compiler_def.h"],
        sources: &[All("abi/thread_mode.rs"), One("ucs/names.rs", "ucs_thread_mode_names")],
        epilogue: &[],
    },
    Header {
        path: "ucs/type/cpu_set.h",
        purpose: "Sets of processors.",
        prologue: &["stddef.h", "stdint.h", "#define UCS_NCPUBITS (8 * sizeof(ucs_cpu_mask_t))"],
        sources: &[All("abi/cpu_set.rs")],
        epilogue: &["ucs/type/cpu_set_inline.h"],
    },
    Header {
        path: "ucs/type/class.h",
        purpose: "Single inheritance for C structures.",
        prologue: &["ucs/type/status.h", "stddef.h"],
        sources: &[All("ucs/class.rs")],
        epilogue: &["ucs/type/class_inline.h"],
    },
    Header {
        path: "ucs/type/spinlock.h",
        purpose: "Spinlocks, plain and recursive.",
        prologue: &["ucs/async/async_fwd.h", "ucs/type/status.h", "errno.h", "pthread.h"],
        sources: &[All("ucs/spinlock.rs")],
        epilogue: &["ucs/type/spinlock_inline.h"],
    },
    Header {
        path: "ucs/memory/memory_type.h",
        purpose: "Kinds of memory.",
        prologue: &["ucs/sys/compiler_def.h"],
        sources: &[
            All("abi/memory_type.rs"),
            One("ucs/names.rs", "ucs_memory_type_names"),
            One("ucs/names.rs", "ucs_memory_type_descs"),
        ],
        epilogue: &["ucs/memory/memory_type_inline.h"],
    },
    Header {
        path: "ucs/config/types.h",
        purpose: "Values that settings take.",
        prologue: &["ucs/sys/compiler_def.h", "ucs/sys/system_types.h"],
        sources: &[All("abi/config_types.rs"), One("ucs/names.rs", "ucs_async_mode_names")],
        epilogue: &["ucs/config/types_inline.h"],
    },
    Header {
        path: "ucs/config/global_opts.h",
        purpose: "Settings of the whole process.",
        prologue: &["ucs/config/types.h", "ucs/type/status.h", "stddef.h", "stdint.h", "stdio.h"],
        sources: &[All("ucs/global_opts.rs")],
        epilogue: &[],
    },
    Header {
        path: "ucs/config/parser.h",
        purpose: "Reading a program's own settings from the environment, by a table of fields.",
        prologue: &[
            "ucs/config/types.h",
            "ucs/datastruct/list.h",
            "ucs/sys/string.h",
            "ucs/type/status.h",
            "stdio.h",
        ],
        sources: &[All("ucs/config")],
        epilogue: &["ucs/config/parser_inline.h"],
    },
    Header {
        path: "ucs/debug/log_def.h",
        purpose: "Logging.",
        prologue: &["ucs/config/global_opts.h", "stdarg.h", "stdint.h"],
        sources: &[One("ucs/names.rs", "ucs_log_level_names")],
        epilogue: &["ucs/debug/log_inline.h"],
    },
    Header {
        path: "ucs/debug/memtrack.h",
        purpose: "Reporting allocations.",
        prologue: &["ucs/sys/compiler_def.h", "stddef.h"],
        sources: &[All("ucs/memtrack.rs")],
        epilogue: &[],
    },
    Header {
        path: "ucs/datastruct/list.h",
        purpose: "Circular, doubly linked lists.",
        prologue: &["ucs/sys/compiler_def.h", "stddef.h"],
        sources: &[All("ucs/list.rs")],
        epilogue: &["ucs/datastruct/list_inline.h"],
    },
    Header {
        path: "ucs/datastruct/mpool.h",
        purpose: "Pools of equal objects. A pool is not thread-safe.",
        prologue: &["ucs/sys/string.h", "ucs/type/status.h", "stddef.h"],
        sources: &[All("ucs/mpool.rs"), All("ucs/mpool_chunk.rs")],
        epilogue: &[],
    },
    Header {
        path: "ucs/datastruct/pgtable.h",
        purpose: "A map from addresses to regions that do not overlap.",
        prologue: &["ucs/config/types.h", "ucs/type/status.h"],
        sources: &[All("ucs/pgtable.rs")],
        epilogue: &["#define ucs_pgtable_num_regions(pgtable) ((pgtable)->num_regions)"],
    },
    Header {
        path: "ucs/async/async_fwd.h",
        purpose: "The context that a UCT worker asks for.",
        prologue: &["ucs/config/types.h", "ucs/type/status.h"],
        sources: &[All("ucs/async_context.rs")],
        epilogue: &[],
    },
    Header {
        path: "ucs/profile/profile_defs.h",
        purpose: "UCX's profiler, which is always off here.",
        prologue: &["ucs/config/global_opts.h", "limits.h", "unistd.h"],
        sources: &[All("ucs/profile.rs"), One("ucs/names.rs", "ucs_profile_mode_names")],
        epilogue: &[],
    },
    Header {
        path: "ucs/sys/sock.h",
        purpose: "Socket addresses as text.",
        prologue: &[
            "ucs/type/status.h",
            "arpa/inet.h",
            "netinet/in.h",
            "stddef.h",
            "sys/socket.h",
            "sys/types.h",
        ],
        sources: &[All("ucs/sock.rs")],
        epilogue: &[],
    },
    Header {
        path: "ucs/sys/string.h",
        purpose: "Sizes as text, and bounded copies.",
        prologue: &["ucs/type/status.h", "stddef.h", "stdint.h", "string.h", "sys/socket.h"],
        sources: &[All("ucs/string.rs")],
        epilogue: &[
            "#define UCS_MEMUNITS_INF ((size_t)-1)",
            "#define UCS_MEMUNITS_AUTO ((size_t)-2)",
            "#define UCS_ULUNITS_INF ((unsigned long)-1)",
            "#define UCS_ULUNITS_AUTO ((unsigned long)-2)",
        ],
    },
    Header {
        path: "ucs/sys/uid.h",
        purpose: "Telling hosts apart.",
        prologue: &["ucs/sys/compiler_def.h", "stdint.h"],
        sources: &[All("ucs/system_id.rs")],
        epilogue: &[],
    },
    Header {
        path: "ucm/api/ucm.h",
        purpose: "Events about the address space, which the program itself reports.",
        prologue: &[
            "ucs/config/types.h",
            "ucs/memory/memory_type.h",
            "ucs/type/status.h",
            "stddef.h",
            "stdint.h",
            "stdio.h",
            "sys/types.h",
        ],
        sources: &[All("ucm")],
        epilogue: &[],
    },
    Header {
        path: "uct/api/uct.h",
        purpose: "As much of UCT as programs need to start. It has no components.",
        prologue: &[
            "uct/api/version.h",
            "ucs/async/async_fwd.h",
            "ucs/type/thread_mode.h",
            "stddef.h",
            "stdint.h",
        ],
        sources: &[All("uct")],
        epilogue: &[],
    },
];
