//! The functions of `ucp.h`, one file for each C object.

mod config;
