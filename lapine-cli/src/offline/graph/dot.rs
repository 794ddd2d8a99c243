//! Graphviz's DOT.

use super::{Drawing, Edge, Group, Node};
use crate::output::escape;

const HEAD: &str = r##"digraph topology {
  rankdir=LR;
  graph [fontname="Helvetica", style=rounded, color=gray60];
  node [fontname="Helvetica", shape=box, style="rounded,filled", fillcolor="#e3f0ff"];
  edge [fontname="Helvetica", fontsize=11];"##;

pub(super) fn print(drawing: &Drawing) -> String {
    let mut out = vec![HEAD.to_owned()];
    drawing.groups.iter().for_each(|group| print_group(group, "  ", &mut out));
    for Edge { from, to, lines, is_fallback } in &drawing.edges {
        let style = if *is_fallback { ", style=dashed" } else { "" };
        out.push(format!("  n{from} -> n{to} [label={}{style}];", label(lines)));
    }
    out.join("\n") + "\n}"
}

fn print_group(group: &Group, indent: &str, out: &mut Vec<String>) {
    let mut inner = indent.to_owned();
    if let Some(title) = &group.title {
        out.push(format!("{indent}subgraph cluster_{} {{", group.id));
        inner += "  ";
        out.push(format!("{inner}label={};", label(std::slice::from_ref(title))));
    }
    for Node { id, is_exchange, lines } in &group.nodes {
        let look = if *is_exchange {
            r##", shape=hexagon, style=filled, fillcolor="#ffe9cc""##
        } else {
            ""
        };
        out.push(format!("{inner}n{id} [label={}{look}];", label(lines)));
    }
    group.groups.iter().for_each(|group| print_group(group, &inner, out));
    out.extend(group.title.as_ref().map(|_| format!("{indent}}}")));
}

/// Graphviz reads backslash escapes and HTML entities in any label.
fn label(lines: &[String]) -> String {
    let text = |line: &String| {
        escape(line).replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;")
    };
    format!("\"{}\"", lines.iter().map(text).collect::<Vec<_>>().join("\\n"))
}
