//! `init`, `graph`, `asyncapi`, `schema` and `completions`.

use std::fs;

use serde_json::{Value, json};

use crate::Project;

const ODD_NAMES: &str = r##"vhosts:
  a:
    exchanges: {'e"]-->\N<b>&': {keys: [a/b.c, a~b.c]}}
    queues: {end: {service: s, bindings: {'e"]-->\N<b>&': "#"}}}
  b:
    exchanges: {e: {keys: [a/b.c]}}
"##;

#[test]
fn init_writes_a_clean_topology_and_never_overwrites() {
    let project = Project::with(&[]);
    assert_eq!(project.run("init").code, 0);
    assert_eq!(project.run("lint-keys --deny-warnings").code, 0);
    project.write("topology.yml", "mine");
    project.run("init").failed(1, "exists already");
    assert_eq!(fs::read_to_string(project.0.path().join("topology.yml")).unwrap(), "mine");
}

#[test]
fn graph_draws_exchanges_services_and_bindings() {
    let topology = "vhosts: {v: {
        exchanges: {e: {arguments: {alternate-exchange: f}}, f: {type: fanout}},
        queues: {q: {service: s, bindings: {e: [a.b, c.*]}}}}}";
    let project = Project::with(&[("topology.yml", topology)]);
    let mermaid = r#"flowchart LR
  n2{{"e<br>topic"}}
  n3{{"f<br>fanout"}}
  subgraph g5 ["s"]
    n4("q")
  end
  n2 -.->|"unrouted"| n3
  n2 -->|"a.b<br>c.*"| n4
"#;
    assert_eq!(project.run("graph").stdout, mermaid);
    let dot = project.run("graph --format dot").stdout;
    assert!(
        dot.ends_with(
            "  n2 -> n3 [label=\"unrouted\", style=dashed];\n  n2 -> n4 [label=\"a.b\\nc.*\"];\n}\n"
        ),
        "{dot}"
    );
}

#[test]
fn the_readme_shows_the_graph_of_the_shop() {
    let shop = include_str!("../../../examples/shop/topology.yml");
    let graph = Project::with(&[("topology.yml", shop)]).run("graph").stdout;
    assert!(include_str!("../../../README.md").contains(&format!("```mermaid\n{graph}```")));
}

#[test]
fn names_in_a_graph_stay_text() {
    let project = Project::with(&[("topology.yml", ODD_NAMES)]);
    assert!(
        project.run("graph").stdout.contains(r#"{{"e#34;#93;--#62;#92;N#60;b#62;#38;<br>topic"}}"#)
    );
    assert!(
        project.run("graph --format dot").stdout.contains(r#"[label="e\"]-->\\N<b>&amp;\ntopic""#)
    );
}

fn references(value: &Value) -> Vec<&str> {
    let children = value.as_object().into_iter().flat_map(|object| object.values());
    let below = children.chain(value.as_array().into_iter().flatten()).flat_map(references);
    value["$ref"].as_str().into_iter().chain(below).collect()
}

#[test]
fn asyncapi_describes_keys_receivers_and_replies() {
    let document = Project::shop().run("asyncapi").json();
    let (channels, operations) = (&document["channels"], &document["operations"]);
    assert_eq!(channels["order.created"]["description"], "An order was placed.");
    assert_eq!(channels["stock._region_.low"]["address"], "stock.{region}.low");
    assert!(channels["stock._region_.low"]["parameters"]["region"].is_object());
    assert_eq!(operations["mail.receipts.order.paid"]["tags"], json!([{"name": "mail"}]));
    assert_eq!(operations["ruby.worker.legacy"]["action"], "receive");
    assert_eq!(
        operations["serve.price.quote"]["reply"]["channel"]["$ref"],
        "#/channels/price.quote.reply"
    );
}

#[test]
fn asyncapi_has_no_dangling_reference_whatever_the_names() {
    let odd = Project::with(&[("topology.yml", ODD_NAMES)]).run("asyncapi").json();
    assert_eq!(odd["channels"].as_object().unwrap().len(), 3);
    for document in [odd, Project::shop().run("asyncapi").json()] {
        assert!(!references(&document).is_empty());
        for reference in references(&document) {
            assert!(document.pointer(&reference[1..]).is_some(), "{reference}");
        }
    }
}

#[test]
fn schema_and_completions_need_no_file() {
    let project = Project::with(&[]);
    assert_eq!(project.run("schema").json()["required"], json!(["vhosts"]));
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert!(
            project.run(&format!("completions {shell}")).stdout.contains("deny-warnings"),
            "{shell}"
        );
    }
}

#[test]
fn each_help_shows_an_example() {
    for command in ["lint-keys", "route", "init", "graph", "asyncapi", "schema", "completions"] {
        let help = Project::with(&[]).run(&format!("{command} --help")).stdout;
        assert!(
            help.split_once("Example").unwrap().1.contains(&format!("lapine {command}")),
            "{help}"
        );
    }
}
