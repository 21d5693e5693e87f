/* The macros of ucg.h, and its types with packed enums, bit-fields and unnamed unions. */

#ifndef UCG_API_UCG_INLINE_H
#define UCG_API_UCG_INLINE_H

#include <ucg/api/ucg_def.h>

#define UCG_API_MAJOR UCP_API_MAJOR
#define UCG_API_MINOR UCP_API_MINOR
#define UCG_API_VERSION UCP_API_VERSION
#define UCG_VERSION UCP_VERSION

/* What UCG shares with UCP. */
#define ucg_address_t ucp_address_t
#define ucg_config_modify ucp_config_modify
#define ucg_config_print ucp_config_print
#define ucg_config_read ucp_config_read
#define ucg_config_release ucp_config_release
#define ucg_config_t ucp_config_t
#define ucg_context_attr_t ucp_context_attr_t
#define ucg_get_version ucp_get_version
#define ucg_get_version_string ucp_get_version_string
#define ucg_params_t ucp_params_t
#define ucg_worker_attr_t ucp_worker_attr_t
#define ucg_worker_destroy ucp_worker_destroy
#define ucg_worker_get_address ucp_worker_get_address
#define ucg_worker_h ucp_worker_h
#define ucg_worker_params_t ucp_worker_params_t
#define ucg_worker_print_info ucp_worker_print_info
#define ucg_worker_query ucp_worker_query
#define ucg_worker_release_address ucp_worker_release_address

/** Passed where MPI takes `MPI_IN_PLACE`, it stands for the modifier `IN_PLACE`. */
#define FERROLANE_UCG_IN_PLACE ((void *)1)

typedef struct ucg_collective_type {
    enum ucg_collective_modifiers modifiers : 16;
    /** Read by bcast, reduce, gather and scatter. */
    __extension__ ucg_group_member_index_t root : 48;
} ucg_collective_type_t;

/** Elements are contiguous. `ucg_mpi.h` fills this in for each collective. */
typedef struct ucg_collective {
    ucg_collective_type_t type;
    struct {
        void *buf;
        /** The elements for one member, or with `VARIABLE_LENGTH` for each. */
        __extension__ union {
            int count;
            int *counts;
        };
        /** The bytes of an element, or with `VARIABLE_DATATYPE` of each member's. */
        __extension__ union {
            size_t dt_len;
            size_t *dts_len;
        };
        /** A reduction passes `dt_ext` to the reduce callback. */
        __extension__ union {
            void *dt_ext;
            void *dts_ext;
        };
        __extension__ union {
            /** Never read. */
            size_t stride;
            /** Where each block starts: in elements, or with `VARIABLE_DATATYPE` in bytes. */
            int *displs;
            /** A reduction passes it to the reduce callback. Set it on both sides. */
            void *op_ext;
        };
    } send, recv;
    /** It may be NULL. */
    ucg_collective_callback_t comp_cb;
} ucg_collective_params_t;

#endif
