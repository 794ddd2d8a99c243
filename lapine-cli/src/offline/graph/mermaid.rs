//! A Mermaid flowchart.

use super::{Drawing, Edge, Group, Node};
use crate::output::escape;

pub(super) fn print(drawing: &Drawing) -> String {
    let mut out = vec!["flowchart LR".to_owned()];
    drawing.groups.iter().for_each(|group| print_group(group, "  ", &mut out));
    for Edge { from, to, lines, is_fallback } in &drawing.edges {
        let arrow = if *is_fallback { "-.->" } else { "-->" };
        let text = if lines.is_empty() { String::new() } else { format!("|{}|", label(lines)) };
        out.push(format!("  n{from} {arrow}{text} n{to}"));
    }
    out.join("\n")
}

fn print_group(group: &Group, indent: &str, out: &mut Vec<String>) {
    let mut inner = indent.to_owned();
    if let Some(title) = &group.title {
        out.push(format!(
            "{indent}subgraph g{} [{}]",
            group.id,
            label(std::slice::from_ref(title))
        ));
        inner += "  ";
    }
    for Node { id, is_exchange, lines } in &group.nodes {
        let (open, close) = if *is_exchange { ("{{", "}}") } else { ("(", ")") };
        out.push(format!("{inner}n{id}{open}{}{close}", label(lines)));
    }
    group.groups.iter().for_each(|group| print_group(group, &inner, out));
    out.extend(group.title.as_ref().map(|_| format!("{indent}end")));
}

/// Mermaid reads a label as Markdown and HTML, so any sign that could be markup becomes an entity.
fn label(lines: &[String]) -> String {
    let text = lines.iter().map(|line| escape(line)).collect::<Vec<_>>().join("\n");
    let spell = |(at, c): (usize, char)| match c {
        '\n' => "<br>".to_owned(),
        ' ' | '.' | ',' | '-' | '/' | '=' => c.to_string(),
        // Emphasis takes two of a sign, and a list or a heading starts the text.
        '*' | '_' if at > 0 && text.find(c) == text.rfind(c) => c.to_string(),
        '#' if at > 0 => c.to_string(),
        _ if c.is_alphanumeric() => c.to_string(),
        _ => format!("#{};", u32::from(c)),
    };
    format!("\"{}\"", text.char_indices().map(spell).collect::<String>())
}
