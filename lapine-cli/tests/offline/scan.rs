//! `lint-keys`: what counts as a key in Rust code, and which files are read.

use crate::{Project, SHOP};

const WRONG: &str = r#"const K: &str = key!("no.such");"#;

fn count(code: &str) -> usize {
    Project::with(&[("topology.yml", SHOP), ("src/lib.rs", code)]).findings().len()
}

#[test]
fn every_way_to_name_a_key_is_found() {
    for code in [
        r#"#[consumer("no.such")] async fn f() {}"#,
        r#"mod a { fn f() { #[::lapine::responder("no.such")] async fn g() {} } }"#,
        r#"use lapine::{Raw, consumer as on}; #[on("no.such")] async fn f() {}"#,
        r#"use lapine as bus; #[bus::consumer("no.such")] async fn f() {}"#,
        r#"#[derive(Debug, Event)] #[event("no.such")] struct S;"#,
        r#"#[derive(lapine::Request)] #[request("no.such", reply = Map<A, B>)] enum E {}"#,
        r##"fn f() { return ::lapine::key!(r#"no.such"#); }"##,
        r#"fn f() { tokio::select! { _ = out.send(key!("no.such")) => {} } }"#,
        r#"fn f() { assert!(out.publish_with_key("no.such", &(1, 2)).await.is_ok()); }"#,
        r#"fn f() { out.publish_with_key::<u8>("no.such", &1); }"#,
        r#"fn f() { Publisher::publish_with_key(&out, "no.such", &1); }"#,
        r#"fn f() { out.publish_to("shop.events", "no.such", &1,); }"#,
        r#"fn f() { out.publish_to("no.such", "order.paid", &1); }"#,
        r#"#[consumer("order.paid", qeue = "x")] async fn f() {}"#,
        "#!/usr/bin/env cargo\nconst K: &str = key!(\"no.such\");",
    ] {
        assert_eq!(count(code), 1, "{code}");
    }
}

#[test]
fn nothing_else_is_a_key() {
    for code in [
        "// key!(\"no.such\")\n/* #[consumer(\"no.such\")] */\n/// key!(\"no.such\")\nfn f() {}",
        r##"const TEXT: &str = r#"key!("no.such")"#;"##,
        r#"fn f() { other::key!("no.such"); map.key("no.such"); }"#,
        r#"use crokey::key; fn f() { key!("no.such"); }"#,
        r#"#[kafka::consumer("no.such")] async fn f() {}"#,
        r#"#[derive(Tracked)] #[event("no.such")] struct S;"#,
        r#"use bevy::Event; #[derive(Event)] #[event("no.such")] struct S;"#,
        r#"fn f() { out.publish_to("legacy", "no.such", &1); out.publish_to(name, "no.such", &1); }"#,
        r#"fn f() { out.publish_with_key(&key, "no.such"); }"#,
        "macro_rules! m { ($k:literal) => { key!($k) }; }",
    ] {
        assert_eq!(count(code), 0, "{code}");
    }
}

#[test]
fn handlers_in_test_code_belong_to_no_service() {
    let handler = r#"#[consumer("order.paid")] async fn thank(_: Raw) {}"#;
    let library = format!(
        "{handler}
        #[cfg(test)] mod inline {{ {handler} }}
        #[cfg(all(unix, test))] {handler}
        #[tokio::test] async fn a_test() {{ {handler} }}
        #[cfg(test)] mod checks;"
    );
    let project = Project::with(&[
        ("topology.yml", SHOP),
        ("mail/Cargo.toml", ""),
        ("mail/src/lib.rs", &library),
    ]);
    for name in ["src/checks.rs", "src/checks/deep.rs", "tests/it.rs", "benches/speed.rs"] {
        project.write(&format!("mail/{name}"), handler);
    }
    project.write("mail/tests/wrong.rs", WRONG);
    project.write("mail/src/real.rs", format!("#[cfg(not(test))] {handler}"));
    assert_eq!(
        project.findings(),
        ["mail/src/real.rs:1 overlapping_handlers", "mail/tests/wrong.rs:1 unregistered_key"]
    );
}

#[test]
fn ignored_files_and_build_output_are_not_read() {
    let project = Project::with(&[
        ("topology.yml", SHOP),
        (".gitignore", "generated/\n"),
        ("Cargo.toml", ""),
    ]);
    for name in
        ["generated/a.rs", "target/debug/a.rs", "member/target/a.rs", "src/target/mod.rs", "a.txt"]
    {
        project.write(name, WRONG);
    }
    assert_eq!(project.findings(), ["src/target/mod.rs:1 unregistered_key"]);
}

#[test]
fn a_file_that_cannot_be_parsed_is_a_warning_and_causes_no_errors() {
    let project = Project::shop();
    project.write("a.rs", r#"#[consumer("order.created")] async fn charge(_: Raw) {}"#);
    project.write("b.rs", "#[consumer(\"stock.*.low\")]\nasync fn reorder(_: Raw) { let = 1; }");
    project.write("c.rs", "\n\nconst TEXT: &str = \"never closed;");
    project.write("d.rs", b"// caf\xe9");
    project.write("e.rs", format!("const N: u8 = {}1{};", "(".repeat(50_000), ")".repeat(50_000)));
    let run = project.run("lint-keys --json");
    assert_eq!(
        run.findings(),
        ["b.rs:2 warning", "c.rs:3 warning", "d.rs:1 warning", "e.rs:1 warning"]
    );
    assert_eq!(run.code, 0);
}
