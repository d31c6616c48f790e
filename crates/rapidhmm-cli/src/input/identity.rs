//! Columns that may say whose each row is, judged from the first rows.

use std::collections::HashSet;

use super::notation::is_number;

/// Names for the owner of a sequence, without case, spaces and underscores, and less any "id" at the end.
const OWNERS: &str = "user subject participant patient person individual customer client visitor account session \
    animal device sensor station machine track series sequence ticker";

#[derive(Clone, Copy, PartialEq)]
pub enum Identity {
    None,
    /// Its values could be names or serial numbers.
    Possible,
    /// Its name says so too, and the rows of each value are together.
    Adjacent,
    /// Its name says so, or its values take turns at each time; and their rows are mixed.
    Interleaved,
}

impl Identity {
    pub fn of(folded_name: &str, cells: &[&str], times: Option<&[&str]>) -> Self {
        let stem = folded_name.strip_suffix("id").unwrap_or(folded_name);
        let is_named = folded_name == "id" || OWNERS.split(' ').any(|owner| owner == stem);
        let is_text = 2 * cells.iter().filter(|text| is_number(text)).count() < cells.len();
        let is_whole =
            cells.iter().all(|text| !is_number(text) || text.bytes().all(|byte| byte.is_ascii_digit()));
        if !is_text && !(is_whole && (is_named || matches!(cells, ["0" | "1", ..]))) {
            return Self::None;
        }
        let values = cells.iter().collect::<HashSet<_>>().len();
        if cells.len() < 20
            || values < 2
            || 2 * values > cells.len()
            || 10 * cells.iter().filter(|text| text.is_empty()).count() > cells.len()
        {
            return Self::Possible;
        }
        let is_mixed = cells.chunk_by(|a, b| a == b).count() >= 2 * values;
        let takes_turns = |times: &[&str]| {
            2 * times.chunk_by(|a, b| a == b).count() <= times.len() + 1
                && times.iter().zip(cells).collect::<HashSet<_>>().len() == cells.len()
                && cells.windows(2).collect::<HashSet<_>>().len() <= values + values / 4
        };
        match () {
            () if is_mixed && (is_named || times.is_some_and(takes_turns)) => Self::Interleaved,
            () if is_named => Self::Adjacent,
            () => Self::Possible,
        }
    }
}
