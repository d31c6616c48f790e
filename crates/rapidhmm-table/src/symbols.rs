//! Text and other values as the numbered symbols of a model.

use foldhash::{HashMap, HashSet};

use crate::names::folded;
use crate::wording::quoted;
use crate::{Alphabet, Codes, Column, Note, Schema, Text, Values, canonical};

/// What stands for a missing value in one column.
pub(crate) struct MissingCodes<'a> {
    words: Vec<&'a str>,
    /// Each number, and its rounding to single precision, in which many files hold it.
    pub numbers: Vec<f64>,
    alphabet: Option<Alphabet>,
}

impl<'a> MissingCodes<'a> {
    /// The codes of a column that goes by any of these names.
    pub fn new(schema: &'a Schema, names: &[&str]) -> Self {
        let is_own = |name: &str| names.iter().any(|own| folded(own) == folded(name));
        let own = schema.missing_in.iter().filter(|(name, _)| is_own(name)).flat_map(|(_, words)| words);
        let words: Vec<_> = schema.missing.iter().flatten().chain(own).map(String::as_str).collect();
        let numbers = words.iter().filter_map(|word| word.parse::<f64>().ok()).filter(|code| !code.is_nan());
        let mut numbers: Vec<_> = numbers.flat_map(|code| [code, f64::from(code as f32)]).collect();
        numbers.dedup();
        Self { words, numbers, alphabet: schema.alphabet }
    }

    pub fn has_text(&self, text: &str) -> bool {
        let ambiguous = match self.alphabet {
            Some(Alphabet::Nucleotides) => "NRYSWKMBDHVX-.*?",
            Some(Alphabet::AminoAcids) => "XBZJ-.*?",
            None => "",
        };
        text.is_empty()
            || self.words.contains(&text)
            || (text.len() == 1 && ambiguous.contains(&text.to_ascii_uppercase()))
            || (!self.numbers.is_empty() && text.parse().is_ok_and(|number| self.numbers.contains(&number)))
    }
}

/// The first row of each distinct value of a column, in the order of the rows.
pub(crate) fn first_rows(column: &Column, rows: usize) -> Vec<usize> {
    let most = if let Values::Text(text) = &column.values { text.dictionary.len() } else { usize::MAX };
    let (mut seen, mut latest) = (HashSet::default(), None);
    let is_new = |&row: &usize| {
        let key = column.key(row);
        std::mem::replace(&mut latest, key) != key && key.is_some_and(|key| seen.insert(key))
    };
    (0..rows).filter(is_new).take(most).collect()
}

/// Whether each entry of a dictionary is the value of some row.
pub(crate) fn used_entries(column: &Column, text: &Text, rows: usize) -> Vec<bool> {
    let mut is_used = vec![false; text.dictionary.len()];
    match (text.codes, column.nulls) {
        // A search for one byte is many times as fast as a look at each, and a genome has billions.
        (Codes::Narrow(codes), None) => {
            is_used.iter_mut().zip(0..u8::MAX).for_each(|(is_used, code)| *is_used = codes.contains(&code))
        }
        _ => (0..rows).filter_map(|row| column.key(row)).for_each(|code| is_used[code as usize] = true),
    }
    is_used
}

/// The symbols of a column. Declared categories keep their order, and with `keep_unused` are all there. Other
/// symbols are those that occur: first the numbers by value, and then the texts by their characters.
pub(crate) fn symbols_of(
    column: &Column,
    rows: usize,
    missing: &MissingCodes,
    keep_unused: bool,
) -> Vec<String> {
    let (mut symbols, is_ordered): (Vec<String>, _) = match &column.values {
        Values::Booleans(_) => (vec!["False".into(), "True".into()], true),
        Values::Text(text) if text.is_ordered && keep_unused => (text.dictionary.to_vec(), true),
        Values::Text(text) => {
            let entries = text.dictionary.iter().zip(used_entries(column, text, rows));
            (entries.filter(|entry| entry.1).map(|entry| entry.0.clone()).collect(), text.is_ordered)
        }
        _ => (first_rows(column, rows).into_iter().map(|row| column.spelled(row).into()).collect(), false),
    };
    let mut seen = HashSet::default();
    symbols.retain(|symbol| !missing.has_text(symbol) && seen.insert(symbol.clone()));
    if !is_ordered {
        sort_symbols(&mut symbols);
    }
    symbols
}

