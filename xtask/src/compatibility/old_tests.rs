//! Builds the first release's examples and public tests on today's crates, and runs those that need
//! no GPU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{FIRST_RELEASE, git};
use crate::cargo::target_dir;
use crate::machine::Machine;
use crate::process::{Run, command, root};

/// What is taken from the first release, in place of today's.
const OLD_FOLDERS: &[&str] = &[
    "cuda-locate/tests/command",
    "cudnn-safe/tests/gpu",
    "cudnn-safe/tests/reference",
    "cudnn-sys/examples",
    "cudnn-sys/tests",
    "examples",
    "tests",
];

/// Those whose folder also holds tests that today's manifest names.
const OLD_FILES: &[&str] = &[
    "cuda-locate/tests/real_install.rs",
    "cuda-locate/tests/shells.rs",
    "cudnn-safe/tests/descriptions.rs",
    "cudnn-safe/tests/machines.rs",
];

/// One choice for all builds, so that each crate is built once.
const PACKAGES: &str = "-p cuda-locate -p cudnn-sys -p cudnn-safe -p examples -p tests \
                        --features cli,installed,gpu,oracle";

const TESTS: &[&str] = &[
    "bindings",
    "command",
    "descriptions",
    "kernels",
    "loader",
    "machines",
    "programs",
    "real_install",
    "reference",
];

pub(crate) fn run(machine: &Machine) -> Result<()> {
    let target = target_dir()?;
    let tree = mixed_tree(&target.join("first-release"))?;
    let cargo = |arguments: &str| -> Result<Command> {
        let mut cargo = machine.cargo(arguments)?;
        cargo.current_dir(&tree).env("CARGO_TARGET_DIR", &target);
        // With a wrapper, Cargo keeps this tree's crates apart from the checkout's, which have the
        // same names, and still shares their dependencies.
        cargo.env("RUSTC_WORKSPACE_WRAPPER", "env");
        Ok(cargo)
    };
    cargo(&format!("build {PACKAGES} --bins --example version --test gpu --test oracle"))?.run()?;

    let page = fs::read_to_string(root().join("docs/releasing.md"))?;
    cargo(&format!("test {PACKAGES} --no-fail-fast"))?
        .args(TESTS.iter().flat_map(|name| ["--test", name]))
        .args(["--", "--exact"])
        .args(exempt_tests(&page).flat_map(|name| ["--skip", name]))
        .run()?;
    cargo(&format!("test {PACKAGES} --test shells sh_and_bash"))?.run()?;
    cargo("test -p tests --features link --test link")?.run()
}

/// A copy of the working tree within `folder`, with the first release's tests and examples.
fn mixed_tree(folder: &Path) -> Result<PathBuf> {
    let (tree, archive) = (folder.join("tree"), folder.join("tests.tar"));
    if tree.exists() {
        fs::remove_dir_all(&tree)?;
    }
    let files = git("ls-files -z --cached --others --exclude-standard")?.read()?;
    for file in files.split_terminator('\0').map(Path::new) {
        let (from, to) = (root().join(file), tree.join(file));
        if from.is_file() && !OLD_FOLDERS.iter().any(|folder| file.starts_with(folder)) {
            fs::create_dir_all(to.parent().context("a file has a folder")?)?;
            fs::copy(from, to).with_context(|| format!("cannot copy {}", file.display()))?;
        }
    }
    let mut export = git("archive --output")?;
    export.arg(&archive).arg(FIRST_RELEASE).args(OLD_FOLDERS).args(OLD_FILES).run()?;
    command("tar", "-xf").arg(archive).current_dir(&tree).run()?;
    mend_fixture(&tree)?;
    Ok(tree)
}

/// The old tests' made-up libraries have ELF version 0. No loader takes that, and since the first
/// release the locator does not either.
fn mend_fixture(tree: &Path) -> Result<()> {
    let file = tree.join("cuda-locate/tests/command/sandbox.rs");
    let mended = fs::read_to_string(&file)?.replace(r"ELF\x02\x01", r"ELF\x02\x01\x01");
    Ok(fs::write(file, mended)?)
}

/// The tests that the page's table lists as `program::test`, by their names within their programs.
fn exempt_tests(page: &str) -> impl Iterator<Item = &str> {
    let cells = page.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` |"));
    cells.filter_map(|(path, _)| Some(path.split_once("::")?.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rows_that_begin_with_a_test_exempt_one() {
        let page = "| test | why |\n| `gpu::a::b` | `Cudnn::view` |\n| `Cargo.toml` | `c::d` |";
        assert_eq!(Vec::from_iter(exempt_tests(page)), ["a::b"]);
    }
}
