//! The C boundary of Ferrolane: conversion and nothing else.

pub mod abi;
mod c_string;
mod platform;
mod ucg;
mod ucm;
mod ucp;
mod ucs;
mod uct;
