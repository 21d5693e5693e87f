//! The link by which callers chain their structures.

/// A member of a circular, doubly linked list. The head is one too.
#[repr(C)]
pub struct ucs_list_link {
    pub prev: *mut ucs_list_link,
    pub next: *mut ucs_list_link,
}
pub type ucs_list_link_t = ucs_list_link;
