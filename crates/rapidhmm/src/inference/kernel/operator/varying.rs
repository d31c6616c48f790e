//! Weights that a model computes for each row, as a logit of covariates does.

use std::sync::OnceLock;

use super::conversion::Conversion;
use super::{Counting, Direction, Edge, Edges, Operator, Packed, Profile, Step};
use crate::inference::kernel::batch::{LaneLayout, Tile};
use crate::inference::kernel::underflow;
use crate::inference::{Evidence, Scale};
use crate::simd::{LANES, Row, Semiring, Vector};
use crate::{Moves, Result, vectorized};

/// The multiply-adds that working out a weight takes: about two exponentials.
const WEIGHT_COST: usize = 40;

pub struct Varying<'a> {
    moves: &'a Moves,
    conversion: Conversion,
    profile: Profile,
    /// Indexed by [`Direction`].
    edges: [OnceLock<Edges>; 2],
}

impl<'a> Varying<'a> {
    pub fn new<R: Semiring>(moves: &'a Moves, floor: f64) -> Self {
        let (states, terms) = (moves.states(), moves.count());
        let profile = Profile {
            states,
            terms,
            cost_in_lanes: WEIGHT_COST * terms,
            weights_per_step: terms,
            is_sparse: 4 * terms < states * states,
            ..Profile::default()
        };
        Self {
            moves,
            conversion: Conversion::new::<R>(Scale::Log, 0.0, floor),
            profile,
            edges: Default::default(),
        }
    }

    /// For each state, the moves that its entry of a product sums over.
    pub fn edges(&self, direction: Direction) -> &Edges {
        self.edges[direction as usize].get_or_init(|| match direction {
            Direction::Forward => self.edges(Direction::Backward).reversed(),
            Direction::Backward => Edges::outgoing(self.moves, |_| Some(f64::NAN)),
        })
    }
}

impl<R: Semiring> Operator<R> for Varying<'_> {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn load_weights(&self, evidence: &dyn Evidence, tile: &Tile, out: &mut [Row]) {
        if R::LOGARITHMIC || !evidence.weights(&tile.spans, tile.steps, self.conversion.floor, out) {
            evidence.log_weights(&tile.spans, tile.steps, out);
            self.conversion.slice(Row::flatten_mut(out));
        }
    }

    fn prepare(&self, direction: Direction, layout: LaneLayout) -> Result<Option<Packed<'_>>> {
        Ok((layout == LaneLayout::Segments).then(|| Packed::Varying(self.edges(direction))))
    }

    fn multiply(
        &self,
        direction: Direction,
        layout: LaneLayout,
        step: Step,
        column: &[Row],
        out: &mut [Row],
    ) {
        let edges = self.edges(direction);
        if layout == LaneLayout::Segments {
            return Packed::Varying(edges).write::<R>(step, column, out);
        }
        // The lanes go down the lists of sixteen states together.
        let (weights, values) = (Row::flatten(step.weights), Row::flatten(column));
        vectorized!(s => for (first, out) in (0..).step_by(LANES).zip(&mut *out) {
            let (states, mut sum) = (first..edges.states().min(first + LANES), Vector::splat(s, R::ZERO));
            for place in 0..states.clone().map(|state| edges.of(state).len()).fold(0, usize::max) {
                let mut terms = Row::splat(R::ZERO);
                for (term, state) in terms.iter_mut().zip(states.clone()) {
                    if let Some(edge) = edges.of(state).get(place) {
                        *term = R::product(weights[edge.number as usize], values[edge.other as usize]);
                    }
                }
                sum = R::plus(sum, terms.load(s));
            }
            *out = sum.row();
        });
    }

    fn origins<'s>(&'s self, step: Step, lane: usize, target: usize, spare: &'s mut Vec<Edge>) -> &'s [Edge] {
        let weighed = |edge: &Edge| Edge { weight: step.weights[edge.number as usize][lane], ..*edge };
        spare.clear();
        spare.extend(self.edges(Direction::Forward).of(target).iter().map(weighed));
        spare
    }

    fn weigh_origins(&self, step: Step, targets: &Row, out: &mut [Row]) {
        let outgoing = self.edges(Direction::Backward);
        vectorized!(s => for (origin, out) in out.iter_mut().enumerate() {
            let mut weight = Vector::splat(s, R::ZERO);
            for edge in outgoing.of(origin) {
                let is_target = targets.load(s).eq(f64::from(edge.other));
                weight = is_target.select(step.weights[edge.number as usize].load(s), weight);
            }
            *out = weight.row();
        });
    }

    fn count(&self, counting: &Counting, weights: &mut [Row], counts: &mut [f64]) {
        let (&Counting { tile, before, ratios, .. }, Profile { states, terms, .. }) =
            (counting, self.profile);
        let outgoing = self.edges(Direction::Backward);
        vectorized!(s => for origin in 0..states {
            for edge in outgoing.of(origin) {
                let (target, number, mut sum) = (edge.other as usize, edge.number as usize, Vector::splat(s, 0.0));
                for step in 0..tile.steps {
                    let both = R::times(before[step * states + origin].load(s), ratios[step * states + target].load(s));
                    let weight = &mut weights[step * terms + number];
                    *weight = underflow::posterior::<R, _>(R::times(both, weight.load(s))).row();
                    sum += weight.load(s);
                }
                counts[number] += counting.total(sum);
            }
        });
    }

    fn may_go_back(&self) -> bool {
        self.moves.iter().any(|(origin, target)| target < origin)
    }
}
