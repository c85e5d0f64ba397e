//! Finds each item of the first release's API listings in today's, as it was or wider.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::{FIRST_RELEASE, git};
use crate::api;
use crate::process::Run;

const CRATES: [&str; 3] = ["cuda-locate", "cudnn-sys", "cudnn-safe"];

/// Words of a listing, and what may stand in their place with no harm to a caller.
const WIDENED: &[(&str, &str)] = &[
    // Every `Element` is `Storable`.
    ("cudnn_safe::Element", "cudnn_safe::Storable"),
    // The parameter of a derived `Hash`, and of a written one.
    ("__H", "H"),
    // No caller can name it.
    (
        "cudnn_safe::interop::buffer::sealed::Sealed",
        "cudnn_safe::backend::foreign_buffer::sealed::Sealed",
    ),
];

/// The starts of lines that have been rewritten, and the lines that together keep their promise.
const REWRITTEN: &[(&str, &[&str])] = &[(
    "pub trait cudnn_safe::Element: ",
    &[
        "pub trait cudnn_safe::Element: cudnn_safe::Storable + cudarc::driver::safe::core::DeviceRepr \
         + cudarc::driver::safe::core::ValidAsZeroBits",
        "pub trait cudnn_safe::Storable: cudnn_safe::shape::element::sealed::Sealed \
         + core::marker::Copy + core::default::Default + core::fmt::Debug + core::cmp::PartialOrd \
         + core::marker::Send + core::marker::Sync + 'static",
    ],
)];

/// Lists today's crates with their default features, which are all that an old program turns on.
pub(crate) fn check() -> Result<()> {
    for (name, json) in CRATES.into_iter().zip(api::document(&CRATES, "")?) {
        let old = git(&format!("show {FIRST_RELEASE}:{name}/public-api.txt"))?.read()?;
        let broken = broken_items(&old, &api::list(&json)?);
        ensure!(
            broken.is_empty(),
            "these items of the first release are gone from {name}, or have changed:\n  {}\n  \
             fix: restore them; docs/releasing.md says how to record a compatible change",
            broken.join("\n  ")
        );
        eprintln!("{name} keeps all {} lines of the first release", old.lines().count());
    }
    Ok(())
}

fn broken_items(old: &str, new: &str) -> Vec<String> {
    let new = BTreeSet::from_iter(items(new));
    let is_kept = |old: &String| match REWRITTEN.iter().find(|(start, _)| old.starts_with(start)) {
        Some((_, lines)) => lines.iter().all(|&line| new.contains(line)),
        None => new.contains(old) || new.iter().any(|new| is_wider(new, old)),
    };
    items(old).filter(|item| !is_kept(item)).collect()
}

/// The lines of a listing. A member of an inherent `impl` begins with that, for the sake of its bounds.
fn items(listing: &str) -> impl Iterator<Item = String> {
    let mut block = None;
    listing.lines().map(move |line| {
        if line.starts_with("impl") {
            block = self_type(line).map(|name| (line, format!(" {name}::")));
        }
        match &block {
            Some((header, path)) if line.contains(path) => format!("{header} {{ {line} }}"),
            _ => line.to_owned(),
        }
    })
}

/// The type in the header of an inherent `impl`.
fn self_type(header: &str) -> Option<&str> {
    let header = header.split(" where ").next().filter(|header| !header.contains(" for "))?;
    header.strip_prefix("impl ").or_else(|| Some(header.split_once("> ")?.1))
}

fn is_wider(new: &str, old: &str) -> bool {
    // An `impl` that has lost its conditions holds for more types.
    let unconditional = old.split_once(" where ").filter(|_| !old.contains('{'));
    let is_same_or_wider = |(old, new)| old == new || WIDENED.contains(&(old, new));
    unconditional.is_some_and(|(start, _)| start == new && new.starts_with("impl"))
        || (words(old).count() == words(new).count()
            && words(old).zip(words(new)).all(is_same_or_wider))
}

/// Paths, and each character between them.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let is_separator = |c: char| !c.is_alphanumeric() && !"_:".contains(c);
    line.split_inclusive(is_separator).flat_map(move |piece| {
        let (word, rest) = piece.split_at(piece.trim_end_matches(is_separator).len());
        let (path, colon) = word.split_at(word.trim_end_matches(':').len());
        [path, colon, rest]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "impl<T: cudnn_safe::Element> a::B<T>
pub fn a::B<T>::f<U: cudnn_safe::Element>(&self, usize) -> U
impl<T> a::B<T>
pub fn a::B<T>::g(&self)
impl<T> core::marker::Send for a::B<T> where T: core::marker::Send
pub fn a::h()";

    fn broken_by(from: &str, to: &str) -> Vec<String> {
        assert!(OLD.contains(from));
        broken_items(OLD, &OLD.replace(from, to))
    }

    #[test]
    fn a_new_item_or_a_looser_bound_breaks_nothing() {
        for (from, to) in [
            ("pub fn a::h()", "pub fn a::added()\npub fn a::h()"),
            ("U: cudnn_safe::Element", "U: cudnn_safe::Storable"),
            ("Element", "Storable"),
            (" where T: core::marker::Send", ""),
        ] {
            assert_eq!(broken_by(from, to), [""; 0], "{to}");
        }
    }

    #[test]
    fn a_removed_or_altered_item_is_named() {
        for (from, to, item) in [
            ("pub fn a::h()", "", "a::h()"),
            ("usize", "u32", "::f<"),
            ("g(&self)", "g(&mut self)", "::g("),
            ("T: core::marker::Send", "T: core::marker::Sync", "Send for"),
        ] {
            let broken = broken_by(from, to);
            assert!(matches!(&broken[..], [line] if line.contains(item)), "{broken:?}");
        }
    }

    #[test]
    fn a_tighter_bound_breaks_its_items() {
        assert_eq!(broken_items(&OLD.replace("Element", "Storable"), OLD).len(), 2);
    }

    #[test]
    fn a_method_that_moves_under_a_bound_is_narrowed() {
        let method = "pub fn a::B<T>::g(&self)";
        let broken =
            broken_by(&format!("impl<T> a::B<T>\n{method}"), &format!("{method}\nimpl<T> a::B<T>"));
        assert_eq!(broken, [format!("impl<T> a::B<T> {{ {method} }}")]);
    }
}
