//! The fixed start of addresses, keys and handshakes. The C API passes the first two without a
//! length.
//!
//! The envelope has its own checksum, so its length is verified before any byte behind it is read.

use core::fmt;

use super::{Cursor, Filler, VERSION};

pub const ENVELOPE: usize = 12;
const CHECKED: usize = ENVELOPE - size_of::<u16>();

/// Why an address, a key or a handshake was refused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    Foreign,
    Version(u8),
    Damaged,
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Flaw::Foreign => f.write_str(
                "it was not made by Ferrolane (stock UCX has another format); \
                 run both sides on Ferrolane and pass the bytes unchanged",
            ),
            Flaw::Version(theirs) => write!(
                f,
                "it has wire version {theirs} and this library has {VERSION}; \
                 run both sides on the same release"
            ),
            Flaw::Damaged => {
                f.write_str("its checksum is wrong; pass all of its bytes, and unchanged")
            }
        }
    }
}

/// FNV-1a, in which a change to any one byte changes the result.
fn checksum(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0x811c_9dc5, |sum, &byte| (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// The low half has the same property, since the multiplier is odd.
fn short_checksum(bytes: &[u8]) -> u16 {
    checksum(bytes) as u16
}

/// Writes the envelope of `sealed`, whose body is in place behind it.
pub fn seal(magic: [u8; 3], sealed: &mut [u8]) {
    let (length, body) = (sealed.len() as u16, checksum(&sealed[ENVELOPE..]));
    let mut to = Filler(sealed);
    to.bytes(&magic);
    to.put(VERSION);
    to.put(length);
    to.put(body);
    let own = short_checksum(&sealed[..CHECKED]);
    Filler(&mut sealed[CHECKED..]).put(own);
}

fn fields(envelope: &[u8]) -> Option<(&[u8], u8, u16, u32, u16)> {
    let mut from = Cursor(envelope);
    Some((from.bytes(3)?, from.take()?, from.take()?, from.take()?, from.take()?))
}

/// The length of the whole value that starts with `envelope`.
pub fn sealed_length(magic: [u8; 3], envelope: &[u8]) -> Result<usize, Flaw> {
    let (found, version, length, _, own) = fields(envelope).ok_or(Flaw::Damaged)?;
    if found != magic {
        Err(Flaw::Foreign)
    } else if version != VERSION {
        Err(Flaw::Version(version))
    } else if own != short_checksum(&envelope[..CHECKED]) || usize::from(length) < ENVELOPE {
        Err(Flaw::Damaged)
    } else {
        Ok(length.into())
    }
}

/// Verifies the envelope and the body, and returns the body.
pub(super) fn open(magic: [u8; 3], sealed: &[u8]) -> Result<Cursor<'_>, Flaw> {
    let body = sealed.get(ENVELOPE..sealed_length(magic, sealed)?).ok_or(Flaw::Damaged)?;
    let intact = fields(sealed).is_some_and(|(.., sum, _)| sum == checksum(body));
    if intact { Ok(Cursor(body)) } else { Err(Flaw::Damaged) }
}
