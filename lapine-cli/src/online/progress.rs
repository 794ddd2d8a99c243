//! Shows a long job on stderr: a line for each step, and on a terminal a bar for each move.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use lapine::admin::{Observer, Progress};

use crate::output::{self, DIM, escape, paint};

const TEMPLATE: &str = "{prefix} [{bar:30}] {human_pos}/{human_len} messages, {eta} left";

#[derive(Clone)]
pub(super) struct ProgressLines {
    screen: MultiProgress,
    bars: Arc<Mutex<HashMap<String, ProgressBar>>>,
}

impl ProgressLines {
    pub(super) fn new() -> Self {
        Self { screen: MultiProgress::new(), bars: Arc::default() }
    }

    pub(super) fn observer(&self) -> Observer {
        let lines = self.clone();
        Observer::new(move |progress| lines.show(progress))
    }

    fn show(&self, progress: Progress<'_>) {
        match progress {
            Progress::Step { subject, step } => {
                let line = paint(DIM, format_args!("{}: {step}", escape(subject)));
                self.screen.suspend(|| output::note(&line));
            }
            Progress::Moved { from, count, total } if !self.screen.is_hidden() => {
                let Ok(mut bars) = self.bars.lock() else { return };
                if count >= total {
                    return drop(bars.remove(from));
                }
                let bar = bars.entry(from.to_owned()).or_insert_with(|| self.bar(from, total));
                bar.set_position(count);
            }
            _ => {}
        }
    }

    /// The bar clears itself when it is dropped.
    fn bar(&self, queue: &str, total: u64) -> ProgressBar {
        let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
        let bar = ProgressBar::new(total).with_style(style.progress_chars("=> "));
        self.screen.add(bar.with_prefix(escape(queue).into_owned()))
    }

    pub(super) fn clear(&self) {
        if let Ok(mut bars) = self.bars.lock() {
            bars.clear();
        }
    }
}
