//! The transitions as a linear map, in one arithmetic. The engine and the live stream both go through it.
//!
//! ```text
//! forward    (x A)(j) = Σᵢ x(i) Aᵢⱼ
//! backward   (A x)(i) = Σⱼ Aᵢⱼ x(j)
//! origins    the states i with Aᵢⱼ > 0, and those weights, for tracing a path back
//! counts     Σₜ α̂ₜ₋₁(i) Aᵢⱼ rₜ(j), gathered as the structure's parameters need it
//! ```
//!
//! Each [`Structure`] has its own [`Operator`], in its own file. A new one needs [`Operator::multiply`],
//! [`Operator::origins`] and [`Operator::count`]; the other methods only make it faster.

mod constant;
mod conversion;
mod edges;
mod kronecker;
mod product;
mod stacked;
mod stay_or_jump;
mod varying;

pub use self::edges::{Edge, Edges};
pub(super) use self::product::with_multiplier;
pub use self::product::{FEW_STATES, Few, Multiplier, Packed, Product};
use self::{
    constant::Constant, kronecker::KroneckerOperator, stacked::Stacked, stay_or_jump::StayOrJumpOperator,
    varying::Varying,
};
use super::batch::{LaneLayout, Tile};
use crate::Result;
use crate::inference::{Evidence, Output, Structure};
use crate::simd::{GROUP, LANES, Row, Semiring, Simd, Vector};

/// The operator of a structure. In ordinary arithmetic, weights that are not zero are raised to at least `floor`.
pub fn operator<'a, R: Semiring>(structure: &Structure<'a>, floor: f64) -> Box<dyn Operator<R> + 'a> {
    match structure {
        Structure::Constant(moves) => Box::new(Constant::new(*moves, floor)),
        Structure::Computed(moves) => Box::new(Varying::new::<R>(moves, floor)),
        Structure::Stack(stack) => Box::new(Stacked::new::<R>(stack, floor)),
        Structure::StayOrJump { jump, target } => Box::new(StayOrJumpOperator::new::<R>(jump, target, floor)),
        Structure::Kronecker(factors) => Box::new(KroneckerOperator::new(factors, floor)),
    }
}

/// Which way a vector goes through the transitions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// The step that a product is for, which matters where the weights change with time.
#[derive(Clone, Copy, Default)]
pub struct Step<'a> {
    /// With a segment in each lane, what [`Operator::load_weights`] wrote for the step. With the states in the
    /// lanes there are none, except that a stream puts computed weights here, side by side.
    pub weights: &'a [Row],
    /// With the states in the lanes, the row of the data that the step leads into.
    pub row: usize,
}

impl<'a> Step<'a> {
    /// The step into a `row` of the data, whose weights are in one `column` of a table with `count` rows in each.
    #[inline(always)]
    pub fn new(table: &'a [Row], count: usize, column: usize, row: usize) -> Self {
        // Unlike indexing, this leaves no check behind in a product that reads no weights.
        Self { weights: table.get(column * count..(column + 1) * count).unwrap_or_default(), row }
    }
}

/// What the kernels and the scheduler need to know of an operator.
#[derive(Clone, Copy, Default)]
pub struct Profile {
    pub states: usize,
    /// The multiply-adds in a product.
    pub terms: usize,
    /// The further cost of a step's weights, in multiply-adds, with a segment in each lane.
    pub cost_in_lanes: usize,
    /// The same with the states in the lanes; `None` if the engine cannot run it so.
    pub cost_alone: Option<usize>,
    /// The rows that [`Operator::load_weights`] writes for each step.
    pub weights_per_step: usize,
    /// Whether a state has few origins, for the number of states.
    pub is_sparse: bool,
    /// A lower bound on the weight between any two states, in ordinary arithmetic.
    pub least_weight: f64,
    /// The logarithm of a factor that was taken out of every weight to keep it at most one.
    pub log_factor: f64,
}

