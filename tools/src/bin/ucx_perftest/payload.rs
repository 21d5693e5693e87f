//! Where a message lies in memory, and the contents by which `--check` knows it.

use std::ops::Range;

use anyhow::{Result, bail, ensure};

use crate::catalog::{Operation, Test};

#[derive(Clone)]
pub struct Shape {
    pub entries: Vec<Range<usize>>,
    pub is_list: bool,
}

impl Shape {
    pub fn whole(length: usize) -> Shape {
        Shape { is_list: false, ..Shape::list(&[length], 0) }
    }

    pub fn list(sizes: &[usize], stride: usize) -> Shape {
        let place = |next: &mut usize, &size: &usize| {
            let start = std::mem::replace(next, *next + stride.max(size));
            Some(start..start + size)
        };
        Shape { entries: sizes.iter().scan(0, place).collect(), is_list: true }
    }

    /// The memory that it spans, and at least a word.
    pub fn extent(&self) -> usize {
        self.entries.last().map_or(0, |last| last.end).max(size_of::<u64>())
    }

    /// Each entry, with its offset in the message.
    pub fn pieces(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.entries.iter().scan(0, |offset, entry| {
            Some((std::mem::replace(offset, *offset + entry.len()), entry.clone()))
        })
    }

    pub fn fill(&self, memory: &mut [u8], message: u64) {
        self.pieces().for_each(|(offset, entry)| fill(&mut memory[entry], message, offset));
    }

    pub fn verify(&self, memory: &[u8], message: u64) -> Result<()> {
        self.pieces().try_for_each(|(offset, entry)| verify(&memory[entry], message, offset))
    }
}

fn expected(message: u64, offset: usize) -> u8 {
    let mixed =
        (message.rotate_left(32) ^ offset as u64 ^ 0x5bd1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed >> 56) as u8
}

pub fn fill(bytes: &mut [u8], message: u64, offset: usize) {
    bytes.iter_mut().zip(offset..).for_each(|(byte, at)| *byte = expected(message, at));
}

pub fn verify(bytes: &[u8], message: u64, offset: usize) -> Result<()> {
    match bytes.iter().zip(offset..).find(|&(&byte, at)| byte != expected(message, at)) {
        Some((byte, at)) => {
            bail!(
                "bad data in message {message}: byte {at} is {byte}, not {}",
                expected(message, at)
            )
        }
        None => Ok(()),
    }
}

/// The last byte of a put that is waited for. It is never what was there before.
#[inline]
pub fn marker(message: u64) -> u8 {
    (message % 255) as u8 + 1
}

/// A value as an atomic operation of `width` bytes takes it.
#[inline]
pub fn word(value: u64, width: usize) -> [u8; 8] {
    let mut bytes = value.to_ne_bytes();
    if width == 4 {
        bytes[..4].copy_from_slice(&(value as u32).to_ne_bytes());
    }
    bytes
}

/// Every atomic test counts: its operation number n finds n, and leaves n + 1.
pub fn verify_count(bytes: &[u8], count: u64) -> Result<()> {
    let wanted = &word(count, bytes.len())[..bytes.len()];
    ensure!(bytes == wanted, "bad data after {count} atomic operations: the word is {bytes:02x?}");
    Ok(())
}

/// What a target's memory holds after `count` one-sided operations. Gets all read message 0.
pub fn verify_target(test: Test, memory: &[u8], count: u64) -> Result<()> {
    match test.operation {
        Operation::Put if !test.ping_pong => verify(memory, count - 1, 0),
        operation if operation.is_atomic() => verify_count(memory, count),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_holds_the_same_message_as_one_buffer() {
        let (list, mut memory) = (Shape::list(&[3, 0, 5], 8), [0; 21]);
        list.fill(&mut memory, 7);
        let joined = [&memory[..3], &memory[16..]].concat();
        assert!(Shape::whole(8).verify(&joined, 7).is_ok());
        assert!(Shape::whole(8).verify(&joined, 8).is_err());
        assert_eq!((list.extent(), &memory[3..16]), (21, &[0; 13][..]));
    }
}
