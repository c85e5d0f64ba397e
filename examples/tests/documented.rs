//! The manual passes the examples only options that they have.

use std::path::Path;
use std::process::Command;

#[test]
fn every_option_in_the_manual_is_known() {
    let folder = Path::new(env!("CARGO_BIN_EXE_conv")).parent().unwrap();
    let mut checked = 0;
    for words in doc_checks::documented_commands(&["cargo", "run"]) {
        let after = |word: &str| Some(&words[words.iter().position(|each| each == word)? + 1..]);
        if let (Some([package, ..]), Some([program, ..]), Some(arguments)) =
            (after("-p"), after("--bin"), after("--"))
            && package == "examples"
        {
            // clap refuses a bad option before it reaches `--help`, which keeps the program from running.
            let mut command = Command::new(folder.join(program));
            let output = command.args(arguments).arg("--help").output().unwrap();
            let error = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "{words:?}: {error}");
            checked += 1;
        }
    }
    assert!(checked > 0, "the manual runs no example");
}
