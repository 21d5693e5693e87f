//! The UCG types that cbindgen cannot express. C has them in `ucg/api/ucg_inline.h`.

use core::ffi::{c_int, c_void};

use super::ucg_collective_callback_t;

pub type ucg_group_member_distance_t = u8;
pub const UCG_GROUP_MEMBER_DISTANCE_SELF: ucg_group_member_distance_t = 0;
pub const UCG_GROUP_MEMBER_DISTANCE_HOST: ucg_group_member_distance_t = 15;
pub const UCG_GROUP_MEMBER_DISTANCE_LAST: ucg_group_member_distance_t = 255;

/// The address that stands for a buffer that is not there.
pub const FERROLANE_UCG_IN_PLACE: usize = 1;

/// Two bit-fields: 16 bits of modifiers, then 48 of root.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct ucg_collective_type_t(pub u64);

impl ucg_collective_type_t {
    /// The modifiers and the root.
    #[inline(always)]
    pub fn split(self) -> (u16, u64) {
        if cfg!(target_endian = "little") {
            (self.0 as u16, self.0 >> 16)
        } else {
            ((self.0 >> 48) as u16, self.0 << 16 >> 16)
        }
    }
}

/// One value for all members, or an array.
#[derive(Clone, Copy)]
#[repr(C)]
pub union OneOrEach<T: Copy> {
    pub one: T,
    pub each: *const T,
}

#[repr(C)]
pub struct ucg_collective_side {
    pub buf: *mut u8,
    pub count: OneOrEach<c_int>,
    pub dt_len: OneOrEach<usize>,
    pub dt_ext: *mut c_void,
    pub op_ext_or_displs: *mut c_void,
}

#[repr(C)]
pub struct ucg_collective_params_t {
    pub type_: ucg_collective_type_t,
    pub send: ucg_collective_side,
    pub recv: ucg_collective_side,
    pub comp_cb: ucg_collective_callback_t,
}
