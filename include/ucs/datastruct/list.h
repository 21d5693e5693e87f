/* Circular, doubly linked lists.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_DATASTRUCT_LIST_H
#define UCS_DATASTRUCT_LIST_H

#include <ucs/sys/compiler_def.h>
#include <stddef.h>

/** A member of a circular, doubly linked list. The head is one too. */
struct ucs_list_link {
    struct ucs_list_link *prev;
    struct ucs_list_link *next;
};

typedef struct ucs_list_link ucs_list_link_t;

#include <ucs/datastruct/list_inline.h>

#endif
