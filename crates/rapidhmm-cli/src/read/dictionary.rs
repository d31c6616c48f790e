//! Texts as small whole numbers.

use indexmap::IndexSet;

use super::cell::Cell;

/// Numbers texts in the order in which they first appear.
#[derive(Default)]
pub struct Dictionary {
    pub texts: IndexSet<String, foldhash::fast::RandomState>,
    latest: usize,
}

impl Dictionary {
    /// The cell's code, which is -1 if it is empty. Groups and labels come in runs or take turns, so the latest
    /// text and the one after it are tried before any hash.
    #[inline(always)]
    pub fn code(&mut self, cell: &Cell) -> i32 {
        // Texts are short and tend to differ at their ends, so this beats a call to `memcmp`.
        let is_same = |a: &str, b: &str| a.len() == b.len() && a.bytes().rev().eq(b.bytes().rev());
        let is_at =
            |code| matches!((cell, self.texts.get_index(code)), (Cell::Text(a), Some(b)) if is_same(a, b));
        if !is_at(self.latest) {
            if !is_at(self.latest + 1) {
                return self.look_up(&cell.text());
            }
            self.latest += 1;
        }
        self.latest as i32
    }

    fn look_up(&mut self, text: &str) -> i32 {
        if text.is_empty() {
            return -1;
        }
        self.latest = self.texts.get_index_of(text).unwrap_or_else(|| self.texts.insert_full(text.into()).0);
        self.latest as i32
    }

    /// Adds another dictionary's texts, and turns its `codes` into this one's. The `missing` texts get -1.
    pub fn absorb(&mut self, other: &Self, codes: &mut [i32], missing: &[&str]) {
        let code = |text: &String| if missing.contains(&&**text) { -1 } else { self.code(&Cell::Text(text)) };
        let own: Vec<_> = other.texts.iter().map(code).collect();
        codes.iter_mut().for_each(|code| *code = own.get(*code as usize).copied().unwrap_or(-1));
    }
}
