//! Every code block has a check, which its tag chooses.

use doc_checks::{Block, Page, pages};
use serde_json::Value;

use crate::{assert_none, cargo, commands, read};

/// The files that include pages as doctests.
const DOCTESTS: &[&str] = &["doc-checks/src/doctests.rs", "cudnn-candle/src/lib.rs"];

/// Pages that show fragments, and the files that they quote. CI compiles or type-checks those.
const QUOTES: &[(&str, &str)] = &[
    ("docs/architecture.md", "cudnn-safe/src/ops/scale.rs"),
    ("docs/kernels.md", "examples/kernels/normalize.cu"),
    ("docs/kernels.md", "examples/src/kernels.rs"),
    ("docs/testing.md", "fuzz/src/operation/softmax.rs"),
    ("docs/testing.md", "tests/oracle/cases/indexing.py"),
];

/// Blocks that hold a diagram and no code, by their page and their first word.
const DIAGRAMS: &[(&str, &str)] =
    &[("docs/architecture.md", "cudnn-onnx,"), ("docs/command.md", "v1/")];

/// The only JSON in the manual is the doctor's report, which this file writes.
const REPORT: &str = "cuda-locate/src/bin/cuda-locate/doctor/json.rs";

#[test]
fn every_block_passes_the_check_for_its_language() {
    assert_none(pages().iter().flat_map(faults));
}

#[test]
fn a_block_that_is_wrong_or_has_no_check_is_a_fault() {
    for (tag, text) in [
        ("rust", "fn on_a_page_that_no_crate_includes() {}"),
        ("rust,ignore", "fn never_compiled() {}"),
        ("rs", "let quoted_from = nowhere;"),
        ("", "untagged"),
        ("text", "cuda-locate doctor"),
        ("bash", "cuda-locate doctor"),
        ("json", r#"{ "toolkit": { "no_such_field": 1 } }"#),
        ("toml", "[dependencies"),
        ("toml", "[dependencies]\ncudnn-sys = \"0.1\""),
        ("toml", "[dependencies]\ncudnn-safe = { git = \"<URL>\", features = [\"none\"] }"),
        ("sh", "unknown-program"),
        ("sh", "cargo run -p none"),
        ("sh", "A=1 cargo run -p examples --bin none"),
        ("sh", "cargo run -p examples --bin conv"),
        ("sh", "cargo install --path cuda-locate --features cli,none"),
        ("sh", "bundle/run.sh none"),
        ("sh", "python none.py"),
    ] {
        let page = Page::parse("docs/new.md", &format!("```{tag}\n{text}\n```"));
        assert_eq!(faults(&page).len(), 1, "{tag}: {text}");
    }
}

fn faults(page: &Page) -> Vec<String> {
    let describe = |block: &Block| {
        let fault = check(&page.path, block).err()?;
        Some(format!("{}: {fault}\n```{}\n{}```", page.path, block.tag, block.text))
    };
    page.blocks.iter().filter_map(describe).collect()
}

fn check(page: &str, block: &Block) -> Result<(), String> {
    let first_word = block.text.split_whitespace().next().unwrap_or_default();
    match block.tag.as_str() {
        "rust" | "rust,no_run" if is_doctest(page) => Ok(()),
        // rustdoc leaves `rs` alone, so a page of doctests can also quote a fragment.
        "rust" | "rs" | "cuda" | "python" => is_quoted(page, &block.text),
        "sh" => block.commands().iter().try_for_each(|words| commands::check(words)),
        "toml" => cargo::check_manifest(&block.text),
        "json" => {
            let report = serde_json::from_str(&block.text).map_err(|error| error.to_string())?;
            has_known_fields(&report, &read(REPORT))
        }
        "" | "text" if DIAGRAMS.contains(&(page, first_word)) => Ok(()),
        _ => Err(format!("nothing checks this block; see {}", file!())),
    }
}

fn is_doctest(page: &str) -> bool {
    let attribute = format!("#[doc = include_str!(\"../../{page}\")]");
    DOCTESTS.iter().any(|file| read(file).lines().any(|line| line == attribute))
}

fn is_quoted(page: &str, text: &str) -> Result<(), String> {
    let squeezed = |text: &str| String::from_iter(text.split_whitespace());
    let mut sources = QUOTES.iter().filter(|(quoting, _)| *quoting == page);
    match sources.any(|(_, source)| squeezed(&read(source)).contains(&squeezed(text))) {
        true => Ok(()),
        false => Err(format!("no doctest of {DOCTESTS:?}, and no quote that {} lists", file!())),
    }
}

fn has_known_fields(value: &Value, writer: &str) -> Result<(), String> {
    match value {
        Value::Array(items) => items.iter().try_for_each(|item| has_known_fields(item, writer)),
        Value::Object(fields) => fields.iter().try_for_each(|(name, value)| {
            match writer.contains(&format!("{name:?}:")) {
                true => has_known_fields(value, writer),
                false => Err(format!("the doctor's report has no field `{name}`")),
            }
        }),
        _ => Ok(()),
    }
}
