//! What each sequence's rows say of its last state.

use super::batch::Tile;
use super::filter::Filter;
use super::forward::{Keep, Lattice};
use super::messages::Messages;
use super::{Job, Sums};
use crate::Result;
use crate::inference::semi_markov::SemiMarkovJob;
use crate::simd::{Row, Semiring};

/// The probability of a state together with the age of the stay in it. An ordinary chain forgets how long it has
/// stayed, so its ages are all zero.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub state: usize,
    pub age: usize,
    pub probability: f64,
}

impl Share {
    /// The greatest age in each of so many states.
    pub fn oldest<'a>(states: usize, shares: impl Iterator<Item = &'a Self>) -> Vec<usize> {
        let mut oldest = vec![0; states];
        shares.for_each(|share| oldest[share.state] = oldest[share.state].max(share.age));
        oldest
    }
}

/// Hands each sequence's number to a function, with the shares at its last row that are not zero. If a sequence is run
/// again, the later call has the final values.
pub struct Last<'a>(pub &'a (dyn Fn(usize, Vec<Share>) + Sync));

impl Job for Last<'_> {
    const KEEPS: Keep = Keep::Filtered;
    const CAUSAL: bool = true;

    fn on_semi_markov(&self) -> SemiMarkovJob<'_> {
        SemiMarkovJob::Last(self.0)
    }

    fn visit<R: Semiring>(
        &self,
        lattice: &mut Lattice<R>,
        messages: Messages,
        sums: Option<&mut Sums>,
    ) -> Result<()> {
        let (sequences, states) = (lattice.chain.problem.sequences, lattice.chain.states());
        let keep = |tile: &Tile, table: &[Row]| {
            for (lane, &first) in
                tile.spans.rows.iter().enumerate().filter(|(lane, _)| tile.lengths[*lane] > 0.0)
            {
                let rows = first..first + tile.lengths[lane] as usize;
                let lasts = (sequences.containing(first)..sequences.count())
                    .map(|one| (one, sequences.rows(one).end - 1));
                for (sequence, last) in lasts.take_while(|(_, last)| rows.contains(last)) {
                    let column = table[(last - first) * states..][..states].iter().enumerate();
                    let shares = column.map(|(state, row)| Share { state, age: 0, probability: row[lane] });
                    self.0(sequence, shares.filter(|share| share.probability > 0.0).collect());
                }
            }
        };
        Filter(&keep).visit(lattice, messages, sums)
    }
}
