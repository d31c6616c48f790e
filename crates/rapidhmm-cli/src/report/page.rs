//! What a report is made of. The template escapes every piece of text.

use askama::Template;
use rapidhmm::analysis::Table;

use super::chart::{Chart, state_class};

#[derive(Template)]
#[template(path = "report.html")]
pub struct Page {
    pub title: String,
    pub facts: Vec<(&'static str, String)>,
    pub sections: Vec<Section>,
    pub version: &'static str,
}

#[derive(Default)]
pub struct Section {
    pub id: String,
    pub heading: String,
    pub text: String,
    pub grids: Vec<HtmlTable>,
    pub charts: Vec<Chart>,
}

impl Section {
    pub fn new(id: impl Into<String>, heading: impl Into<String>, text: impl Into<String>) -> Self {
        Self { id: id.into(), heading: heading.into(), text: text.into(), ..Self::default() }
    }
}

/// A table whose first row and first column are headings.
pub struct HtmlTable {
    pub caption: String,
    pub header: Vec<Entry>,
    pub rows: Vec<Vec<Entry>>,
    pub notes: Vec<String>,
}

impl HtmlTable {
    /// Spells out the state numbers that head the rows.
    pub fn with_state_rows(mut self) -> Self {
        for heading in self.rows.iter_mut().filter_map(|row| row.first_mut()) {
            if heading.text.parse::<usize>().is_ok() {
                *heading = format!("state {}", heading.text).into();
            }
        }
        self
    }
}

impl From<Table> for HtmlTable {
    fn from(table: Table) -> Self {
        let entries = |texts: Vec<String>| texts.into_iter().map(Entry::from).collect();
        Self {
            caption: table.title,
            header: entries(table.header),
            rows: table.rows.into_iter().map(entries).collect(),
            notes: table.notes,
        }
    }
}

pub struct Entry {
    pub text: String,
    /// A standard error or a remark, in smaller print.
    pub aside: Option<String>,
    /// The class of a state whose colour stands before the text.
    pub swatch: Option<String>,
    /// How strongly to tint the cell, in percent.
    pub shade: Option<u8>,
}

impl From<String> for Entry {
    fn from(mut text: String) -> Self {
        let remark = || text.find(" (").filter(|_| text.ends_with(')'));
        let aside = text.find(" ± ").or_else(remark).map(|start| text.split_off(start).trim().into());
        let swatch = text.strip_prefix("state ").and_then(|number| number.parse().ok()).map(state_class);
        Self { text, aside, swatch, shade: None }
    }
}