/// Keeps the first of the symbols that look the same, such as a word with composed and with separate accents.
pub(crate) fn merge_lookalikes(symbols: &mut Vec<String>) {
    let mut seen = HashSet::default();
    symbols.retain(|symbol| seen.insert(canonical(symbol.into()).into_owned()));
}

/// Puts symbols in their default order: first the numbers by value, and then the texts by their characters.
pub fn sort_symbols(symbols: &mut [String]) {
    let value =
        |text: &str| text.parse().ok().filter(|value: &f64| value.is_finite()).unwrap_or(f64::INFINITY);
    symbols.sort_by(|a, b| value(a).total_cmp(&value(b)).then_with(|| a.cmp(b)));
}

/// Looks texts up among a model's symbols.
pub(crate) struct Vocabulary<'a> {
    exact: HashMap<&'a str, usize>,
    symbols: &'a [String],
    loose: std::cell::OnceCell<HashMap<String, usize>>,
    ignores_case: bool,
}

impl<'a> Vocabulary<'a> {
    pub fn new(symbols: &'a [String], ignores_case: bool) -> Self {
        let exact = symbols.iter().map(String::as_str).zip(0..).collect();
        Self { exact, symbols, loose: Default::default(), ignores_case }
    }

    /// The symbol that is spelled so, or else the one that this could have been before another program saved it.
    pub fn code(&self, text: &str) -> Option<usize> {
        let plain = |text: &str| if self.ignores_case { text.to_uppercase() } else { normalized(text) };
        let loose =
            || self.loose.get_or_init(|| self.symbols.iter().map(|symbol| plain(symbol)).zip(0..).collect());
        self.exact.get(text).or_else(|| loose().get(&plain(text))).copied()
    }
}

/// What is left of a symbol that has been through other programs: 1.0 is 1, TRUE is True, `'=x` is `=x`, and an
/// accent is the same however it is stored.
fn normalized(symbol: &str) -> String {
    let symbol = &*canonical(symbol.trim().into());
    match symbol.parse::<f64>() {
        Ok(number) if number.abs() < 1e15 => number.to_string(),
        _ if truth_value(symbol).is_some() => symbol.to_lowercase(),
        _ => symbol
            .strip_prefix('\'')
            .filter(|rest| rest.starts_with(['=', '+', '-', '@']))
            .unwrap_or(symbol)
            .into(),
    }
}

/// 0 for "false" and 1 for "true", in any case.
pub(crate) fn truth_value(text: &str) -> Option<f64> {
    ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(text)).map(|value| value as f64)
}

/// A warning of two names that differ as a slip of the keys would. Among many names, such as words or keys, that
/// is no surprise.
pub(crate) fn note_twins(what: &str, names: &[String]) -> Option<Note> {
    const MOST_NAMES: usize = 1000;
    let core =
        |name: &str| canonical(name.into()).trim_end_matches(['.', ',', ';']).replace(' ', "").to_lowercase();
    let mut cores = HashMap::default();
    let mut words =
        names.iter().filter(|name| names.len() <= MOST_NAMES && core(name).chars().nth(1).is_some());
    let (first, second) = words.find_map(|name| Some((cores.insert(core(name), name)?, name)))?;
    Some(Note::warning(format!(
        "{} and {} are taken as different {what}; if they are one, spell them alike",
        quoted(first),
        quoted(second)
    )))
}

/// A warning of symbols that seem to be DNA, but are not simply its four bases.
pub(crate) fn note_dna(symbols: &[String]) -> Option<Note> {
    let is_dna = |symbol: &String| symbol.chars().all(|letter| "ACGTUNacgtun-".contains(letter));
    let has_every_base =
        "ACG".chars().all(|base| symbols.iter().any(|s| s.to_ascii_uppercase().contains(base)));
    let advice = if symbols.iter().all(|symbol| symbol.len() >= 8) {
        "each whole string of DNA is taken as one symbol; to model the bases, join the strings and give their lengths"
    } else if symbols.iter().all(|symbol| symbol.len() == 1)
        && symbols.iter().any(|s| !"ACGTU".contains(s.as_str()))
    {
        "the symbols look like DNA, but small letters, N and gaps are taken as symbols of their own; to model \
         the four bases, use capitals and make the others missing"
    } else {
        return None;
    };
    (has_every_base && symbols.iter().all(is_dna)).then(|| Note::warning(advice.into()))
}
