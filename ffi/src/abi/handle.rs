//! The objects that callers hold only by address.

/// The room for an object's name, with its terminating zero.
pub const UCP_ENTITY_NAME_MAX: usize = 32;

/// One instance of the library: its settings, transports and registered memory.
pub type ucp_context_h = *mut ucp_context;
#[repr(C)]
pub struct ucp_context([u8; 0]);

/// Settings from which a context is made.
pub type ucp_config_t = ucp_config;
#[repr(C)]
pub struct ucp_config([u8; 0]);

/// A progress engine with its own endpoints and receive queues.
pub type ucp_worker_h = *mut ucp_worker;
#[repr(C)]
pub struct ucp_worker([u8; 0]);

/// The bytes by which a worker is reached. They may be copied to any process.
pub type ucp_address_t = ucp_address;
#[repr(C)]
pub struct ucp_address([u8; 0]);

/// A connection from one worker to another.
pub type ucp_ep_h = *mut ucp_ep;
#[repr(C)]
pub struct ucp_ep([u8; 0]);

/// A socket address on which a worker takes clients.
pub type ucp_listener_h = *mut ucp_listener;
#[repr(C)]
pub struct ucp_listener([u8; 0]);

/// A client that waits to be accepted or rejected.
pub type ucp_conn_request_h = *mut ucp_conn_request;
#[repr(C)]
pub struct ucp_conn_request([u8; 0]);

/// A registered range of local memory.
pub type ucp_mem_h = *mut ucp_mem;
#[repr(C)]
pub struct ucp_mem([u8; 0]);

/// The right to reach a range of a peer's memory.
pub type ucp_rkey_h = *mut ucp_rkey;
#[repr(C)]
pub struct ucp_rkey([u8; 0]);

/// A tagged message that a probe has found.
pub type ucp_tag_message_h = *mut ucp_recv_desc;
#[repr(C)]
pub struct ucp_recv_desc([u8; 0]);

/// Part of the GPU device API, which Ferrolane does not offer.
pub type ucp_device_local_mem_list_h = *mut ucp_device_local_mem_list;
#[repr(C)]
pub struct ucp_device_local_mem_list([u8; 0]);

/// Part of the GPU device API, which Ferrolane does not offer.
pub type ucp_device_remote_mem_list_h = *mut ucp_device_remote_mem_list;
#[repr(C)]
pub struct ucp_device_remote_mem_list([u8; 0]);
