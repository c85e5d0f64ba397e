//! The `cuda-locate` command. Each subcommand has a module; `docs/command.md` is its manual.

// These macros panic on a full disk; `terminal` has the functions to use.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod doctor;
mod env;
mod install;
mod list;
mod prefix;
mod run;
mod search;
mod storage;
mod terminal;
mod uninstall;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

/// Finds CUDA and cuDNN, explains what is wrong with them, and installs them
#[derive(Debug, Parser)]
#[command(name = "cuda-locate", version)]
enum Command {
    /// Show what a build or a program would use, what is wrong, and how to fix it
    Doctor(doctor::Arguments),
    /// List every toolkit, cuDNN, NCCL and host compiler found, and what `install` has stored
    List,
    /// Print the variables that point other tools at the located CUDA and cuDNN
    Env(env::Arguments),
    /// Run a command with those variables set
    Run(run::Arguments),
    /// Fetch NVIDIA's CUDA and cuDNN wheels for this user, with no account and no root
    Install(install::Arguments),
    /// Remove what `install` fetched
    Uninstall(uninstall::Arguments),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[command(hide = true, subcommand)]
    DeepCheck(doctor::Probe),
}

fn main() -> ExitCode {
    if let Some(code) = cuda_locate::probe::serve() {
        return code;
    }
    let outcome = match Command::try_parse() {
        Ok(command) => dispatch(command),
        Err(usage) if usage.use_stderr() => usage.exit(),
        // clap would report success for a help that it could not write.
        Err(help) => terminal::written(help.print()).map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        terminal::report_error(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn dispatch(command: Command) -> Result<ExitCode> {
    match command {
        Command::Doctor(arguments) => return doctor::run(&arguments),
        Command::Run(arguments) => return run::run(&arguments),
        Command::List => list::run()?,
        Command::Env(arguments) => env::run(&arguments)?,
        Command::Install(arguments) => install::run(arguments)?,
        Command::Uninstall(arguments) => uninstall::run(&arguments)?,
        Command::Completions { shell } => completions(shell)?,
        Command::DeepCheck(probe) => probe.run()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    // The generator would offer hidden subcommands too.
    let all = Command::command();
    let shown = all.get_subcommands().filter(|subcommand| !subcommand.is_hide_set());
    let mut command =
        clap::Command::new("cuda-locate").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "cuda-locate", &mut script);
    terminal::write_data(&script)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn every_command_line_in_the_manual_is_accepted() {
        for words in doc_checks::documented_commands(&["cuda-locate"]) {
            let error = Command::try_parse_from(&words).err().map(|error| error.to_string());
            assert_eq!(error, None, "{words:?}");
        }
    }
}
