//! Which moves between states exist.

use std::ops::Range;
use std::sync::Arc;

use crate::error::require;
use crate::limits::{MAX_STATES, MAX_VALUES};
use crate::{Error, Result};

/// The moves that a chain may make, numbered by origin and then by target. Everything that belongs to a
/// move, such as its probability or its expected count, is stored in that order.
#[derive(Clone, Debug, PartialEq)]
pub struct Moves {
    states: usize,
    listed: Option<Arc<Listed>>,
}

#[derive(Debug, PartialEq)]
struct Listed {
    starts: Vec<usize>,
    targets: Vec<usize>,
}

impl Moves {
    /// Every move, so that move `i * states + j` goes from `i` to `j`.
    pub fn all(states: usize) -> Result<Self> {
        check_states(states)?;
        let most = MAX_VALUES.isqrt();
        require!(
            states <= most,
            "dense transitions have at most {most} states, not {states}; make them sparse"
        );
        Ok(Self { states, listed: None })
    }

    /// Moves in compressed sparse rows: state `i` may go to `targets[starts[i]..starts[i + 1]]`, ascending.
    pub fn listed(starts: Vec<usize>, targets: Vec<usize>) -> Result<Self> {
        let states = starts.len().saturating_sub(1);
        check_states(states)?;
        let bounded = starts[0] == 0 && starts.is_sorted() && starts[states] == targets.len();
        require!(
            bounded,
            "the rows of the sparse transitions do not cover their {} moves in order",
            targets.len()
        );
        for (state, bounds) in starts.windows(2).enumerate() {
            let row = &targets[bounds[0]..bounds[1]];
            if row.is_empty() {
                return Err(Error::parameter("transmat", format!("allows no move out of state {state}")));
            }
            let ordered = row.is_sorted_by(|a, b| a < b) && row[row.len() - 1] < states;
            require!(ordered, "the moves out of state {state} must go to ascending states below {states}");
        }
        Ok(Self::trusted(starts, targets))
    }

    /// [`listed`](Self::listed) moves that are known to be sound, among any number of states.
    pub(crate) fn trusted(starts: Vec<usize>, targets: Vec<usize>) -> Self {
        Self { states: starts.len() - 1, listed: Some(Arc::new(Listed { starts, targets })) }
    }

    /// The moves that are true in a states × states mask.
    pub fn from_mask(mask: &[bool]) -> Result<Self> {
        let states = mask.len().isqrt();
        require!(states > 0 && states * states == mask.len(), "the transition mask must be states × states");
        let (mut starts, mut targets) = (vec![0], Vec::new());
        for row in mask.chunks_exact(states) {
            targets.extend((0..states).filter(|&target| row[target]));
            starts.push(targets.len());
        }
        Self::listed(starts, targets)
    }

    /// The number of states.
    pub fn states(&self) -> usize {
        self.states
    }

    /// The number of moves.
    pub fn count(&self) -> usize {
        self.listed.as_ref().map_or(self.states * self.states, |listed| listed.targets.len())
    }

    /// Whether the moves were listed, as opposed to [all](Self::all) being allowed.
    #[inline]
    pub fn is_listed(&self) -> bool {
        self.listed.is_some()
    }

    /// The numbers of the moves out of a state.
    #[inline]
    pub fn out_of(&self, origin: usize) -> Range<usize> {
        match &self.listed {
            Some(listed) => listed.starts[origin]..listed.starts[origin + 1],
            None => origin * self.states..(origin + 1) * self.states,
        }
    }

    /// The targets of the moves out of a state.
    #[inline]
    pub fn targets(&self, origin: usize) -> impl Iterator<Item = usize> + Clone {
        let (numbers, listed) = (self.out_of(origin), self.listed.as_deref());
        let first = numbers.start;
        numbers.map(move |number| listed.map_or(number - first, |listed| listed.targets[number]))
    }

    /// The number of the move between two states, if there is one.
    #[inline]
    pub fn number(&self, origin: usize, target: usize) -> Option<usize> {
        let numbers = self.out_of(origin);
        let offset = match &self.listed {
            Some(listed) => listed.targets[numbers.clone()].binary_search(&target).ok()?,
            None => target,
        };
        Some(numbers.start + offset)
    }

    /// The origin and the target of one move.
    pub fn ends(&self, number: usize) -> (usize, usize) {
        match &self.listed {
            Some(listed) => {
                (listed.starts.partition_point(|&start| start <= number) - 1, listed.targets[number])
            }
            None => (number / self.states, number % self.states),
        }
    }

    /// The moves once old state `order[k]` is state k, with the old number of each.
    pub(crate) fn permuted(&self, order: &[usize]) -> (Self, Vec<usize>) {
        let mut renamed = vec![0; self.states];
        order.iter().enumerate().for_each(|(new, &old)| renamed[old] = new);
        let (mut starts, mut moves) = (vec![0], Vec::with_capacity(self.count()));
        for &origin in order {
            let first = moves.len();
            moves.extend(self.targets(origin).map(|target| renamed[target]).zip(self.out_of(origin)));
            moves[first..].sort_unstable();
            starts.push(moves.len());
        }
        let (targets, numbers) = moves.into_iter().unzip();
        (
            Self {
                states: self.states,
                listed: self.is_listed().then(|| Arc::new(Listed { starts, targets })),
            },
            numbers,
        )
    }

    /// The origin and target of each move in turn.
    pub fn iter(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        (0..self.states).flat_map(|origin| self.targets(origin).map(move |target| (origin, target)))
    }

    /// Lays out one value a move as a states × states matrix, with zeros elsewhere.
    pub fn to_dense(&self, values: &[f64]) -> Result<Vec<f64>> {
        let mut dense = vec![0.0; Self::all(self.states)?.count()];
        self.iter()
            .zip(values)
            .for_each(|((origin, target), &value)| dense[origin * self.states + target] = value);
        Ok(dense)
    }
}

fn check_states(states: usize) -> Result<()> {
    require!((1..=MAX_STATES).contains(&states), "a model has 1 to {MAX_STATES} states, not {states}");
    Ok(())
}
