//! What holds for every page: its code compiles, its topologies are valid and its links lead somewhere.

#[allow(dead_code, unreachable_pub, reason = "a page shows code without calling it")]
mod others {
    include!(concat!(env!("OUT_DIR"), "/others.rs"));
}
#[path = "../page.rs"]
mod page;

use lapine_topology::{Level, Topology, lint};
use page::Page;
use pulldown_cmark::{Event, Tag, TagEnd};

#[test]
fn each_whole_topology_could_be_provisioned() {
    let mut count = 0;
    for page in Page::all() {
        for yaml in page.topologies() {
            let topology = Topology::parse(&page.path.to_string_lossy(), &yaml);
            let topology = topology.unwrap_or_else(|errors| panic!("{errors}"));
            let mut errors = lint::check_file(&topology);
            errors.retain(|finding| finding.level == Level::Error);
            assert!(errors.is_empty(), "{}: {errors:#?}", page.path.display());
            count += 1;
        }
    }
    assert!(count > 0);
}

/// The anchor that GitHub gives each heading.
fn anchors(page: &Page) -> Vec<String> {
    let (mut anchors, mut title) = (Vec::new(), String::new());
    for event in page.events() {
        match event {
            Event::Start(Tag::Heading { .. }) => title.clear(),
            Event::Text(text) | Event::Code(text) => title += &text,
            Event::End(TagEnd::Heading(_)) => {
                title.retain(|letter| letter.is_alphanumeric() || " -_".contains(letter));
                anchors.push(title.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

fn leads_somewhere(page: &Page, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
    target.exists() && (anchor.is_empty() || anchors(&Page::read(target)).contains(&anchor.into()))
}

#[test]
fn each_relative_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for event in page.events() {
            if let Event::Start(Tag::Link { dest_url: link, .. }) = event
                && !link.contains("://")
                && !leads_somewhere(&page, &link)
            {
                broken.push(format!("{}: {link}", page.path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
