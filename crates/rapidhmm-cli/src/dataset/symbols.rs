//! Text values as small whole numbers.

use anyhow::Result;
use indexmap::IndexSet;
use rapidhmm::Block;

use crate::input::fasta;
use crate::store::Store;

/// Numbers symbols in the order in which they first appear.
#[derive(Default)]
pub struct Dictionary {
    names: IndexSet<Box<str>, foldhash::fast::RandomState>,
    latest: usize,
}

impl Dictionary {
    #[inline]
    pub fn code(&mut self, name: &str) -> i32 {
        // Groups and labels come in runs, so most look-ups need no hash.
        if self.names.get_index(self.latest).is_none_or(|latest| **latest != *name) {
            self.latest =
                self.names.get_index_of(name).unwrap_or_else(|| self.names.insert_full(name.into()).0);
        }
        self.latest as i32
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

    pub fn reorder(&mut self, positions: &[u64]) -> Result<()> {
        match &mut self.codes {
            Codes::Narrow(codes) => codes.reorder(positions),
            Codes::Wide(codes) => codes.reorder(positions),
        }
    }
}
