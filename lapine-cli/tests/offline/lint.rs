//! `lint-keys`: the rules about code, the formats and the exit codes.

use serde_json::json;

use crate::{Project, SHOP};

const CLEAN: [&str; 0] = [];
const BILLING: &str = r#"#[consumer("order.created")] async fn charge(_: Raw) {}
#[consumer("stock.{region}.low")] async fn reorder(_: Raw) {}
"#;

fn findings(code: &str) -> Vec<String> {
    Project::with(&[("topology.yml", SHOP), ("src/lib.rs", code)]).findings()
}

#[test]
fn a_key_in_code_must_be_well_formed_and_registered() {
    assert_eq!(
        findings(r#"const K: &str = key!("order.crated");"#),
        ["src/lib.rs:1 unregistered_key"]
    );
    assert_eq!(findings(r#"const K: &str = key!("stock.EU.low");"#), ["src/lib.rs:1 key_grammar"]);
    assert_eq!(
        findings(r#"#[consumer("order*")] async fn f() {}"#),
        ["src/lib.rs:1 misplaced_wildcard"]
    );
    assert_eq!(findings(r#"const K: &str = key!("stock.eu.low");"#), CLEAN);
    assert_eq!(
        findings(r#"const K: &str = key!("order.crated", allow(unregistered_key));"#),
        CLEAN
    );
}

#[test]
fn a_handler_needs_a_queue_of_its_own_service() {
    let project = Project::with(&[("topology.yml", SHOP), ("src/lib.rs", BILLING)]);
    project.write("src/paid.rs", r#"#[consumer("order.paid")] async fn thank(_: Raw) {}"#);
    assert_eq!(project.findings(), CLEAN);
    project.write("Cargo.toml", "[package.metadata.lapine]\nservice = 'billing'");
    assert_eq!(project.findings(), ["src/paid.rs:1 unfed_handler"]);
    assert!(project.run("lint-keys").stdout.contains(r#"shop.events: ["order.paid"]"#));
}

#[test]
fn a_queue_has_one_handler_for_each_key() {
    let with = |arguments| {
        findings(&format!("{BILLING}#[consumer({arguments})] async fn again(_: Raw) {{}}"))
    };
    assert_eq!(with(r#""stock.eu.*""#), ["src/lib.rs:3 overlapping_handlers"]);
    assert_eq!(with(r#""stock.eu.*", allow(overlapping_handlers)"#), CLEAN);
    assert_eq!(with(r#""order.paid""#), CLEAN);
    let responder = "#[responder(\"price.quote\")] async fn quote(_: Get) {}\n";
    assert_eq!(findings(responder), CLEAN);
    assert_eq!(findings(&responder.repeat(2)), ["src/lib.rs:2 overlapping_handlers"]);
}

#[test]
fn a_bound_key_needs_a_handler_only_if_its_service_was_scanned() {
    let half = BILLING.lines().next().unwrap();
    assert_eq!(findings(half), ["topology.yml:14 unhandled_key"]);
    assert_eq!(findings("fn main() {}"), CLEAN);

    let project = Project::with(&[("topology.yml", SHOP), ("src/lib.rs", "")]);
    project.write("Cargo.toml", "[package]\nmetadata = { lapine = { service = 'pricing' } }");
    assert_eq!(project.findings(), ["topology.yml:20 unhandled_key"]);
    project.write(
        "topology.yml",
        SHOP.replace("[price.quote]", "[price.quote], allow: unhandled_key"),
    );
    assert_eq!(project.findings(), CLEAN);
}

#[test]
fn errors_exit_1_and_warnings_only_when_denied() {
    let project = Project::shop();
    assert_eq!(project.run("lint-keys --deny-warnings").code, 0);
    project.write(
        "topology.yml",
        SHOP.replace("order.paid:\n", "order.paid:\n          user.left:\n"),
    );
    assert_eq!(project.findings(), ["topology.yml:8 unsubscribed_key"]);
    assert_eq!(
        (project.run("lint-keys").code, project.run("lint-keys --deny-warnings").code),
        (0, 1)
    );
    project.write("topology.yml", SHOP.replace("[order.created,", "[order.crated,"));
    assert_eq!(project.run("lint-keys").code, 1);
}

#[test]
fn bad_input_exits_2() {
    Project::with(&[]).run("lint-keys").failed(2, "lapine init");
    let project = Project::shop();
    project.run("lint-keys nowhere").failed(2, "cannot read nowhere");
    project.run("lint-keys --topology other.yml").failed(2, "cannot read other.yml");
    project.write("topology.yml", SHOP.replace("queues", "queus"));
    project.run("lint-keys").failed(2, "topology.yml:10:5");
    let run = project.run("lint-keys --format json");
    assert_eq!((run.code, run.findings()), (2, vec!["topology.yml:10 error".to_owned()]));
}

#[test]
fn each_format_gives_the_place_and_the_fix() {
    let project = Project::shop();
    project.write("src/lib.rs", "\u{feff}// é\r\nconst É: &str = key!(\"order.crated\");\r\n");
    let message = "`order.crated` is not a registered key; did you mean `order.created`?";
    let help = "if it is new, add it to an exchange's `keys` in topology.yml";
    let human = format!(
        r#"error[unregistered_key]: {message}
 --> src/lib.rs:2:22
  |
2 | const É: &str = key!("order.crated");
  |                      ^^^^^^^^^^^^^^
  |
  = help: {help}

Checked 1 topology file and 1 Rust file: 1 error, 0 warnings.
"#
    );
    assert_eq!(project.run("lint-keys").stdout, human);
    let finding = json!({
        "level": "error", "rule": "unregistered_key", "message": message, "help": help,
        "file": "src/lib.rs", "line": 2, "column": 22, "end_line": 2, "end_column": 36,
    });
    assert_eq!(
        project.run("lint-keys --format json").json(),
        json!({"errors": 1, "warnings": 0, "findings": [finding]})
    );
    let place = "file=src/lib.rs,line=2,endLine=2,col=22,endColumn=36,title=unregistered_key";
    let github = project.run("lint-keys --format github").stdout;
    assert_eq!(
        github.lines().next().unwrap(),
        format!("::error {place}::{message}%0Ahelp: {help}")
    );
}

#[test]
fn a_users_text_stays_text() {
    let project = Project::shop();
    project.write("a,b:100%.rs", "const K: &str = key!(\"5%\n::stop-commands::x\u{1b}[2J\");");
    let github = project.run("lint-keys --format github").stdout;
    assert!(
        github.starts_with("::error file=a%2Cb%3A100%25.rs,") && github.contains("5%25"),
        "{github}"
    );
    assert_eq!(github.lines().count(), 2);
    let human = project.run_with("lint-keys", &[("CLICOLOR_FORCE", "1")]).stdout;
    assert!(human.contains('\u{1b}') && !human.contains("\u{1b}[2J"));
}

#[test]
fn code_is_checked_against_the_topology_that_the_macros_would_use() {
    let code = r#"const K: &str = key!("order.paid");"#;
    let other = "vhosts: {other: }";
    let project = Project::with(&[
        ("a/topology.yml", SHOP),
        ("a/src/lib.rs", code),
        ("b/topology.yml", other),
        ("b/lib.rs", code),
    ]);
    assert_eq!(project.findings(), ["b/lib.rs:1 unregistered_key"]);
    assert_eq!(project.run("lint-keys a/src --json").findings(), CLEAN);
    assert_eq!(project.run("lint-keys --topology a/topology.yml --json").findings(), CLEAN);
    assert_eq!(
        project.run_with("lint-keys --json", &[("LAPINE_TOPOLOGY", "a/topology.yml")]).findings(),
        CLEAN
    );
    project.write("c/lib.rs", code);
    assert_eq!(project.run("lint-keys a c --json").findings(), ["c/lib.rs:1 error"]);
}

#[test]
fn a_flood_of_errors_is_reported_whole_with_suggestions_for_the_first() {
    let code = "const K: &str = key!(\"order.crated\");\n".repeat(150);
    let run = Project::with(&[("topology.yml", SHOP), ("lib.rs", &code)]).run("lint-keys --json");
    assert_eq!((run.findings().len(), run.stdout.matches("did you mean").count()), (150, 100));
}
