/* A program that reports its own unmapping, as Open MPI does. */
#include "check.h"

#include <ucm/api/ucm.h>

static char memory[64], order[16];

static void on_unmap(ucm_event_type_t type, ucm_event_t *event, void *letter)
{
    CHECK(type == UCM_EVENT_VM_UNMAPPED && event->vm_unmapped.address == memory);
    strcat(order, letter);
    /* A handler that frees memory is reported on in turn. */
    if (event->vm_unmapped.size == 64 && *(char *)letter == 'a') {
        ucm_vm_munmap(memory, 32);
    }
}

static const char *calls_for(void (*report)(void *, size_t), size_t size)
{
    order[0] = '\0';
    report(memory, size);
    return order;
}

int main(void)
{
    char a[] = "a", b[] = "b";

    ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    CHECK(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 2000, on_unmap, b) == UCS_OK);
    CHECK(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 1000, on_unmap, a) == UCS_OK);
    CHECK_TEXT(calls_for(ucm_vm_munmap, 16), "ab");
    CHECK_TEXT(calls_for(ucm_vm_munmap, 64), "aabb");
    CHECK_TEXT(calls_for(ucm_vm_mmap, 16), "");

    ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, on_unmap, a);
    CHECK_TEXT(calls_for(ucm_vm_munmap, 16), "b");
    ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, on_unmap, b);
    CHECK_TEXT(calls_for(ucm_vm_munmap, 16), "");

    ucm_unset_external_event(UCM_EVENT_VM_UNMAPPED);
    CHECK(ucm_test_events(UCM_EVENT_VM_UNMAPPED) == UCS_OK);
    return 0;
}
