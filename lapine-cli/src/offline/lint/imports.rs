//! Tells lapine's macros from others of the same name.

use std::collections::HashMap;

use syn::visit::Visit;
use syn::{ItemUse, UseTree};

/// The names that one file imports, each with the first and last part of its path.
#[derive(Default)]
pub(super) struct Imports(HashMap<String, (String, String)>);

impl Imports {
    pub(super) fn of(file: &syn::File) -> Self {
        let mut imports = Self::default();
        imports.visit_file(file);
        imports
    }

    /// The name in lapine of the path that runs from `first` to `last`, unless it is another crate's.
    pub(super) fn resolve(&self, first: Option<&str>, last: &str) -> Option<String> {
        let (root, name) = match (first, self.0.get(first.unwrap_or(last))) {
            (Some(_), Some((root, _))) => (root.as_str(), last),
            (Some(root), None) => (root, last),
            (None, Some((root, name))) => (root.as_str(), name.as_str()),
            (None, None) => ("lapine", last),
        };
        matches!(root, "lapine" | "crate" | "self" | "super").then(|| name.to_owned())
    }

    pub(super) fn resolve_path(&self, path: &syn::Path) -> Option<String> {
        let first = path.segments.first().filter(|_| path.segments.len() > 1);
        let first = first.map(|segment| segment.ident.to_string());
        self.resolve(first.as_deref(), &path.segments.last()?.ident.to_string())
    }

    fn add(&mut self, root: Option<&str>, tree: &UseTree) {
        let (local, name) = match tree {
            UseTree::Path(path) => {
                return self.add(Some(root.unwrap_or(&path.ident.to_string())), &path.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add(root, tree));
            }
            UseTree::Name(name) => (&name.ident, name.ident.to_string()),
            UseTree::Rename(rename) => (&rename.rename, rename.ident.to_string()),
            _ => return,
        };
        let import = (root.unwrap_or(&name).to_owned(), name);
        // A function or a type may share its name with one of our macros.
        if import.0 == "lapine" || !self.0.contains_key(&local.to_string()) {
            self.0.insert(local.to_string(), import);
        }
    }
}

impl Visit<'_> for Imports {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add(None, &item.tree);
    }
}
