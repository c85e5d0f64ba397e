//! The READMEs and the manual against the checkout. `docs/checks.md` says how each block is held.

mod blocks;
mod cargo;
mod commands;
mod links;

use std::fs;

use doc_checks::checkout;

/// The text of a file of the checkout.
fn read(path: &str) -> String {
    fs::read_to_string(checkout().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// Fails with all the faults at once, so that one run shows what to mend.
#[track_caller]
fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults = Vec::from_iter(faults);
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}
