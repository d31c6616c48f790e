//! Text values as small whole numbers.

use std::collections::HashMap;

use anyhow::Result;
use indexmap::IndexSet;
use rapidhmm::Block;

use crate::input::{Cell, canonical, fasta, quoted};
use crate::store::Store;
use crate::terminal::note;

/// Numbers symbols in the order in which they first appear.
#[derive(Default)]
pub struct Dictionary {
    names: IndexSet<Box<str>, foldhash::fast::RandomState>,
    latest: usize,
}

impl Dictionary {
    pub fn code(&mut self, name: &str) -> i32 {
        self.expected(&Cell::Text(name)).unwrap_or_else(|| {
            self.latest =
                self.names.get_index_of(name).unwrap_or_else(|| self.names.insert_full(name.into()).0);
            self.latest as i32
        })
    }

    /// The cell's code, if it is the latest symbol or the one after. Groups and labels come in runs or take
    /// turns, so most look-ups need no hash.
    #[inline(always)]
    pub fn expected(&mut self, cell: &Cell) -> Option<i32> {
        let Cell::Text(name) = cell else { return None };
        let is_at = |code: usize| self.names.get_index(code).is_some_and(|known| is_same(known, name));
        if !is_at(self.latest) {
            self.latest = Some(self.latest + 1).filter(|&next| is_at(next))?;
        }
        Some(self.latest as i32)
    }

    /// Adds another dictionary's symbols, and turns its `codes` into this one's.
    pub fn absorb(&mut self, other: &Self, codes: &mut [i32]) {
        let own: Vec<_> = other.names.iter().map(|name| self.code(name)).collect();
        translate(codes, &own);
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn into_names(self) -> Vec<String> {
        self.names.into_iter().map(String::from).collect()
    }
}

/// Names are short and tend to differ at their ends, so this beats a call to `memcmp`.
#[inline(always)]
fn is_same(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().rev().eq(b.bytes().rev())
}

/// Warns of two names that differ as a slip of the keys would. Among many names, such as words or keys, that is no
/// surprise.
pub fn tell_of_twins(what: &str, names: &[String]) {
    const MOST_NAMES: usize = 1000;
    let core =
        |name: &str| canonical(name.into()).trim_end_matches(['.', ',', ';']).replace(' ', "").to_lowercase();
    let mut cores = HashMap::new();
    let mut words =
        names.iter().filter(|name| names.len() <= MOST_NAMES && core(name).chars().nth(1).is_some());
    if let Some((first, second)) = words.find_map(|name| Some((cores.insert(core(name), name)?, name))) {
        note(format_args!(
            "{} and {} are taken as different {what}; if they are one, spell them alike",
            quoted(first),
            quoted(second)
        ));
    }
}

/// Replaces each code with its entry in `table`. A missing value, -1, stays.
pub fn translate(codes: &mut [i32], table: &[i32]) {
    codes.iter_mut().for_each(|code| *code = table.get(*code as usize).copied().unwrap_or(-1));
}

/// A column of symbols, each held as its place in `names`.
pub struct Symbols {
    pub names: Vec<String>,
    codes: Codes,
}

enum Codes {
    /// The letters of a genome, a byte each.
    Narrow(Store<u8>),
    Wide(Store<i32>),
}

impl Symbols {
    pub fn narrow(codes: Store<u8>, names: Vec<String>) -> Self {
        Self { names, codes: Codes::Narrow(codes) }
    }

    pub fn wide(codes: Store<i32>, names: Vec<String>) -> Self {
        Self { names, codes: Codes::Wide(codes) }
    }

    pub fn block(&self) -> Block<'_> {
        match &self.codes {
            Codes::Narrow(codes) => Block::column(&codes[..]).with_missing(fasta::MISSING.into()),
            Codes::Wide(codes) => Block::column(&codes[..]).with_missing(-1.0),
        }
    }

    pub fn count_missing(&self) -> usize {
        match &self.codes {
            Codes::Narrow(codes) => memchr::memchr_iter(fasta::MISSING, codes).count(),
            Codes::Wide(codes) => codes.iter().filter(|&&code| code < 0).count(),
        }
    }

    /// Gives each symbol the code that `table` has for it, or makes it missing where that is -1.
    pub fn recode(&mut self, table: &[i32]) {
        if table.iter().copied().eq(0..table.len() as i32) {
            return;
        }
        match &mut self.codes {
            Codes::Narrow(codes) => {
                let narrow = |code: usize| {
                    table.get(code).and_then(|&new| new.try_into().ok()).unwrap_or(fasta::MISSING)
                };
                let table: [u8; 256] = std::array::from_fn(narrow);
                codes.iter_mut().for_each(|code| *code = table[usize::from(*code)]);
            }
            Codes::Wide(codes) => translate(codes, table),
        }
    }

    /// Puts the symbols in order: numbers by value, and then text by its characters.
    pub fn sort(&mut self) {
        let value =
            |name: &str| name.parse::<f64>().ok().filter(|value| value.is_finite()).unwrap_or(f64::INFINITY);
        let mut order: Vec<_> =
            self.names.iter().enumerate().map(|(code, name)| (value(name), name.clone(), code)).collect();
        order.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1)));
        let mut table = vec![0; order.len()];
        order.iter().zip(0..).for_each(|((.., old), new)| table[*old] = new);
        self.recode(&table);
        self.names = order.into_iter().map(|(_, name, _)| name).collect();
    }

    pub fn reorder(&mut self, positions: impl Iterator<Item = usize>) -> Result<()> {
        match &mut self.codes {
            Codes::Narrow(codes) => codes.reorder(1, positions),
            Codes::Wide(codes) => codes.reorder(1, positions),
        }
    }
}
