//! The fuzzer's command line.

use std::{env, process::ExitCode};

use clap::{Parser, Subcommand};
use fuzz::{Campaign, Mode, Soak};

/// Compares cudnn-safe on the GPU with its CPU reference, on random cases.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    campaign: Campaign,
    #[command(flatten)]
    mode: Mode,
    /// Run the cases that arrive on standard input.
    #[arg(long, hide = true)]
    worker: bool,
}

#[derive(Subcommand)]
enum Command {
    Soak(Soak),
}

fn main() -> anyhow::Result<ExitCode> {
    let Arguments { command, campaign, mode, worker } = Arguments::parse();
    if let Some(Command::Soak(soak)) = command {
        env_logger::init();
        return soak.run().map(|()| ExitCode::SUCCESS);
    }
    if worker {
        return fuzz::serve(mode).map(|()| ExitCode::SUCCESS);
    }
    let mut worker = vec![env::current_exe()?.into(), "--worker".into()];
    worker.extend(env::args_os().skip(1));
    let report = campaign.run(&worker)?;
    print!("{report}");
    Ok(if report.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
