//! The table-driven parser with which UCC reads its own settings.
//!
//! A caller describes a structure by a table of fields, and each field names the functions of its
//! kind. Those functions are public, so callers build kinds of their own from them. Ferrolane's
//! own settings do not pass through here.
//!
//! Every function trusts the same things: strings are terminated, `buf` has room for `max` bytes,
//! values are of the function's kind, and `arg` is what that kind's macro supplies.

mod choice;
mod field;
mod list;
mod number;
mod options;
mod print;
mod switch;
mod table;
mod text;
mod value;
