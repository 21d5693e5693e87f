//! The outcome of an operation.

use core::ffi::CStr;
use core::fmt;

/// A `ucs_status_t`. It is no enum, because callers and peers may hand in any byte.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub i8);

pub type Result<T = ()> = core::result::Result<T, Status>;

macro_rules! statuses {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        impl Status {
            $(pub const $name: Status = Status($code);)*

            /// The text that programs match on, or `None` for a code without a name.
            pub const fn text(self) -> Option<&'static CStr> {
                match self.0 {
                    $($code => Some($text),)*
                    _ => None,
                }
            }
        }
    };
}

statuses! {
    OK = 0, c"Success";
    IN_PROGRESS = 1, c"Operation in progress";
    NO_MESSAGE = -1, c"No pending message";
    NO_RESOURCE = -2, c"No resources are available to initiate the operation";
    IO_ERROR = -3, c"Input/output error";
    NO_MEMORY = -4, c"Out of memory";
    INVALID_PARAM = -5, c"Invalid parameter";
    UNREACHABLE = -6, c"Destination is unreachable";
    INVALID_ADDR = -7, c"Address not valid";
    NOT_IMPLEMENTED = -8, c"Function not implemented";
    MESSAGE_TRUNCATED = -9, c"Message truncated";
    NO_PROGRESS = -10, c"No progress";
    BUFFER_TOO_SMALL = -11, c"Provided buffer is too small";
    NO_ELEM = -12, c"No such element";
    SOME_CONNECTS_FAILED = -13, c"Failed to connect some of the requested endpoints";
    NO_DEVICE = -14, c"No such device";
    BUSY = -15, c"Device is busy";
    CANCELED = -16, c"Request canceled";
    SHMEM_SEGMENT = -17, c"Shared memory error";
    ALREADY_EXISTS = -18, c"Element already exists";
    OUT_OF_RANGE = -19, c"Index out of range";
    TIMED_OUT = -20, c"Operation timed out";
    EXCEEDS_LIMIT = -21, c"User-defined limit was reached";
    UNSUPPORTED = -22, c"Unsupported operation";
    REJECTED = -23, c"Operation rejected by remote peer";
    NOT_CONNECTED = -24, c"Endpoint is not connected";
    CONNECTION_RESET = -25, c"Connection reset by remote peer";
    ENDPOINT_TIMEOUT = -80, c"Endpoint timeout";
}

impl Status {
    /// The lowest code that C callers still recognise as an error inside a pointer.
    const LAST: i8 = -100;

    pub const fn is_error(self) -> bool {
        self.0 < 0
    }

    pub const fn result(self) -> Result {
        if self.is_error() { Err(self) } else { Ok(()) }
    }

    /// A final status from a peer or a callback. Anything else becomes `IO_ERROR`.
    pub const fn final_from(code: i8) -> Status {
        if code <= 0 && code > Self::LAST { Status(code) } else { Status::IO_ERROR }
    }
}

impl From<Result> for Status {
    fn from(result: Result) -> Status {
        result.err().unwrap_or(Status::OK)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.text().and_then(|text| text.to_str().ok()) {
            Some(text) => f.write_str(text),
            None => write!(f, "Unknown error {}", self.0),
        }
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl core::error::Error for Status {}
