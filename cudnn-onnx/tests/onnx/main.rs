//! The crate through its public API, on files that the tests write. What each operator computes is
//! checked by the scripts in `conformance`.

mod bad_files;
#[cfg(feature = "cli")]
mod command;
mod fuzz;
mod import;
mod precision;
mod training;
mod writer;
