//! The C boundary of Ferrolane: conversion and nothing else. A board gets UCP alone.
#![cfg_attr(target_os = "none", no_std)]

pub mod abi;
mod c_string;
mod platform;
mod ucp;

#[cfg(not(target_os = "none"))]
mod ucg;
#[cfg(not(target_os = "none"))]
mod ucm;
#[cfg(not(target_os = "none"))]
mod ucs;
#[cfg(not(target_os = "none"))]
mod uct;
