//! The `cudnn-onnx` command. `docs/onnx.md` describes it.
#![forbid(unsafe_code)]

mod bench;
mod inspect;
mod job;
mod npy;
mod run;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::Parser;

/// Inspects, runs and times ONNX models.
#[derive(Parser)]
#[command(name = "cudnn-onnx", version)]
enum Command {
    /// List a model's inputs, outputs and operators, and what cannot run. It needs no GPU
    Inspect(inspect::Inspect),
    /// Run a model on tensors from files
    Run(run::Run),
    /// Time a model on the GPU
    Bench(bench::Bench),
}

fn main() -> ExitCode {
    let report = match Command::parse() {
        Command::Inspect(inspect) => inspect.report(),
        Command::Run(run) => run.report(),
        Command::Bench(bench) => bench.report(),
    };
    let printed = report.and_then(|text| match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    });
    match printed {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

/// Another library's error may quote a file, and a terminal obeys control characters.
fn printable(text: &str) -> String {
    let escape = |c: char| match c.is_control() && c != '\n' {
        true => c.escape_debug().to_string(),
        false => c.to_string(),
    };
    text.chars().map(escape).collect()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn every_command_line_in_the_manual_is_accepted() {
        for words in doc_checks::documented_commands(&["cudnn-onnx"]) {
            let error = Command::try_parse_from(&words).err().map(|error| error.to_string());
            assert_eq!(error, None, "{words:?}");
        }
    }
}
