//! The arithmetic of one [`batch`]: up to sixteen stretches of the data that advance together.
//!
//! The [`forward`] recursion fills a lattice, and a [`Job`] then uses it: [`backward`] for posteriors and counts,
//! [`traceback`] for paths, [`filter`] for what the past alone says. They all reach the transitions through an
//! [`operator`], and [`underflow`] tells them when scaling was not enough.

pub mod backward;
pub mod batch;
pub mod chain;
pub mod filter;
pub mod forward;
pub mod last;
pub mod likelihoods;
mod log_space;
pub mod messages;
pub mod operator;
mod origins;
pub mod score;
mod sparse_traceback;
pub mod traceback;
pub mod underflow;

use self::batch::Segment;
use self::chain::Chain;
use self::forward::{Keep, Lattice};
use self::messages::Messages;
use crate::inference::semi_markov::SemiMarkovJob;
use crate::simd::{Row, Scratch, Semiring};
use crate::{Result, vectorized};

/// Arrays of sums over frames, which merge by addition. No arrays at all stand for zeros.
pub type Sums = Vec<Vec<f64>>;

/// What to do with the forward lattice of each batch.
///
/// A job may pass a message from each segment to the one before it in the sequence. A message of NaNs stands
/// for none: the segment is, or is taken to be, the last. A segment may be visited more than once, with
/// better messages each time, so outputs are overwritten; it is added to the sums exactly once.
pub trait Job: Sync {
    /// How much of the lattice the job looks at.
    const KEEPS: Keep;
    /// Whether the job uses α̂ at each frame as a result in itself, as filtering does. See
    /// [`forward::Purpose::is_causal`].
    const CAUSAL: bool = false;

    /// The numbers in a message.
    fn message_len(&self) -> usize {
        0
    }

    /// The length of each array of sums.
    fn sum_lens(&self) -> &[usize] {
        &[]
    }

    /// The same job, as the recursions of a semi-Markov chain take it.
    fn on_semi_markov(&self) -> SemiMarkovJob<'_>;

    /// Does the job for one batch.
    fn visit<R: Semiring>(
        &self,
        lattice: &mut Lattice<R>,
        messages: Messages,
        sums: Option<&mut Sums>,
    ) -> Result<()>;

    /// Does the job for a lone segment from its checkpoint and its message, and returns true, if that is quicker than
    /// rebuilding its lattice.
    fn visit_without_lattice<R: Semiring>(
        &self,
        _: &Chain<R>,
        _: &Segment,
        _checkpoint: &[f64],
        _message: &mut [f64],
    ) -> bool {
        false
    }

    /// Completes the sums that the visits made.
    fn finish<R: Semiring>(&self, _chain: &Chain<R>, _sums: &mut Sums) {}
}

/// The rows times each lane's weight.
fn weighted(rows: &[Row], weights: &Row) -> Scratch {
    let mut products = Scratch::new(rows.len());
    vectorized!(s => for (product, row) in products.iter_mut().zip(rows) {
        *product = (row.load(s) * weights.load(s)).row();
    });
    products
}
