/* Events about the address space, which the program itself reports.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCM_API_UCM_H
#define UCM_API_UCM_H

#include <ucs/config/types.h>
#include <ucs/memory/memory_type.h>
#include <ucs/type/status.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

/** Kinds of event. Only the two `VM` kinds are ever delivered. */
enum UCS_E_WORD ucm_event_type {
    UCM_EVENT_NONE = 0,
    UCM_EVENT_MMAP = (1 << 0),
    UCM_EVENT_MUNMAP = (1 << 1),
    UCM_EVENT_MREMAP = (1 << 2),
    UCM_EVENT_SHMAT = (1 << 3),
    UCM_EVENT_SHMDT = (1 << 4),
    UCM_EVENT_SBRK = (1 << 5),
    UCM_EVENT_MADVISE = (1 << 6),
    UCM_EVENT_BRK = (1 << 7),
    UCM_EVENT_VM_MAPPED = (1 << 16),
    UCM_EVENT_VM_UNMAPPED = (1 << 17),
    UCM_EVENT_MEM_TYPE_ALLOC = (1 << 20),
    UCM_EVENT_MEM_TYPE_FREE = (1 << 21),
    /** Sets a handler without asking that anything be hooked for it. */
    UCM_EVENT_FLAG_NO_INSTALL = (1 << 24),
    UCM_EVENT_FLAG_EXISTING_ALLOC = (1 << 25),
};

typedef enum ucm_event_type ucm_event_type_t;

/** The addresses that an event is about. */
typedef struct {
    void *address;
    size_t size;
} ucm_event_range_t;

/** The detail of an event. */
union ucm_event {
    ucm_event_range_t vm_mapped;
    ucm_event_range_t vm_unmapped;
    /** The room that UCX needs for the kinds that are not delivered. */
    uint64_t reserved[6];
};

typedef union ucm_event ucm_event_t;

/** A handler. It may run inside the allocator. */
typedef void (*ucm_event_callback_t)(ucm_event_type_t event_type, ucm_event_t *event, void *arg);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Adds a handler; lower priorities run first. Its events must have been declared with
 * `ucm_set_external_event`, unless `UCM_EVENT_FLAG_NO_INSTALL` is among them.
 */
ucs_status_t ucm_set_event_handler(int events, int priority, ucm_event_callback_t cb, void *arg);

/**
 * Stops `events` from reaching a handler, and waits for running deliveries. Not for use in one.
 */
void ucm_unset_event_handler(int events, ucm_event_callback_t cb, void *arg);

/** Promises that the program reports `events` through `ucm_vm_mmap` and `ucm_vm_munmap`. */
void ucm_set_external_event(int events);

/** Takes that promise back. */
void ucm_unset_external_event(int events);

/**
 * Says whether the library stays correct across `events`. For the two `VM` kinds it does, with
 * or without reports, since it does not rely on them. Other kinds get `UCS_ERR_UNSUPPORTED`.
 */
ucs_status_t ucm_test_events(int events);

/** As `ucm_test_events`, for those of `events` that the program has promised to report. */
ucs_status_t ucm_test_external_events(int events);

/** Reports memory that has been mapped. It is re-entrant and does not allocate. */
void ucm_vm_mmap(void *addr, size_t length);

/** Reports memory that is about to be unmapped. It is re-entrant and does not allocate. */
void ucm_vm_munmap(void *addr, size_t length);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
