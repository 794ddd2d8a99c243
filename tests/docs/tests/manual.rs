//! What holds for every page: its code compiles, its topologies are valid and its links lead somewhere.

#[allow(dead_code, unreachable_pub, reason = "a page shows code without calling it")]
mod others {
    include!(concat!(env!("OUT_DIR"), "/others.rs"));
}
#[path = "../page.rs"]
mod page;

use lapine_topology::{Level, Topology, lint};
use page::Page;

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
