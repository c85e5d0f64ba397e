//! Reads the READMEs and the manual, for the tests that hold them to the code.
//!
//! The Rust blocks are this crate's doctests, and `tests/docs` checks the other blocks and the
//! links. Each program with a command line has a test that parses its [`documented_commands`].

#[cfg(doctest)]
mod doctests;
mod page;

use std::path::Path;

pub use self::page::{Block, Page, pages};

/// The root of this checkout.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this crate is in a workspace")
}

/// The words of each command in the shell blocks that starts with the words of `program`.
///
/// # Panics
/// If there is none, since a test of them would then prove nothing.
pub fn documented_commands(program: &[&str]) -> Vec<Vec<String>> {
    let blocks = pages().into_iter().flat_map(|page| page.blocks);
    let mut commands: Vec<_> = blocks.flat_map(|block| block.commands()).collect();
    commands.retain(|words| words.iter().take(program.len()).eq(program));
    assert!(!commands.is_empty(), "the manual never runs {program:?}");
    commands
}
