//! Which random effects meet in a sequence.
//!
//! Effects that no chain of sequences links are independent given the data. The information of the effects is
//! therefore block-diagonal, and one E-step can move an effect in every block at once.

use std::ops::Range;

use crate::error::require;
use crate::limits::MAX_LINKED_EFFECTS;
use crate::regression::random::level_of;
use crate::regression::{NEW_LEVEL, Slot};
use crate::{Data, Model, Owner, Result, Status};

/// The sequences that count, in sets that have no level in common.
pub(crate) struct Blocks<'a> {
    pub data: &'a Data<'a>,
    pub(super) list: Vec<Block>,
    /// The effects that the data speak of, block after block.
    pub(super) effects: Vec<Effect>,
}

pub(super) struct Block {
    pub effects: Range<usize>,
    pub sequences: Vec<usize>,
    /// The weight of each of its sequences. It counts copies of the whole block, each with effects of its own.
    pub weight: f64,
}

/// One unit's effect for one level.
#[derive(Clone, Copy)]
pub(super) struct Effect {
    /// Its place among all the model's parameters, and that of its standard deviation.
    pub slot: Slot,
    pub spread: Slot,
}

/// One random term. Its levels are the nodes from `first` on, in a graph whose edges are sequences.
struct Term<'a> {
    parameter: usize,
    factor: &'a str,
    levels: usize,
    first: usize,
    /// Those whose standard deviation may be above zero.
    units: Vec<usize>,
}

impl<'a> Blocks<'a> {
    pub fn of(model: &Model, data: &'a Data<'a>) -> Result<Self> {
        model.check_data(data)?;
        let (list, sequences) = (Vec::from_iter(model.owned_parameters()), data.sequences());
        let weight = |sequence: usize| data.weights().map_or(1.0, |weights| weights[sequence]);
        let counted = || (0..sequences.count()).filter(|&sequence| weight(sequence) > 0.0);

        // The first nodes are the sequences themselves.
        let (mut sets, mut terms) = (Sets(Vec::from_iter(0..sequences.count())), Vec::new());
        for (parameter, &(owner, effects)) in list.iter().enumerate() {
            let Some(term) = effects.random_term() else { continue };
            let (spread, place, first) = (list[parameter - 1].1, model.codes_of(owner, term), sets.0.len());
            require!(
                effects.fixed && !effects.is_tied(),
                "{} holds predictions, which can be neither shared nor freed",
                effects.name()
            );
            let is_none = |unit: usize| {
                spread.is_ruled_out(unit)
                    || (spread.status(unit) == Status::Held && spread.values()[unit] == 0.0)
            };
            let units = Vec::from_iter((0..spread.values().len()).filter(|&unit| !is_none(unit)));
            sets.0.extend(first..first + term.levels);
            for codes in data.columns(place..place + 1).filter(|_| !units.is_empty()) {
                for sequence in counted() {
                    let mut last = NEW_LEVEL;
                    for row in rows_read(owner, sequences.rows(sequence)) {
                        let code = codes.get(row, 0);
                        if code == std::mem::replace(&mut last, code) || code == NEW_LEVEL || code.is_nan() {
                            continue;
                        }
                        let level = level_of(code, term.levels).ok_or_else(|| crate::Error::Observation {
                            row,
                            column: place,
                            name: format!("{:?}", term.column),
                            value: code,
                            expected: format!("a level from 0 to {}, or -1 for a new one", term.levels - 1),
                        })?;
                        sets.join(sequence, first + level);
                    }
                }
            }
            terms.push(Term { parameter, factor: &term.factor, levels: term.levels, first, units });
        }

        // A set goes by its lowest node, which is its first sequence unless it has none.
        let mut members = vec![(Vec::new(), Vec::new()); sequences.count()];
        counted().for_each(|sequence| members[sets.root(sequence)].0.push(sequence));
        for &Term { parameter, levels, first, ref units, .. } in &terms {
            for level in 0..levels {
                let Some((_, effects)) = members.get_mut(sets.root(first + level)) else { continue };
                effects.extend(units.iter().map(|&unit| Effect {
                    slot: Slot { parameter, index: unit * levels + level },
                    spread: Slot { parameter: parameter - 1, index: unit },
                }));
            }
        }
        let mut factors = Vec::from_iter(terms.iter().map(|term| format!("random({})", term.factor)));
        factors.sort_unstable();
        factors.dedup();
        let (mut blocks, factors) =
            (Self { data, list: Vec::new(), effects: Vec::new() }, factors.join(" and "));
        for (sequences, effects) in members.into_iter().filter(|(sequences, _)| !sequences.is_empty()) {
            let (first, count) = (sequences[0], effects.len());
            require!(
                count <= MAX_LINKED_EFFECTS,
                "{factors} would have {count} effects that are linked through sequences, but the limit is \
                 {MAX_LINKED_EFFECTS}; give each individual sequences of its own with groups, put a term in \
                 shared(), or make a factor with few levels a plain term"
            );
            if let Some(other) = sequences.iter().find(|&&other| weight(other) != weight(first)) {
                return Err(crate::Error::Input(format!(
                    "with {factors} a weight is that of a whole level, but sequences {first} and {other} share \
                     levels and have the weights {} and {}",
                    weight(first),
                    weight(*other)
                )));
            }
            let start = blocks.effects.len();
            blocks.effects.extend(effects);
            blocks.list.push(Block { effects: start..start + count, sequences, weight: weight(first) });
        }
        Ok(blocks)
    }

    /// The weight of each block.
    pub fn weights(&self) -> Vec<f64> {
        self.list.iter().map(|block| block.weight).collect()
    }

    /// Calls `work` on the sequences of some blocks, and tells it the block of each.
    pub(super) fn with_data<T>(
        &self,
        chosen: &[usize],
        work: impl FnOnce(&Data, &[usize]) -> Result<T>,
    ) -> Result<T> {
        let own = |&block: &usize| self.list[block].sequences.iter().map(move |&sequence| (sequence, block));
        let (mut pairs, sequences) = (Vec::from_iter(chosen.iter().flat_map(own)), self.data.sequences());
        pairs.sort_unstable();
        let (runs, homes): (Vec<_>, Vec<_>) =
            pairs.into_iter().map(|(sequence, block)| (sequences.rows(sequence), block)).unzip();
        if runs.len() == sequences.count() {
            work(self.data, &homes)
        } else {
            work(&self.data.excerpt(runs)?, &homes)
        }
    }
}

/// The rows of a sequence in which one part of a model reads its covariates.
fn rows_read(owner: Owner, rows: Range<usize>) -> Range<usize> {
    match owner {
        Owner::Start => rows.start..rows.start + 1,
        Owner::Transitions => rows.start + 1..rows.end,
        _ => rows,
    }
}

/// Disjoint sets of nodes. Each node points to a lower one of its set, and the lowest to itself.
struct Sets(Vec<usize>);

impl Sets {
    fn root(&mut self, mut node: usize) -> usize {
        while self.0[node] != node {
            self.0[node] = self.0[self.0[node]];
            node = self.0[node];
        }
        node
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b)] = a.min(b);
    }
}
