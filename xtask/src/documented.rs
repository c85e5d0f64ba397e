//! The manual's `cargo xtask` lines against the parser and the tables of steps.

use clap::Parser;

use crate::{Task, lint, test};

#[test]
fn every_command_line_in_the_manual_is_accepted() {
    for words in doc_checks::documented_commands(&["cargo", "xtask"]) {
        let steps = match Task::try_parse_from(&words[1..]) {
            Ok(Task::Test(_)) => test::STEPS,
            Ok(Task::Lint(_)) => lint::STEPS,
            Ok(_) => continue,
            Err(error) => panic!("{words:?}: {error}"),
        };
        for name in words[3..].iter().filter(|word| !word.starts_with('-')) {
            assert!(steps.iter().any(|step| step.name == name), "{words:?}: no step `{name}`");
        }
    }
}
