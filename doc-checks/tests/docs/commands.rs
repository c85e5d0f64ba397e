//! Each documented command, as far as it can be checked without running it.

use doc_checks::checkout;

use crate::{cargo, read};

/// Other projects' programs. Only the quoting of their command lines is checked.
const FOREIGN: &[&str] = &["curl", "git", "scp", "srun", "ssh", "torchrun"];

pub(crate) fn check(words: &[String]) -> Result<(), String> {
    match Vec::from_iter(words.iter().map(String::as_str)).as_slice() {
        // Each of these has a test that gives its own parser the `documented_commands`.
        ["cuda-locate" | "cudnn-onnx", ..] | ["cargo", "xtask", ..] => Ok(()),
        ["cargo", arguments @ ..] => cargo::check_command(arguments),
        ["run.sh" | "bundle/run.sh", part, ..] => {
            match read("xtask/run.sh").contains(&format!("\nrun_{part}() {{")) {
                true => Ok(()),
                false => Err(format!("run.sh has no part `{part}`")),
            }
        }
        ["python", script, ..] if checkout().join(script).is_file() => Ok(()),
        [program, ..] if FOREIGN.contains(program) => Ok(()),
        _ => Err(format!("`{}` is no command that {} knows", words.join(" "), file!())),
    }
}
