//! One value of a table, as its file holds it.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<'a> {
    Empty,
    Integer(i64),
    Number(f64),
    Text(&'a str),
    /// Text in which each quotation mark is still doubled, and a line may end in `\r\n`.
    Escaped(&'a str),
}

impl<'a> Cell<'a> {
    #[inline(always)]
    pub fn text(self) -> Cow<'a, str> {
        if let Self::Text(text) = self { text.into() } else { self.spelled_out() }
    }

    fn spelled_out(self) -> Cow<'a, str> {
        match self {
            Self::Empty => "".into(),
            Self::Integer(value) => value.to_string().into(),
            Self::Number(value) if value.is_nan() => "".into(),
            Self::Number(value) => number_text(&mut zmij::Buffer::new(), value).to_owned().into(),
            Self::Text(text) => text.into(),
            Self::Escaped(text) => text.replace("\"\"", "\"").replace("\r\n", "\n").into(),
        }
    }
}

/// The shortest text that reads back as `value`. A whole number has no decimal point.
pub fn number_text(buffer: &mut zmij::Buffer, value: f64) -> &str {
    let text = buffer.format(value);
    text.strip_suffix(".0").unwrap_or(text)
}

/// The text with ordinary letters and digits in place of the full-width ones of East Asian keyboards.
pub fn half_width(text: Cow<str>) -> Cow<str> {
    const FULL: std::ops::RangeInclusive<char> = '！'..='～';
    let narrow =
        |c: char| if FULL.contains(&c) { char::from((c as u32 - '！' as u32) as u8 + b'!') } else { c };
    if text.is_ascii() { text } else { text.chars().map(narrow).collect() }
}

/// One spelling for texts that look the same: accents composed, letters of ordinary width, and plain spaces.
pub fn canonical(text: Cow<str>) -> Cow<str> {
    if text.is_ascii() { text } else { half_width(text).replace('\u{a0}', " ").nfc().collect() }
}

/// A user's text, quoted for a message: shortened, and with control characters spelled out.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
