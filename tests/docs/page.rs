//! The Markdown pages of the project.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

pub(crate) struct Page {
    pub(crate) path: PathBuf,
    text: String,
}

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

impl Page {
    pub(crate) fn read(path: PathBuf) -> Self {
        Self { text: fs::read_to_string(&path).unwrap(), path }
    }

    pub(crate) fn all() -> Vec<Self> {
        let manual = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
        let paths = ["README.md", "CHANGELOG.md"].map(|name| root().join(name));
        let is_page = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "md");
        paths.into_iter().chain(manual).filter(is_page).map(Self::read).collect()
    }

    pub(crate) fn events(&self) -> impl Iterator<Item = Event<'_>> {
        pulldown_cmark::TextMergeStream::new(Parser::new_ext(&self.text, Options::ENABLE_TABLES))
    }

    /// The text of each code block that is marked with exactly this language.
    pub(crate) fn blocks(&self, language: &str) -> Vec<String> {
        let events: Vec<_> = self.events().collect();
        let block = |pair: &[Event<'_>]| match pair {
            [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(mark))), Event::Text(text)] => {
                (**mark == *language).then(|| text.to_string())
            }
            _ => None,
        };
        events.windows(2).filter_map(block).collect()
    }

    /// The YAML blocks that are whole files, and not excerpts.
    pub(crate) fn topologies(&self) -> Vec<String> {
        let is_whole = |yaml: &String| yaml.lines().any(|line| line.starts_with("vhosts:"));
        self.blocks("yaml").into_iter().filter(is_whole).collect()
    }
}
