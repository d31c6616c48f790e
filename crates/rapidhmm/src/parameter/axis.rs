//! What each axis of a parameter runs over.

use crate::Moves;

/// One axis of a [`Parameter`](super::Parameter), with its length. Renumbering the states, sharing a value
/// among them and labelling a table all go by the axes, so none of them needs to know the parameter.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Axis {
    /// The states. It is always the first axis.
    State(usize),
    /// The states again, as the targets of moves.
    Target(usize),
    /// The moves of a chain, by origin and then by target. It is always the first axis.
    Move(Moves),
    /// An emission's observed columns.
    Column(usize),
    /// The symbols of a categorical column.
    Symbol(usize),
    /// The components of a mixture.
    Component(usize),
    /// An emission's covariates, followed by its lagged columns.
    Regressor(usize),
    /// An intercept, followed by the covariates.
    Term(usize),
    /// The levels of a random term.
    Level(usize),
    /// Anything else. Its places are known by their numbers.
    Other(usize),
}

impl Axis {
    /// The number of places along it.
    pub fn size(&self) -> usize {
        match *self {
            Self::Move(ref moves) => moves.count(),
            Self::State(size)
            | Self::Target(size)
            | Self::Column(size)
            | Self::Symbol(size)
            | Self::Component(size)
            | Self::Regressor(size)
            | Self::Term(size)
            | Self::Level(size)
            | Self::Other(size) => size,
        }
    }

    /// The axis once old state `order[k]` is state k, with the old place of each new one.
    pub(super) fn permuted(&self, order: &[usize]) -> (Self, Vec<usize>) {
        match self {
            Self::State(_) | Self::Target(_) => (self.clone(), order.to_vec()),
            Self::Move(moves) => {
                let (moves, sources) = moves.permuted(order);
                (Self::Move(moves), sources)
            }
            _ => (self.clone(), (0..self.size()).collect()),
        }
    }
}
