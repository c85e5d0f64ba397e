//! Cargo's command lines and manifests name only packages, features and targets that exist.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use doc_checks::checkout;
use serde_json::Value;

/// The packages of both workspaces.
static PACKAGES: LazyLock<Vec<Value>> = LazyLock::new(|| {
    [".", "cudnn-candle"].map(|folder| packages(&checkout().join(folder)).unwrap()).concat()
});

/// Has Cargo read `tables` as part of a user's manifest.
pub(crate) fn check_manifest(tables: &str) -> Result<(), String> {
    // The manual writes the repository's address as a placeholder in angle brackets.
    let tables = tables.replace("\"<", "\"file:///").replace(">\"", "\"");
    let header = "[package]\nname = \"user\"\nedition = \"2024\"\n[lib]\npath = \"lib.rs\"";
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("Cargo.toml"), format!("{header}\n[workspace]\n{tables}"))
        .unwrap();
    for dependency in items(&packages(folder.path())?[0]["dependencies"]) {
        let name = text(&dependency["name"]);
        let is_from_git = text(&dependency["source"]).starts_with("git+");
        if is_from_git {
            has_features(package(name)?, items(&dependency["features"]).iter().map(text))?;
        } else if package(name).is_ok() {
            return Err(format!("`{name}` must come from the repository"));
        }
    }
    Ok(())
}

/// Checks the words after `cargo`.
pub(crate) fn check_command(arguments: &[&str]) -> Result<(), String> {
    let arguments = arguments.split(|word| *word == "--").next().unwrap_or_default();
    let values = |option: &str| -> Vec<&str> {
        arguments.windows(2).filter(|pair| pair[0] == option).map(|pair| pair[1]).collect()
    };
    // In `cargo install --git URL NAME`, the package follows the address.
    let installed = arguments.windows(3).filter(|words| words[0] == "--git").map(|words| words[2]);
    let features = Vec::from_iter(values("--features").iter().flat_map(|list| list.split(',')));
    for name in ["-p", "--path"].into_iter().flat_map(values).chain(installed) {
        let package = package(name)?;
        has_features(package, features.iter().copied())?;
        for kind in ["bin", "test", "example", "bench"] {
            for target in values(&format!("--{kind}")) {
                has_target(package, kind, target, &features)?;
            }
        }
        if arguments[0] == "install" {
            has_target(package, "bin", name, &features)?;
        }
    }
    Ok(())
}

fn has_features<'a>(
    package: &Value,
    mut features: impl Iterator<Item = &'a str>,
) -> Result<(), String> {
    match features.find(|feature| package["features"].get(feature).is_none()) {
        Some(feature) => Err(format!("{} has no feature `{feature}`", package["name"])),
        None => Ok(()),
    }
}

fn has_target(package: &Value, kind: &str, name: &str, features: &[&str]) -> Result<(), String> {
    let is_it = |target: &&Value| target["kind"][0] == kind && target["name"] == name;
    let target = items(&package["targets"]).iter().find(is_it);
    let target = target.ok_or_else(|| format!("{} has no {kind} `{name}`", package["name"]))?;
    let is_on = |feature: &&str| features.iter().any(|given| enables(package, given, feature));
    match items(&target["required-features"]).iter().map(text).find(|feature| !is_on(feature)) {
        Some(feature) => Err(format!("`{name}` needs the feature `{feature}`")),
        None => Ok(()),
    }
}

fn enables(package: &Value, given: &str, feature: &str) -> bool {
    let implied = items(&package["features"][given]);
    given == feature || implied.iter().any(|next| enables(package, text(next), feature))
}

fn package(name: &str) -> Result<&'static Value, String> {
    let package = PACKAGES.iter().find(|package| package["name"] == name);
    package.ok_or_else(|| format!("there is no package `{name}`"))
}

/// The members of the workspace in `folder`, or Cargo's complaint.
fn packages(folder: &Path) -> Result<Vec<Value>, String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(folder);
    let output = cargo.output().unwrap();
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into_owned());
    }
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    Ok(items(&metadata["packages"]).to_vec())
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
