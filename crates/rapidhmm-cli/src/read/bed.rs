//! BED and bedGraph: text with no header, whose first three columns place each row on a chromosome.

use std::path::Path;

use super::head::Head;
use super::number::is_number;

pub const CHROMOSOME: usize = 0;
pub const START: usize = 1;
pub const END: usize = 2;

#[rustfmt::skip]
const NAMES: [&str; 12] = [
    "chrom", "start", "end", "name", "score", "strand", "thickStart", "thickEnd", "itemRgb", "blockCount", "blockSizes",
    "blockStarts",
];

/// The lines above the first interval.
pub struct Preamble {
    pub lines: u64,
    pub delimiter: u8,
    /// The names in a last line such as `#chrom start end depth`.
    names: Vec<String>,
}

/// Three columns like those could be any table's, so the file's name, a track line or "chr" has to say so too.
pub fn recognize(start: &[u8], path: &Path) -> Option<Preamble> {
    let text = String::from_utf8_lossy(start);
    let lines: Vec<_> = text.trim_start_matches('\u{feff}').lines().take(100).collect();
    let is_track =
        |line: &&str| line.starts_with("track ") || line.starts_with("browser ") || line.trim() == "track";
    let is_header = |line: &str| matches!(line.to_lowercase().split_whitespace().collect::<Vec<_>>()[..], [first, "start" | "chromstart", _, ..] if first.starts_with("chr"));
    let is_preamble =
        |line: &&str| is_track(line) || is_header(line) || line.starts_with('#') || line.trim().is_empty();
    let above = lines.iter().position(|line| !is_preamble(line))?;
    let cells: Vec<_> = lines[above].split_whitespace().collect();
    let [first, last] = [START, END].map(|column| cells.get(column)?.parse::<u64>().ok());
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let is_named = name.split('.').skip(1).any(|part| ["bed", "bedgraph", "bdg", "bg"].contains(&part));
    let is_chromosome =
        cells[CHROMOSOME].strip_prefix("chr").is_some_and(|rest| !rest.starts_with(char::is_lowercase));
    let is_declared = is_named || lines[..above].iter().any(is_track) || is_chromosome;
    let comment = lines[..above].last().map_or("", |line| line.trim_start_matches('#'));
    let has_names = comment.trim_start().to_lowercase().starts_with("chr");
    (is_declared && first? <= last?).then(|| Preamble {
        lines: above as u64,
        delimiter: if lines[above].contains('\t') { b'\t' } else { b' ' },
        names: comment.split_whitespace().filter(|_| has_names).map(String::from).collect(),
    })
}

impl Preamble {
    /// Names the columns. A fourth column of numbers makes the file a bedGraph.
    pub fn name_columns(self, head: &mut Head) {
        let is_graph = head.column(END + 1).into_iter().any(is_number);
        let has_names = self.names.len() == head.names.len();
        for (column, name) in head.names.iter_mut().enumerate() {
            match column {
                _ if has_names => name.clone_from(&self.names[column]),
                3 if is_graph => *name = "value".into(),
                4.. if is_graph => *name = format!("value_{}", column - END),
                _ => NAMES.get(column).into_iter().for_each(|usual| *name = usual.to_string()),
            }
        }
        // Like an index, these only say where a row is.
        let positions = head
            .names
            .iter()
            .enumerate()
            .filter(|(column, name)| *column == END || NAMES[6..].contains(&name.as_str()));
        head.indexes = positions.map(|(column, _)| column).collect();
    }
}
