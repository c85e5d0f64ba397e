//! Runs a table of steps to its end, and sums up.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::machine::{Machine, Need};

/// One row of a task's table.
pub(crate) struct Step {
    pub(crate) name: &'static str,
    pub(crate) needs: &'static [Need],
    pub(crate) run: fn(&Machine) -> Result<()>,
}

/// Which steps to run.
#[derive(clap::Args)]
pub(crate) struct Selection {
    /// Run only the steps of these names
    steps: Vec<String>,
    /// Leave out the steps of these names
    #[arg(long, value_name = "STEP", num_args = 1..)]
    skip: Vec<String>,
    /// Fail a step that lacks anything but a GPU
    #[arg(long)]
    strict: bool,
}

enum Outcome {
    Passed,
    NotRun(String),
}

pub(crate) fn run(machine: &Machine, steps: &[Step], selection: &Selection) -> Result<()> {
    let names: Vec<&str> = steps.iter().map(|step| step.name).collect();
    for name in selection.steps.iter().chain(&selection.skip) {
        ensure!(names.contains(&&**name), "no step `{name}`; there are: {}", names.join(", "));
    }
    let chosen = |step: &&Step| {
        let is_among = |names: &[String]| names.iter().any(|name| name == step.name);
        (selection.steps.is_empty() || is_among(&selection.steps)) && !is_among(&selection.skip)
    };

    let mut summary = String::new();
    let mut failed = Vec::new();
    for step in steps.iter().filter(chosen) {
        eprintln!("\n== {}", step.name);
        let start = Instant::now();
        let (verdict, detail) = match attempt(machine, step, selection.strict) {
            Ok(Outcome::Passed) => ("passed", format!("{} s", start.elapsed().as_secs())),
            Ok(Outcome::NotRun(reason)) => ("not run", reason),
            Err(error) => {
                failed.push(step.name);
                ("FAILED", format!("{error:#}"))
            }
        };
        eprintln!("{verdict}: {detail}");
        summary += &format!("{verdict:<8} {:<14} {detail}\n", step.name);
    }
    eprint!("\n== summary\n{summary}");
    ensure!(failed.is_empty(), "these steps failed: {}", failed.join(", "));
    Ok(())
}

fn attempt(machine: &Machine, step: &Step, strict: bool) -> Result<Outcome> {
    for &need in step.needs {
        if strict && !matches!(need, Need::Gpu) {
            machine.require(need)?;
        } else if let Some(reason) = machine.lacks(need)? {
            return Ok(Outcome::NotRun(reason));
        }
    }
    (step.run)(machine).map(|()| Outcome::Passed)
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    const STEPS: &[Step] = &[
        Step { name: "a", needs: &[], run: |_| bail!("broken") },
        Step { name: "b", needs: &[Need::Program("no-such-program")], run: |_| bail!("ran") },
        Step { name: "c", needs: &[], run: |_| bail!("broken") },
    ];

    fn error(steps: &[&str], strict: bool) -> Option<String> {
        let steps = steps.iter().map(|&name| name.into()).collect();
        let result =
            run(&Machine::default(), STEPS, &Selection { steps, skip: Vec::new(), strict });
        result.err().map(|error| error.to_string())
    }

    #[test]
    fn a_failure_does_not_stop_later_steps() {
        assert_eq!(error(&[], false).unwrap(), "these steps failed: a, c");
    }

    #[test]
    fn a_step_that_cannot_run_fails_only_when_strict() {
        assert_eq!(error(&["b"], false), None);
        assert_eq!(error(&["b"], true).unwrap(), "these steps failed: b");
    }

    #[test]
    fn a_skipped_step_does_not_run() {
        let selection = Selection { steps: Vec::new(), skip: vec!["a".into()], strict: false };
        let error = run(&Machine::default(), STEPS, &selection).unwrap_err();
        assert_eq!(error.to_string(), "these steps failed: c");
    }

    #[test]
    fn a_mistyped_name_is_no_success() {
        assert_eq!(error(&["d"], false).unwrap(), "no step `d`; there are: a, b, c");
    }
}
