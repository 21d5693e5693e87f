/* A map from addresses to regions that do not overlap.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_DATASTRUCT_PGTABLE_H
#define UCS_DATASTRUCT_PGTABLE_H

#include <ucs/config/types.h>
#include <ucs/type/status.h>

struct ucs_pgtable;

#define UCS_PGT_ADDR_SHIFT 4

/** Regions start and end at multiples of this. */
#define UCS_PGT_ADDR_ALIGN (1 << UCS_PGT_ADDR_SHIFT)

typedef unsigned long ucs_pgt_addr_t;

struct ucs_pgt_entry {
    ucs_pgt_addr_t value;
};

typedef struct ucs_pgt_entry ucs_pgt_entry_t;

/** What the callbacks of `ucs_pgtable_init` deal in. */
struct ucs_pgt_dir {
    ucs_pgt_entry_t entries[16];
    unsigned int count;
};

typedef struct ucs_pgt_dir ucs_pgt_dir_t;

typedef ucs_pgt_dir_t *(*ucs_pgt_dir_alloc_callback_t)(const struct ucs_pgtable *pgtable);

typedef void (*ucs_pgt_dir_release_callback_t)(const struct ucs_pgtable *pgtable,
                                               ucs_pgt_dir_t *pgdir);

/** A table of regions. It is not thread-safe, and only `num_regions` is for the caller to read. */
struct ucs_pgtable {
    ucs_pgt_entry_t root;
    ucs_pgt_addr_t base;
    ucs_pgt_addr_t mask;
    unsigned int shift;
    unsigned int num_regions;
    ucs_pgt_dir_alloc_callback_t pgd_alloc_cb;
    ucs_pgt_dir_release_callback_t pgd_release_cb;
};

typedef struct ucs_pgtable ucs_pgtable_t;

/**
 * The addresses from `start` up to, but without, `end`. It must not move while it is in a table.
 */
struct ucs_pgt_region {
    ucs_pgt_addr_t start;
    ucs_pgt_addr_t end;
};

typedef struct ucs_pgt_region ucs_pgt_region_t;

/** Gets each region that a search or a purge finds. */
typedef void (*ucs_pgt_search_callback_t)(const struct ucs_pgtable *pgtable,
                                          ucs_pgt_region_t *region,
                                          void *arg);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** Makes an empty table. Its nodes come from the heap, so the two callbacks are never called. */
ucs_status_t ucs_pgtable_init(ucs_pgtable_t *pgtable,
                              ucs_pgt_dir_alloc_callback_t alloc_cb,
                              ucs_pgt_dir_release_callback_t release_cb);

/** Ends a table, with a warning if it still has regions. */
void ucs_pgtable_cleanup(ucs_pgtable_t *pgtable);

/** Adds a region. One that overlaps another gets `UCS_ERR_ALREADY_EXISTS`. */
ucs_status_t ucs_pgtable_insert(ucs_pgtable_t *pgtable, ucs_pgt_region_t *region);

/** Takes a region out. One that is not in the table gets `UCS_ERR_NO_ELEM`. */
ucs_status_t ucs_pgtable_remove(ucs_pgtable_t *pgtable, ucs_pgt_region_t *region);

/** Returns the region that holds `address`, or null. */
ucs_pgt_region_t *ucs_pgtable_lookup(const ucs_pgtable_t *pgtable, ucs_pgt_addr_t address);

/**
 * Calls `cb`, in rising order, for each region with an address between `from` and `to` inclusive.
 */
void ucs_pgtable_search_range(const ucs_pgtable_t *pgtable,
                              ucs_pgt_addr_t from,
                              ucs_pgt_addr_t to,
                              ucs_pgt_search_callback_t cb,
                              void *arg);

/** Empties the table, and then calls `cb` for each region that was in it. */
void ucs_pgtable_purge(ucs_pgtable_t *pgtable, ucs_pgt_search_callback_t cb, void *arg);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#define ucs_pgtable_num_regions(pgtable) ((pgtable)->num_regions)

#endif
