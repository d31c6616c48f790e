//! A table of text, for a terminal or a page.

use std::fmt;

use html_escape::encode_quoted_attribute as escape;
use unicode_width::UnicodeWidthStr;

/// Rows of text under a header. The first cell of each row says what the row is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// What the table shows.
    pub title: String,
    /// The name of each column.
    pub header: Vec<String>,
    /// The cells, a row at a time.
    pub rows: Vec<Vec<String>>,
    /// Sentences to show under it.
    pub notes: Vec<String>,
}

impl Table {
    /// The table as HTML, with all its text escaped.
    pub fn to_html(&self) -> String {
        let cells = |tag: &str, cells: &[String]| -> String {
            cells.iter().map(|cell| format!("<{tag}>{}</{tag}>", escape(cell))).collect()
        };
        let rows = self.rows.iter().map(|row| {
            let (label, values) = row.split_at(row.len().min(1));
            format!("<tr>{}{}</tr>\n", cells("th", label), cells("td", values))
        });
        format!(
            "<table>\n<caption>{}</caption>\n<thead><tr>{}</tr></thead>\n<tbody>\n{}</tbody>\n</table>\n{}",
            escape(&self.title),
            cells("th", &self.header),
            rows.collect::<String>(),
            cells("p", &self.notes)
        )
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let lines = [&self.header].into_iter().chain(&self.rows).filter(|row| !row.is_empty());
        let lines: Vec<Vec<String>> =
            lines.map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
        let width =
            |column| lines.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.width()).max();
        let widths: Vec<usize> = (0..).map_while(width).collect();
        write!(f, "{}", printable(&self.title))?;
        for row in &lines {
            let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
                let padding = " ".repeat(width - cell.width());
                if column == 0 { format!("  {cell}{padding}") } else { format!("  {padding}{cell}") }
            });
            write!(f, "\n{}", cells.collect::<String>().trim_end())?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\n  {}", printable(note)))
    }
}

/// Spells out control characters, which a terminal would obey.
pub(super) fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}
