/* Object pools, used as UCC uses them. */
#include "check.h"

#include <stdint.h>
#include <ucs/datastruct/mpool.h>

enum { SIZE = 100, MARK = 0x5a };

static int chunks, objects, refuse_chunks;

static ucs_status_t chunk_alloc(ucs_mpool_t *pool, size_t *size, void **chunk)
{
    if (refuse_chunks) {
        return UCS_ERR_NO_MEMORY;
    }
    chunks++;
    return ucs_mpool_hugetlb_malloc(pool, size, chunk);
}

static void chunk_release(ucs_mpool_t *pool, void *chunk)
{
    chunks--;
    ucs_mpool_hugetlb_free(pool, chunk);
}

static void object_init(ucs_mpool_t *pool, void *object, void *chunk)
{
    CHECK(pool != NULL && chunk < object);
    memset(object, MARK, SIZE);
    objects++;
}

static void object_cleanup(ucs_mpool_t *pool, void *object)
{
    CHECK(pool != NULL && ((unsigned char *)object)[SIZE - 1] == MARK);
    objects--;
}

static ucs_mpool_ops_t ops = {chunk_alloc, chunk_release, object_init, object_cleanup, NULL};

static ucs_mpool_params_t usual_params(void)
{
    ucs_mpool_params_t params;
    ucs_mpool_params_reset(&params);
    params.elem_size = SIZE;
    params.elems_per_chunk = 4;
    params.ops = &ops;
    params.name = "widgets";
    return params;
}

static void defaults(void)
{
    ucs_mpool_params_t params;
    memset(&params, 1, sizeof(params));
    ucs_mpool_params_reset(&params);
    CHECK(params.priv_size == 0 && params.align_offset == 0 && params.alignment == 64);
    CHECK(params.elems_per_chunk == 128 && params.max_chunk_size == 128 << 20);
    CHECK(params.max_elems == ~0U && params.grow_factor == 1.0 && params.ops == NULL);
}

static void objects_are_aligned_distinct_and_limited(size_t alignment, size_t offset)
{
    ucs_mpool_params_t params = usual_params();
    ucs_mpool_t pool;
    char *taken[10];

    params.alignment = alignment;
    params.align_offset = offset;
    params.max_elems = 10;
    params.priv_size = 32;
    CHECK(ucs_mpool_init(&params, &pool) == UCS_OK && chunks == 0);
    CHECK(pool.data->ops == &ops);
    memset(ucs_mpool_priv(&pool), 0xff, 32);

    for (int i = 0; i < 10; i++) {
        CHECK((taken[i] = ucs_mpool_get(&pool)) != NULL);
        CHECK((uintptr_t)(taken[i] + offset) % alignment == 0 && taken[i][0] == MARK);
        memset(taken[i], i, SIZE - 1);
    }
    CHECK(ucs_mpool_get(&pool) == NULL && objects == 10);

    ucs_mpool_put(taken[3]);
    CHECK(ucs_mpool_get(&pool) == taken[3]);
    for (int i = 0; i < 10; i++) {
        ucs_mpool_elem_t header;
        memcpy(&header, taken[i] - sizeof(header), sizeof(header));
        CHECK(header.mpool == &pool && taken[i][0] == i && taken[i][SIZE - 2] == i);
        ucs_mpool_put(taken[i]);
    }
    ucs_mpool_cleanup(&pool, 1);
    CHECK(chunks == 0 && objects == 0);
    CHECK_TEXT(logged(), "");
}

static void chunks_grow_up_to_their_limit(void)
{
    ucs_mpool_params_t params = usual_params();
    ucs_mpool_t pool;

    params.elem_size = 1 << 16;
    params.grow_factor = 2;
    params.max_chunk_size = 3 << 20;
    CHECK(ucs_mpool_init(&params, &pool) == UCS_OK);
    for (int i = 0; i < 200; i++) {
        char *object = ucs_mpool_get(&pool);
        CHECK(object != NULL);
        object[params.elem_size - 1] = 1;
    }
    CHECK(chunks >= 6 && chunks <= 8);
    ucs_mpool_cleanup(&pool, 0);
    CHECK(chunks == 0 && objects == 200);
    CHECK_TEXT(logged(), "");
}

static void failures_and_leaks_are_reported(void)
{
    ucs_mpool_params_t params = usual_params();
    ucs_mpool_t pool;

    CHECK(ucs_mpool_init(&params, &pool) == UCS_OK);
    refuse_chunks = 1;
    CHECK(ucs_mpool_get(&pool) == NULL && strstr(logged(), "widgets"));
    refuse_chunks = 0;
    CHECK(ucs_mpool_get(&pool) != NULL);
    ucs_mpool_cleanup(&pool, 1);
    CHECK(strstr(logged(), "widgets") && chunks == 0);

    params.alignment = 24;
    CHECK(ucs_mpool_init(&params, &pool) == UCS_ERR_INVALID_PARAM);
    params = usual_params();
    params.elem_size = 0;
    CHECK(ucs_mpool_init(&params, &pool) == UCS_ERR_INVALID_PARAM);
    params = usual_params();
    params.max_elems = 3;
    CHECK(ucs_mpool_init(&params, &pool) == UCS_ERR_INVALID_PARAM);
}

int main(void)
{
    logged();
    defaults();
    objects_are_aligned_distinct_and_limited(64, 0);
    objects_are_aligned_distinct_and_limited(4096, 24);
    objects_are_aligned_distinct_and_limited(16, 3);
    chunks_grow_up_to_their_limit();
    failures_and_leaks_are_reported();
    return 0;
}
