//! The reports of `provision` and `drift`, for people.

use anstyle::Style;
use lapine::admin::{Finding, Report, Status, VhostReport};
use lapine_topology::diff::plural;

use crate::output::{BOLD, DIM, ERROR, GOOD, NOTE, WARNING, escape, paint};

const LABEL_WIDTH: usize = 13;

pub(super) fn drift(report: &Report) -> String {
    let summary = match count(report, Status::is_failure) {
        0 => paint(GOOD, "No drift: the broker matches the file."),
        found => paint(ERROR, format_args!("{} from the file.", plural(found, "difference"))),
    };
    with_summary(report, summary)
}

pub(super) fn provision(report: &Report) -> String {
    let changes = count(report, Status::is_action);
    let left = count(report, |status| matches!(status, Status::Stale | Status::Draining));
    let problems = count(report, |status| status == Status::Problem);
    let is_complete = report.vhosts.iter().all(|vhost| vhost.unchecked.is_empty());
    let mut summary = match count(report, |status| status == Status::Conflict) {
        0 if changes + left + problems == 0 && is_complete => {
            "Nothing to change: the broker matches the file".to_owned()
        }
        0 if changes == 0 => "Nothing to change".to_owned(),
        0 if report.applied => format!("Made {}", plural(changes, "change")),
        0 => format!("Dry run: would make {}", plural(changes, "change")),
        conflicts => format!("Nothing was changed, because of {}", plural(conflicts, "conflict")),
    };
    if left > 0 {
        summary += &format!("; {left} left stale or draining");
    }
    if problems > 0 {
        summary += &format!("; {} to resolve by hand", plural(problems, "problem"));
    }
    with_summary(report, paint(if report.is_fine() { GOOD } else { ERROR }, summary + "."))
}

fn with_summary(report: &Report, summary: String) -> String {
    let mut lines = Vec::new();
    for VhostReport { vhost, node, findings, unchecked, .. } in &report.vhosts {
        if findings.is_empty() && unchecked.is_empty() {
            continue;
        }
        lines.push(heading(vhost, node.as_deref()));
        let mut findings: Vec<&Finding> = findings.iter().collect();
        // What needs a person comes last, where it stays on the screen.
        findings.sort_by_key(|finding| (finding.status.is_failure(), !finding.status.is_action()));
        lines.extend(findings.into_iter().map(|finding| entry(finding, report.applied)));
        lines.extend(unchecked.iter().map(|what| labelled(WARNING, "not checked", &escape(what))));
    }
    lines.push(summary);
    lines.join("\n")
}

pub(super) fn heading(vhost: &str, node: Option<&str>) -> String {
    let node = node.map(|node| format!(" on {node}")).unwrap_or_default();
    paint(BOLD, escape(&format!("vhost {vhost}{node}")))
}

fn entry(Finding { status, description, .. }: &Finding, applied: bool) -> String {
    let tense = |done, planned| (GOOD, if applied { done } else { planned });
    let (style, label) = match status {
        Status::Create => tense("created", "would create"),
        Status::Update => tense("updated", "would update"),
        Status::Migrate => tense("migrated", "would migrate"),
        Status::Remove => tense("removed", "would remove"),
        Status::Stale => (WARNING, "kept"),
        Status::Draining => (WARNING, "draining"),
        Status::Drift => (ERROR, "drift"),
        Status::Conflict => (ERROR, "conflict"),
        Status::Problem => (ERROR, "problem"),
        _ => (NOTE, "note"),
    };
    let mut subject = format!("{} {}", description.kind, description.name);
    if *status != Status::Create {
        subject += &format!(": {}", description.detail);
    }
    let mut lines = vec![labelled(style, label, &escape(&subject))];
    let more = |text: &str| format!("{:LABEL_WIDTH$}     {text}", "");
    lines.extend(description.changes.iter().map(|change| more(&escape(&change.to_string()))));
    let fix = description.fix.as_deref().map(escape);
    lines.extend(fix.map(|fix| more(&format!("{} {fix}", paint(DIM, "fix:")))));
    lines.join("\n")
}

fn labelled(style: Style, label: &str, text: &str) -> String {
    format!("  {} {text}", paint(style, format_args!("{label:>LABEL_WIDTH$}")))
}

fn count(report: &Report, pick: impl Fn(Status) -> bool) -> u64 {
    report.findings().filter(|finding| pick(finding.status)).count() as u64
}
