//! `cargo xtask lint`: every check that runs none of the project's code.

use anyhow::Result;

use crate::cargo::cargo;
use crate::generated::Mode;
use crate::machine::Machine;
use crate::machine::Need::{Libclang, Linux, Program, Wine};
use crate::process::{Run, command};
use crate::steps::Step;
use crate::{api, bindings, candle, python, wine};

pub(crate) const STEPS: &[Step] = &[
    Step { name: "format", needs: &[], run: |_| cargo("fmt --all --check").run() },
    Step { name: "clippy", needs: &[Libclang], run: clippy },
    Step { name: "wine-clippy", needs: &[Wine, Libclang], run: |_| wine::clippy() },
    Step { name: "candle", needs: &[Linux], run: candle::lint },
    Step { name: "rustdoc", needs: &[], run: rustdoc },
    Step {
        name: "bindings",
        needs: &[Libclang],
        run: |machine| bindings::run(machine, Mode::CHECK),
    },
    Step { name: "api", needs: &[], run: |_| api::run(Mode::CHECK) },
    Step { name: "ruff", needs: &[Program("ruff")], run: |_| python::ruff() },
    Step { name: "mypy", needs: &[Program("ruff"), Program("mypy")], run: |_| python::mypy() },
    Step { name: "scripts", needs: &[Program("shellcheck")], run: scripts },
    Step {
        name: "workflow",
        needs: &[Program("actionlint")],
        run: |_| command("actionlint", "").run(),
    },
];

/// As a user's program builds it, by default and with every feature: each compiles other code.
fn clippy(machine: &Machine) -> Result<()> {
    cargo("clippy -p cudnn-safe -p cudnn-sys -- -D warnings").run()?;
    cargo("clippy --workspace --all-targets --locked -- -D warnings").run()?;
    machine.cargo("clippy --workspace --all-targets --all-features -- -D warnings")?.run()
}

fn rustdoc(_: &Machine) -> Result<()> {
    cargo("doc --workspace --lib --no-deps").env("RUSTDOCFLAGS", "-D warnings").run()
}

fn scripts(_: &Machine) -> Result<()> {
    let scripts = command("git", "ls-files *.sh .ci").read()?;
    command("shellcheck", "").args(scripts.lines()).run()
}
