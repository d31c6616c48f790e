//! Column names: how they are matched, and what they hint at.

use std::borrow::Cow;

use foldhash::HashMap;
use rapidhmm::Result;
use unicode_normalization::UnicodeNormalization;

use crate::refuse;
use crate::wording::{quoted, quoted_list};

/// One spelling for texts that look the same: accents composed, letters of ordinary width, and plain spaces.
pub fn canonical(text: Cow<str>) -> Cow<str> {
    // East Asian keyboards give a full-width form of each printable ASCII character.
    let narrow = |c: char| match c {
        '！'..='～' => char::from((c as u32 - '！' as u32) as u8 + b'!'),
        '\u{a0}' => ' ',
        _ => c,
    };
    if text.is_ascii() { text } else { text.chars().map(narrow).nfc().collect() }
}

/// A name without its case, spaces and underscores.
pub(crate) fn folded(name: &str) -> String {
    canonical(name.into()).to_lowercase().replace([' ', '_', '\''], "")
}

/// The words of a name in lower case: `openTime`, `open_time` and `Open time (s)` all have the word "time".
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut follows_lowercase) = (String::new(), false);
    for c in name.chars() {
        spaced.extend((follows_lowercase && c.is_uppercase()).then_some(' '));
        spaced.push(if c.is_alphabetic() { c } else { ' ' });
        follows_lowercase = c.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// Whether numbers under this name that move one way are a time. "Time left" counts down, and is none.
pub(crate) fn suggests_time(name: &str) -> bool {
    const WHOLE_NAMES: [&str; 11] =
        ["t", "ts", "when", "year", "seconds", "elapsed", "unix", "unixtime", "cycle", "wave", "visit"];
    const WORDS: [&str; 5] = ["time", "timestamp", "date", "datetime", "epoch"];
    const COUNTDOWNS: [&str; 5] = ["left", "remaining", "to", "until", "before"];
    let words = words(name);
    let has_any = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
    WHOLE_NAMES.contains(&folded(name).as_str()) || (has_any(&WORDS) && !has_any(&COUNTDOWNS))
}

/// Whether this name is given to instants and never to measured durations, as "time" may be.
pub(crate) fn means_instant(name: &str) -> bool {
    ["timestamp", "date", "datetime", "unixtime"].contains(&folded(name).as_str())
}

/// Whether this is a name for whoever a sequence belongs to, such as `user_id`.
pub(crate) fn suggests_owner(name: &str) -> bool {
    const OWNERS: &str = "user subject participant patient person individual customer client visitor account \
        session animal device sensor station machine track series sequence ticker";
    let name = folded(name);
    let stem = name.strip_suffix("id").unwrap_or(&name);
    name == "id" || OWNERS.split(' ').any(|owner| owner == stem)
}

/// The columns that have each folded name.
pub(crate) struct NameIndex(HashMap<String, Vec<usize>>);

impl NameIndex {
    pub fn new(names: &[impl AsRef<str>]) -> Self {
        let mut places = HashMap::<_, Vec<_>>::default();
        for (column, name) in names.iter().enumerate() {
            places.entry(folded(name.as_ref())).or_default().push(column);
        }
        Self(places)
    }

    /// The columns of exactly this name, or else those whose names differ only in case, spaces and underscores.
    pub fn matches(&self, names: &[impl AsRef<str>], name: &str) -> Vec<usize> {
        let mut found = self.0.get(&folded(name)).cloned().unwrap_or_default();
        if found.iter().any(|&column| names[column].as_ref() == name) {
            found.retain(|&column| names[column].as_ref() == name);
        }
        found
    }

    pub fn find(&self, names: &[impl AsRef<str>], name: &str) -> Result<usize> {
        match self.matches(names, name)[..] {
            [column] => Ok(column),
            [] => refuse!("there is no column {}; the columns are {}", quoted(name), quoted_list(names)),
            ref many => refuse!("{} columns are called {}; give each its own name", many.len(), quoted(name)),
        }
    }
}

/// Finds a column by its exact name, or else without regard to case, spaces and underscores.
pub fn find_column(names: &[impl AsRef<str>], name: &str) -> Result<usize> {
    NameIndex::new(names).find(names, name)
}
