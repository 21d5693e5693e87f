//! The C boundary of Ferrolane: conversion and nothing else.

pub mod abi;
mod ucp;
