/* Pools of equal objects. A pool is not thread-safe.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_DATASTRUCT_MPOOL_H
#define UCS_DATASTRUCT_MPOOL_H

#include <ucs/sys/string.h>
#include <ucs/type/status.h>
#include <stddef.h>

struct ucs_mpool_ops;

struct ucs_mpool;

/** The word before each object. */
union ucs_mpool_elem {
    /** While the object is free. */
    union ucs_mpool_elem *next;
    /** While it is in use. */
    struct ucs_mpool *mpool;
};

typedef union ucs_mpool_elem ucs_mpool_elem_t;

/** The start of each block that `chunk_alloc` provided. */
struct ucs_mpool_chunk {
    struct ucs_mpool_chunk *next;
    void *elems;
    unsigned int num_elems;
};

typedef struct ucs_mpool_chunk ucs_mpool_chunk_t;

/** What a pool needs only to grow and to end. Sizes and offsets include the `ucs_mpool_elem_t`. */
struct ucs_mpool_data {
    size_t elem_size;
    size_t alignment;
    size_t align_offset;
    double grow_factor;
    size_t max_chunk_size;
    unsigned int elems_per_chunk;
    /** How many more objects the pool may make. */
    unsigned int quota;
    int malloc_safe;
    ucs_mpool_elem_t *tail;
    ucs_mpool_chunk_t *chunks;
    const struct ucs_mpool_ops *ops;
    char *name;
};

typedef struct ucs_mpool_data ucs_mpool_data_t;

/** A pool. It must not move between `ucs_mpool_init` and `ucs_mpool_cleanup`. */
struct ucs_mpool {
    ucs_mpool_elem_t *freelist;
    ucs_mpool_data_t *data;
};

/** Provides at least `*size_p` bytes, and may raise that number. */
typedef ucs_status_t (*ucs_mpool_chunk_alloc_func_t)(struct ucs_mpool *mp,
                                                     size_t *size_p,
                                                     void **chunk_p);

typedef void (*ucs_mpool_chunk_release_func_t)(struct ucs_mpool *mp, void *chunk);

/** Runs once for each object, when its chunk is added. */
typedef void (*ucs_mpool_obj_init_func_t)(struct ucs_mpool *mp, void *obj, void *chunk);

/** Runs for each object that is free when the pool ends. */
typedef void (*ucs_mpool_obj_cleanup_func_t)(struct ucs_mpool *mp, void *obj);

/** Ferrolane never calls it. */
typedef void (*ucs_mpool_obj_str_func_t)(struct ucs_mpool *mp, void *obj, ucs_string_buffer_t *strb);

/** A pool's callbacks, of which the first two are mandatory. They must outlive the pool. */
struct ucs_mpool_ops {
    ucs_mpool_chunk_alloc_func_t chunk_alloc;
    ucs_mpool_chunk_release_func_t chunk_release;
    ucs_mpool_obj_init_func_t obj_init;
    ucs_mpool_obj_cleanup_func_t obj_cleanup;
    ucs_mpool_obj_str_func_t obj_str;
};

typedef struct ucs_mpool_ops ucs_mpool_ops_t;

/** Arguments for making a pool. Start from `ucs_mpool_params_reset`. */
struct ucs_mpool_params {
    /** Bytes for the caller's own use, at `ucs_mpool_priv`. */
    size_t priv_size;
    size_t elem_size;
    /** The byte of each object that is to be aligned. */
    size_t align_offset;
    /** A power of two. */
    size_t alignment;
    int malloc_safe;
    unsigned int elems_per_chunk;
    size_t max_chunk_size;
    unsigned int max_elems;
    /** Each chunk holds this many times the objects of the one before. */
    double grow_factor;
    const ucs_mpool_ops_t *ops;
    const char *name;
};

typedef struct ucs_mpool_params ucs_mpool_params_t;

typedef struct ucs_mpool ucs_mpool_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** Sets every parameter to its default. `elem_size` and `ops` are then still to be set. */
void ucs_mpool_params_reset(ucs_mpool_params_t *params);

/** Makes an empty pool. Chunks are added as objects are taken. */
ucs_status_t ucs_mpool_init(const ucs_mpool_params_t *params, ucs_mpool_t *mp);

/**
 * Ends a pool and gives back its chunks. With `leak_check`, objects still in use get a warning.
 */
void ucs_mpool_cleanup(ucs_mpool_t *mp, int leak_check);

/** Returns the `priv_size` bytes that belong to the caller. */
void *ucs_mpool_priv(ucs_mpool_t *mp);

/** Takes an object. Returns null at `max_elems`, or when no chunk can be had. */
void *ucs_mpool_get(ucs_mpool_t *mp);

/** Gives an object back to its pool, with its content untouched. Null is ignored. */
void ucs_mpool_put(void *obj);

/** A `chunk_alloc` that uses the heap. */
ucs_status_t ucs_mpool_chunk_malloc(ucs_mpool_t *mp, size_t *size_p, void **chunk_p);

/** The `chunk_release` for `ucs_mpool_chunk_malloc`. */
void ucs_mpool_chunk_free(ucs_mpool_t *mp, void *chunk);

/** A `chunk_alloc` that asks for transparent huge pages when a chunk fills at least one. */
ucs_status_t ucs_mpool_hugetlb_malloc(ucs_mpool_t *mp, size_t *size_p, void **chunk_p);

/** The `chunk_release` for `ucs_mpool_hugetlb_malloc`. */
void ucs_mpool_hugetlb_free(ucs_mpool_t *mp, void *chunk);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
