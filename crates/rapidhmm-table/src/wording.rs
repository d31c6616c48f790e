//! The words of notes and errors. A way out is spelled as the user's own front end takes it.

use std::fmt::{self, Display};

/// The program that hands a table over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrontEnd {
    /// Ways out are keywords, rows are counted from 0, and copies of columns stay in memory.
    Python,
    /// Ways out are flags, rows are counted from 1, and large copies go to temporary files.
    Command,
}

/// Something that the user can tell the front end.
pub(crate) enum Setting<'a> {
    Sort,
    RowOrder,
    Reversed,
    /// The column of times, if one can be suggested.
    Time(Option<&'a str>),
    Groups(Vec<&'a str>),
    OneSequence,
    /// That this column is to be modelled.
    Model(&'a str),
}

impl FrontEnd {
    pub(crate) fn spell(self, setting: Setting) -> String {
        match (self, setting) {
            (Self::Command, Setting::Sort) => "--sort".into(),
            (Self::Python, Setting::Sort) => "order=\"time\"".into(),
            (Self::Command, Setting::RowOrder) => "--file-order".into(),
            (Self::Python, Setting::RowOrder) => "order=\"rows\"".into(),
            (Self::Command, Setting::Reversed) => "--newest-first".into(),
            (Self::Python, Setting::Reversed) => "order=\"reversed\"".into(),
            (Self::Command, Setting::Time(name)) => {
                format!("--time {}", name.map_or("COLUMN".into(), shell_word))
            }
            (Self::Python, Setting::Time(name)) => format!("time={}", name.map_or(String::new(), quoted)),
            (Self::Command, Setting::Groups(names)) => format!("--group {}", shell_word(&names.join(","))),
            (Self::Python, Setting::Groups(names)) => match names[..] {
                [name] => format!("groups={}", quoted(name)),
                _ => format!("groups=[{}]", quoted_list(names)),
            },
            (Self::Command, Setting::OneSequence) => "--one-sequence".into(),
            (Self::Python, Setting::OneSequence) => "groups=[]".into(),
            (Self::Command, Setting::Model(name)) => format!("name {} in --columns", shell_word(name)),
            (Self::Python, Setting::Model(name)) => format!("give {} a family in emissions", quoted(name)),
        }
    }

    /// Whichever of two wordings is this front end's.
    pub(crate) fn choose<T>(self, python: T, command: T) -> T {
        if self == Self::Python { python } else { command }
    }
}

/// Something that was decided about a table, and that the user should be able to see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// One sentence, without a capital or a final point.
    pub text: String,
    /// Whether it should be shown at once. The others belong in a summary.
    pub is_warning: bool,
}

impl Note {
    pub(crate) fn fact(text: String) -> Self {
        Self { text, is_warning: false }
    }

    pub(crate) fn warning(text: String) -> Self {
        Self { text, is_warning: true }
    }
}

impl Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A user's text, quoted for a message: shortened, and with control characters spelled out.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// A user's text as one word of a command line.
pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-+_.,/=".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) { text.into() } else { quoted(text) }
}

/// The first few texts in quotation marks, and how many more there are.
pub(crate) fn quoted_list(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut texts = texts.into_iter();
    let shown = texts.by_ref().take(12).map(|text| quoted(text.as_ref())).collect::<Vec<_>>().join(", ");
    match texts.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The shortest text that reads back as a float. A whole number has no decimal point.
pub(crate) fn number(value: impl fmt::Debug) -> String {
    let text = format!("{value:?}");
    text.strip_suffix(".0").map_or_else(|| text.clone(), String::from)
}
