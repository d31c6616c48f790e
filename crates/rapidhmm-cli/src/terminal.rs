//! Notes and progress, which go to standard error, and the wording that messages share.

use std::fmt::Display;
use std::io::Write;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

pub fn note(text: impl Display) {
    // There is nowhere left to report a failure to write here.
    let _ = writeln!(std::io::stderr(), "note: {text}");
}

/// A line that shows work going on, if standard error is a terminal. Dropping it clears the line.
pub struct Progress(ProgressBar);

impl Progress {
    /// Without a `total`, it shows only that time passes.
    pub fn new(task: impl Display, total: Option<usize>) -> Self {
        let template = match total {
            Some(_) => "{prefix} [{bar:30}] {percent}% {elapsed}",
            None => "{prefix} {spinner} {elapsed} {wide_msg}",
        };
        let style =
            ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> ");
        let bar = ProgressBar::new(total.unwrap_or(0) as u64).with_style(style);
        let bar = bar.with_prefix(task.to_string());
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        Self(bar)
    }

    pub fn rename(&self, task: impl Display) {
        self.0.set_prefix(task.to_string());
    }

    pub fn detail(&self, text: String) {
        self.0.set_message(text);
    }

    pub fn advance(&self, steps: usize) {
        self.0.inc(steps as u64);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// "1 row" or "12,000 rows".
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number as u64), if number == 1 { "" } else { "s" })
}

/// The first few items, and how many more there are.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(12).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
