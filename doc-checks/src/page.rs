//! The code blocks, links and anchors of a Markdown page.

use std::fs;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd, TextMergeStream};

use crate::checkout;

/// A Markdown file.
#[derive(Debug, Default)]
pub struct Page {
    /// Its path from the root of the checkout, with forward slashes.
    pub path: String,
    /// Its code blocks.
    pub blocks: Vec<Block>,
    /// The targets of its links and images.
    pub links: Vec<String>,
    /// The anchors that GitHub gives its headings.
    pub anchors: Vec<String>,
}

/// A code block.
#[derive(Debug)]
pub struct Block {
    /// What follows the opening fence, such as `rust,no_run`. It is empty for an indented block.
    pub tag: String,
    /// The code.
    pub text: String,
}

/// Every Markdown file at the root of the checkout, and at any depth in `docs`.
pub fn pages() -> Vec<Page> {
    let (mut folders, mut pages) = (vec![String::new()], Vec::new());
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(checkout().join(&folder)).unwrap().map(Result::unwrap) {
            let path = format!("{folder}{}", entry.file_name().display());
            if path.ends_with(".md") {
                pages.push(Page::parse(&path, &fs::read_to_string(entry.path()).unwrap()));
            } else if path.split('/').next() == Some("docs") && entry.path().is_dir() {
                folders.push(path + "/");
            }
        }
    }
    pages.sort_by(|a, b| a.path.cmp(&b.path));
    pages
}

impl Page {
    /// Reads `markdown` as the page at `path`.
    pub fn parse(path: &str, markdown: &str) -> Self {
        let mut page = Self { path: path.into(), ..Self::default() };
        // The text since the last heading or code block began.
        let (mut text, mut tag) = (String::new(), String::new());
        for event in TextMergeStream::new(Parser::new_ext(markdown, Options::ENABLE_TABLES)) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&text),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    tag = match kind {
                        CodeBlockKind::Fenced(tag) => tag.to_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.push(Block { tag: tag.clone(), text: text.clone() });
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Text(part) | Event::Code(part) => text += &part,
                _ => {}
            }
        }
        page
    }

    fn add_anchor(&mut self, heading: &str) {
        let mut plain = heading.to_lowercase().replace(' ', "-");
        plain.retain(|c| c.is_alphanumeric() || c == '-' || c == '_');
        let mut anchor = plain.clone();
        let mut repeats = 0;
        while self.anchors.contains(&anchor) {
            repeats += 1;
            anchor = format!("{plain}-{repeats}");
        }
        self.anchors.push(anchor);
    }
}

impl Block {
    /// The words of each command of a shell block, without the variables that are set before it.
    /// Any other block has none.
    ///
    /// # Panics
    /// If a line is not one simple command, since the rest of it would go unchecked.
    pub fn commands(&self) -> Vec<Vec<String>> {
        if self.tag != "sh" {
            return Vec::new();
        }
        let words = |line: &str| -> Vec<String> {
            let words = shlex::split(line).unwrap_or_else(|| panic!("bad quoting in `{line}`"));
            let is_operator = |word: &String| ["|", "||", "&&"].contains(&word.as_str());
            assert!(
                !words.iter().any(|word| is_operator(word) || word.ends_with(';')),
                "write one command on each line: `{line}`"
            );
            words.into_iter().skip_while(|word| word.contains('=')).collect()
        };
        self.text.replace("\\\n", "").lines().map(words).filter(|words| !words.is_empty()).collect()
    }
}
