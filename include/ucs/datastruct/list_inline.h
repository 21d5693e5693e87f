/* The macros and inline functions of list.h. */

#ifndef UCS_DATASTRUCT_LIST_INLINE_H
#define UCS_DATASTRUCT_LIST_INLINE_H

#include <ucs/datastruct/list.h>

/** Defines an empty list. */
#define UCS_LIST_HEAD(head) ucs_list_link_t head = {&head, &head}

static inline void ucs_list_add_tail(ucs_list_link_t *head, ucs_list_link_t *link)
{
    link->next = head;
    link->prev = head->prev;
    link->prev->next = head->prev = link;
}

static inline void ucs_list_del(ucs_list_link_t *link)
{
    link->next->prev = link->prev;
    link->prev->next = link->next;
}

#endif
