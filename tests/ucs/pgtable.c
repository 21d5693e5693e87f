/* The page table, beside a plain array that does the same job. */
#include "check.h"

#include <ucs/datastruct/pgtable.h>

enum { COUNT = 64, SPACE = 512, UNIT = UCS_PGT_ADDR_ALIGN };

static ucs_pgtable_t table;
static ucs_pgt_region_t regions[COUNT];
static int is_inserted[COUNT], visits[COUNT];

static ucs_pgt_dir_t *dir_alloc(const ucs_pgtable_t *owner)
{
    CHECK(owner == &table);
    return malloc(sizeof(ucs_pgt_dir_t));
}

static void dir_release(const ucs_pgtable_t *owner, ucs_pgt_dir_t *dir)
{
    CHECK(owner == &table);
    free(dir);
}

static void visit(const ucs_pgtable_t *owner, ucs_pgt_region_t *region, void *arg)
{
    CHECK(owner == &table && arg == visits);
    visits[region - regions]++;
}

static int touches(int index, ucs_pgt_addr_t first, ucs_pgt_addr_t last)
{
    return is_inserted[index] && regions[index].start <= last && first < regions[index].end;
}

static ucs_pgt_region_t *any_touching(ucs_pgt_addr_t first, ucs_pgt_addr_t last)
{
    for (int i = 0; i < COUNT; i++) {
        if (touches(i, first, last)) {
            return &regions[i];
        }
    }
    return NULL;
}

static void check_visits(ucs_pgt_addr_t first, ucs_pgt_addr_t last)
{
    for (int i = 0; i < COUNT; i++) {
        CHECK(visits[i] == touches(i, first, last));
        visits[i] = 0;
    }
}

static ucs_pgt_addr_t random_address(void)
{
    return 0x7f0000000000 + (ucs_pgt_addr_t)(rand() % SPACE) * UNIT;
}

static void insert_or_remove(int index)
{
    ucs_pgt_region_t *region = &regions[index];

    if (is_inserted[index]) {
        CHECK(ucs_pgtable_remove(&table, region) == UCS_OK);
        CHECK(ucs_pgtable_remove(&table, region) == UCS_ERR_NO_ELEM);
        is_inserted[index] = 0;
        return;
    }
    region->start = random_address();
    region->end = region->start + (ucs_pgt_addr_t)(1 + rand() % 20) * UNIT;
    int fits = any_touching(region->start, region->end - 1) == NULL;
    CHECK(ucs_pgtable_insert(&table, region) == (fits ? UCS_OK : UCS_ERR_ALREADY_EXISTS));
    is_inserted[index] = fits;
}

int main(void)
{
    CHECK(ucs_pgtable_init(&table, dir_alloc, dir_release) == UCS_OK);
    CHECK(ucs_pgtable_lookup(&table, 0) == NULL);
    CHECK(ucs_pgtable_insert(&table, &(ucs_pgt_region_t){32, 32}) == UCS_ERR_INVALID_PARAM);
    CHECK(ucs_pgtable_insert(&table, &(ucs_pgt_region_t){8, 32}) == UCS_ERR_INVALID_PARAM);

    for (int step = 0; step < 5000; step++) {
        insert_or_remove(rand() % COUNT);

        ucs_pgt_addr_t first = random_address() - step % 2, last = first + rand() % (40 * UNIT);
        CHECK(ucs_pgtable_lookup(&table, first) == any_touching(first, first));
        ucs_pgtable_search_range(&table, first, last, visit, visits);
        check_visits(first, last);
    }

    unsigned count = 0;
    for (int i = 0; i < COUNT; i++) {
        count += is_inserted[i];
    }
    CHECK(count > 0 && ucs_pgtable_num_regions(&table) == count);
    ucs_pgtable_purge(&table, visit, visits);
    check_visits(0, ~0UL);
    CHECK(ucs_pgtable_num_regions(&table) == 0);
    ucs_pgtable_cleanup(&table);
    return 0;
}
