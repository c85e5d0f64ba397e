//! The steps that hold today's crates to the promises of the first release.

mod listing;
mod old_tests;

use std::process::Command;

use anyhow::{Result, ensure};

pub(crate) use self::{listing::check as api, old_tests::run as tests};
use crate::cargo::{cargo, target_dir};
use crate::process::{Run, command, root};

/// The commit that is 0.1.0.
const FIRST_RELEASE: &str = "84b661d9d2059b27834ae04a7eb7b54d266a994c";

/// Has the first release's command fill a store, and today's open it.
pub(crate) fn store() -> Result<()> {
    require_history()?;
    let target = target_dir()?;
    let prefix = target.join("first-release/command");
    cargo("install cuda-locate --features cli --debug --locked --rev")
        .args([FIRST_RELEASE, "--git", &format!("file://{}", root().display())])
        .arg("--root")
        .arg(&prefix)
        .arg("--target-dir")
        .arg(target)
        .run()?;
    cargo("test -p cuda-locate --features cli --test old_store")
        .env("OLD_CUDA_LOCATE", prefix.join("bin/cuda-locate"))
        .run()
}

/// git with `arguments`, in a checkout that is known to have the first release.
fn git(arguments: &str) -> Result<Command> {
    require_history().map(|()| command("git", arguments))
}

fn require_history() -> Result<()> {
    ensure!(
        command("git", "cat-file -e").arg(FIRST_RELEASE).works(),
        "this checkout lacks the first release, commit {FIRST_RELEASE}\n  \
         fix: `git fetch --unshallow`, or clone the repository with its history"
    );
    Ok(())
}
