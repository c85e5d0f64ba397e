//! `cudnn-onnx inspect`.

use std::{fmt::Display, path::PathBuf};

use anyhow::Result;
use cudnn_onnx::{OnnxFile, Unsupported};

#[derive(clap::Args)]
pub(crate) struct Inspect {
    /// The ONNX file
    model: PathBuf,
    /// Print the graph for Graphviz instead, as in `cudnn-onnx inspect MODEL --dot | dot -Tsvg`
    #[arg(long)]
    dot: bool,
}

impl Inspect {
    pub(crate) fn report(self) -> Result<String> {
        let file = cudnn_onnx::load(self.model)?;
        if self.dot {
            return Ok(file.to_dot());
        }
        let operators = file.operators().into_iter();
        let operators =
            operators.map(|(name, count)| format!("{count:>5} {}", name.escape_debug()));
        let unsupported = unsupported(&file)?;
        let verdict = if unsupported.is_empty() { "every node is supported\n" } else { "" };
        Ok([
            format!("opset {}, written by {:?}\n", file.opset(), file.producer()),
            section("inputs", file.inputs()),
            section("inputs whose values decide shapes", file.shape_inputs()),
            section("outputs", file.outputs()),
            section("operators", operators),
            section("unsupported", unsupported),
            verdict.into(),
        ]
        .concat())
    }
}

/// Where the file fixes all shapes, making the net tells more: which branches are taken, and what
/// passes a limit.
fn unsupported(file: &OnnxFile) -> Result<Vec<Unsupported>> {
    if !file.has_fixed_shapes() || !file.shape_inputs().is_empty() {
        return Ok(file.unsupported());
    }
    match file.net([]) {
        Ok(_) => Ok(Vec::new()),
        Err(error) if error.unsupported().is_empty() => Err(error.into()),
        Err(error) => Ok(error.unsupported().to_vec()),
    }
}

/// Nothing, if it has no lines.
fn section(title: &str, lines: impl IntoIterator<Item = impl Display>) -> String {
    let lines: String = lines.into_iter().map(|line| format!("  {line}\n")).collect();
    if lines.is_empty() { lines } else { format!("{title}\n{lines}") }
}