/// The two factors of ξₜ(i, j) = α̂ₜ₋₁(i) Aᵢⱼ rₜ(j) in one tile, with a row for each state at each step.
pub struct Counting<'a> {
    pub tile: &'a Tile,
    /// α̂ₜ₋₁.
    pub before: &'a [Row],
    /// rₜ, which is zero where no move leads into the frame.
    pub ratios: &'a [Row],
    /// The weight of each lane's sequence, unless all are one.
    pub sequence_weights: Option<&'a Row>,
    /// Where a stack writes the counts of matrices that no two rows share.
    pub by_matrix: Option<&'a Output<'a, f64>>,
}

/// The transitions in the arithmetic `R`. With the states in the lanes, every vector that goes in or comes out
/// is padded with `R::ZERO`.
pub trait Operator<R: Semiring>: Send + Sync {
    fn profile(&self) -> &Profile;

    /// Writes the product of the transitions with a column.
    fn multiply(&self, direction: Direction, layout: LaneLayout, step: Step, column: &[Row], out: &mut [Row]);

    /// The moves into `target` in one lane, with their weights. They may be listed in `spare`.
    fn origins<'s>(&'s self, step: Step, lane: usize, target: usize, spare: &'s mut Vec<Edge>) -> &'s [Edge];

    /// Adds a tile's moves to the counts. `weights` are the tile's own. If they are computed, they become ξₜ.
    fn count(&self, counting: &Counting, weights: &mut [Row], counts: &mut [f64]);

    /// Completes the counts, once every tile has been added.
    fn finish_counts(&self, _counts: &mut [f64]) {}

    /// Writes the weights of each step of a tile, for a segment in each lane.
    fn load_weights(&self, _evidence: &dyn Evidence, _tile: &Tile, _out: &mut [Row]) {}

    /// Makes ready for products, and returns the packed weights that can stand in for [`multiply`](Self::multiply), if any.
    fn prepare(&self, _: Direction, _: LaneLayout) -> Result<Option<Packed<'_>>> {
        Ok(None)
    }

    /// What [`origins`](Self::origins) gives for each state, if that is stored and never changes.
    fn stored_origins(&self) -> Option<&Edges> {
        None
    }

    /// For each state the weights of the moves into it, from every state and padded to whole groups, if they are
    /// stored so.
    fn stored_lines(&self) -> Option<&[[f64; GROUP]]> {
        None
    }

    /// Writes a row for each state, with the weight of its move to each lane's target.
    fn weigh_origins(&self, step: Step, targets: &Row, out: &mut [Row]) {
        weigh_listed_origins::<R>(self, step, targets, out);
    }

    /// The origin with the best way into `target`, given the scores `before` with the states in the lanes.
    fn best_origin(&self, step: Step, target: usize, before: &[Row], spare: &mut Vec<Edge>) -> usize {
        Edge::heaviest::<R>(self.origins(step, 0, target, spare), Row::flatten(before))
    }

    /// The mean weight of a state's likeliest move; one if that is not known.
    fn persistence(&self) -> f64 {
        1.0
    }

    /// Whether some move may lead to a state with a lower number.
    fn may_go_back(&self) -> bool {
        true
    }
}

/// [`Operator::weigh_origins`], one lane after another.
fn weigh_listed_origins<R: Semiring>(
    operator: &(impl Operator<R> + ?Sized),
    step: Step,
    targets: &Row,
    out: &mut [Row],
) {
    let mut spare = Vec::new();
    out.fill(Row::splat(R::ZERO));
    for lane in 0..LANES {
        for edge in operator.origins(step, lane, targets[lane] as usize, &mut spare) {
            out[edge.other as usize][lane] = edge.weight;
        }
    }
}

impl Counting<'_> {
    /// The sum of a count over the lanes, each by the weight of its sequence.
    #[inline(always)]
    fn total<S: Simd>(&self, count: Vector<S>) -> f64 {
        match self.sequence_weights {
            Some(weights) => (count * weights.load(count.simd())).sum(),
            None => count.sum(),
        }
    }
}
