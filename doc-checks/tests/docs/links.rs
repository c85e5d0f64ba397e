//! Links lead somewhere, and every page can be found. Links to other sites are not followed.

use std::fs;

use doc_checks::{Page, checkout, pages};
use walkdir::{DirEntry, WalkDir};

use crate::assert_none;

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut faults = Vec::new();
    for page in pages() {
        let broken = page.links.iter().filter(|link| !resolves(&page.path, link));
        faults.extend(broken.map(|link| format!("{}: {link} leads nowhere", page.path)));
    }
    assert_none(faults);
}

#[test]
fn a_missing_file_or_heading_is_a_broken_link() {
    for link in ["none.md", "safety.md#none", "#none", "../examples#none"] {
        assert!(!resolves("docs/setup.md", link), "{link}");
    }
}

#[test]
fn both_readmes_link_to_every_page() {
    let (manual, others): (Vec<_>, Vec<_>) =
        pages().into_iter().partition(|page| page.path.starts_with("docs/"));
    for name in ["README.md", "README.ja.md"] {
        let readme = others.iter().find(|page| page.path == name).unwrap();
        let missing = manual.iter().filter(|page| !readme.links.contains(&page.path));
        assert_none(missing.map(|page| format!("{name} has no link to {}", page.path)));
    }
}

#[test]
fn every_page_that_a_source_file_names_exists() {
    let is_source = |entry: &DirEntry| {
        let is_build_output = entry.path().join("CACHEDIR.TAG").exists();
        !is_build_output && entry.file_name() != ".git" && entry.file_name() != "doc-checks"
    };
    let (mut named, mut faults) = (0, Vec::new());
    for entry in WalkDir::new(checkout()).into_iter().filter_entry(is_source).map(Result::unwrap) {
        let path = entry.path();
        if !path.extension().is_some_and(|end| ["rs", "py", "sh"].iter().any(|known| end == *known))
        {
            continue;
        }
        let text = fs::read_to_string(path).unwrap();
        let words = text.split(|c: char| !c.is_alphanumeric() && !"/.#_-".contains(c));
        let links = words.map(|word| word.trim_start_matches("../").trim_end_matches('.'));
        for link in links.filter(|link| link.starts_with("docs/") && link.contains(".md")) {
            named += 1;
            if !resolves("README.md", link) {
                faults.push(format!("{}: {link} leads nowhere", path.display()));
            }
        }
    }
    assert!(named > 0, "no source file was read");
    assert_none(faults);
}

/// Whether `link` works on the page at the path `from`.
fn resolves(from: &str, link: &str) -> bool {
    if link.starts_with("https://") {
        return true;
    }
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let from = checkout().join(from);
    let target = if file.is_empty() { from } else { from.parent().unwrap().join(file) };
    if anchor.is_empty() {
        return target.exists();
    }
    let has_anchor = |text: String| Page::parse(file, &text).anchors.iter().any(|a| a == anchor);
    fs::read_to_string(target).is_ok_and(has_anchor)
}
