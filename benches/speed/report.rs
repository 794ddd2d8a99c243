//! Medians and ratios, as Markdown.

use std::fmt;

use thousands::Separable;

use crate::case::{Case, Metric, Target};
use crate::job::Outcome;

/// The outcomes of each entry of a case.
pub(crate) struct Results<'c> {
    case: &'c Case,
    outcomes: Vec<Vec<Outcome>>,
}

impl<'c> Results<'c> {
    pub(crate) fn new(case: &'c Case) -> Self {
        Self { case, outcomes: vec![Vec::new(); case.entries.len()] }
    }

    pub(crate) fn record(&mut self, entry: usize, outcome: Outcome) {
        self.outcomes[entry].push(outcome);
    }

    /// A row of [`targets_table`] for each target whose two sides have run.
    pub(crate) fn targets(&self) -> Vec<String> {
        self.case.targets.iter().filter_map(|target| self.judge(target)).collect()
    }

    fn judge(&self, &Target { metric, of, to, bound }: &Target) -> Option<String> {
        let ratio = self.best(of, metric)? / self.best(to, metric)?;
        let verdict = match bound {
            None => " | ".to_owned(),
            Some(bound) if metric == Metric::Rate => format!("≥ {bound} | {}", met(ratio >= bound)),
            Some(bound) => format!("≤ {bound} | {}", met(ratio <= bound)),
        };
        let (case, metric) = (&self.case.name, metric.name());
        let (of, to) = (of.trim(), to.trim());
        Some(format!("| `{case}` | {metric}: {of} ÷ {to} | {ratio:.2} | {verdict} |\n"))
    }

    fn best(&self, label: &str, metric: Metric) -> Option<f64> {
        let entries = self.case.entries.iter().zip(&self.outcomes);
        let entries = entries.filter(|(entry, _)| entry.label().starts_with(label));
        let medians = entries.filter_map(|(_, outcomes)| median(&metric.sorted(outcomes)));
        medians.reduce(if metric == Metric::Rate { f64::max } else { f64::min })
    }
}

impl fmt::Display for Results<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Case { name, title, count, body_bytes, queue_type, .. } = self.case;
        let (count, body_bytes) = (figure(*count as f64), figure(*body_bytes as f64));
        writeln!(f, "`{name}`: {title}; {count} of {body_bytes} B, {queue_type}.\n")?;
        writeln!(
            f,
            "| Contestant | Per second | Range | p50 µs | p99 µs | CPU µs each | Peak MiB |"
        )?;
        writeln!(f, "|---|--:|--:|--:|--:|--:|--:|")?;
        for (entry, outcomes) in self.case.entries.iter().zip(&self.outcomes) {
            let cell =
                |metric: Metric| median(&metric.sorted(outcomes)).map(figure).unwrap_or_default();
            let rates = Metric::Rate.sorted(outcomes);
            let range = format!("{}–{}", figure(rates[0]), figure(rates[rates.len() - 1]));
            let rest = [Metric::Median, Metric::Tail, Metric::Cpu, Metric::Memory].map(cell);
            let (label, rate) = (entry.label(), cell(Metric::Rate));
            writeln!(f, "| {label} | {rate} | {range} | {} |", rest.join(" | "))?;
        }
        Ok(())
    }
}

pub(crate) fn targets_table(rows: &[String]) -> String {
    format!("| Case | Ratio | Measured | Target | Met |\n|---|---|--:|--:|---|\n{}", rows.concat())
}

impl Metric {
    fn name(self) -> &'static str {
        match self {
            Self::Rate => "rate",
            Self::Median => "p50",
            Self::Tail => "p99",
            Self::Cpu => "CPU",
            Self::Memory => "memory",
        }
    }

    fn sorted(self, outcomes: &[Outcome]) -> Vec<f64> {
        let read = |outcome: &Outcome| match self {
            Self::Rate => Some(outcome.per_second),
            Self::Median => Some(outcome.latency_micros?.0),
            Self::Tail => Some(outcome.latency_micros?.1),
            Self::Cpu => Some(outcome.cpu_micros),
            Self::Memory => Some(outcome.peak_mib),
        };
        let mut values: Vec<f64> = outcomes.iter().filter_map(read).collect();
        values.sort_by(f64::total_cmp);
        values
    }
}

fn median(sorted: &[f64]) -> Option<f64> {
    let last = sorted.len().checked_sub(1)?;
    Some(f64::midpoint(sorted[last / 2], sorted[last.div_ceil(2)]))
}

fn met(is_met: bool) -> &'static str {
    if is_met { "yes" } else { "**no**" }
}

fn figure(value: f64) -> String {
    match value.round() as u64 {
        ..100 => format!("{value:.1}"),
        whole => whole.separate_with_commas(),
    }
}
