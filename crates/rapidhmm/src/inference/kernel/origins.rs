//! Where each lane's state may have come from, and with what weight: α̂ₜ₋₁(i) Aᵢⱼ.

use super::batch::LaneLayout;
use super::forward::Lattice;
use super::operator::{Edge, Edges, FEW_STATES, Step};
use crate::simd::{GROUP, LANES, Mask, Row, Scratch, Semiring, Simd, Vector, into_lanes};

pub struct Origins<'a, R> {
    lattice: &'a Lattice<'a, R>,
    /// The operator's weights into each state, in whichever form it stores them.
    lines: Option<&'a [[f64; GROUP]]>,
    edges: Option<&'a Edges>,
    /// The origin at each place of the lists that were last weighed; no rows unless the lists are short.
    listed: Scratch,
    spare: Vec<Edge>,
}

impl<'a, R: Semiring> Origins<'a, R> {
    pub fn new(lattice: &'a Lattice<R>) -> Self {
        let (operator, states) = (&lattice.chain.operator, lattice.batch.states);
        let lists_are_short = lattice.chain.profile.is_sparse && states > LANES;
        Self {
            lattice,
            lines: operator.stored_lines(),
            edges: lists_are_short.then(|| operator.stored_origins()).flatten(),
            listed: Scratch::filled(if lists_are_short { states } else { 0 }, 0.0),
            spare: Vec::new(),
        }
    }

    /// Whether to weigh only the moves that lead to each lane's state. Where a lane `ends`, any state will do.
    #[inline(always)]
    pub fn are_listed<S: Simd>(&self, ends: Option<Mask<S>>) -> bool {
        !self.listed.is_empty() && ends.is_none()
    }

    /// Fills a row for each state of a column, with its weight as the origin of each lane's `state`, or as the
    /// last state where the lane `ends`.
    #[inline(always)]
    pub fn weigh_all<'w, S: Simd>(
        &self,
        s: S,
        column: usize,
        state: Vector<S>,
        ends: Option<Mask<S>>,
        weights: &'w mut [Row],
    ) -> &'w mut [Row] {
        let (batch, states) = (&self.lattice.batch, weights.len());
        match self.lines {
            // Trying each of a few states is quicker than fetching each lane's own weights.
            Some(lines) if states <= FEW_STATES => {
                let lines = &lines[..states];
                for (origin, weight) in weights.iter_mut().enumerate() {
                    let mut chosen = Vector::splat(s, lines[0][origin]);
                    for (target, line) in lines.iter().enumerate().skip(1) {
                        chosen = state.eq(target as f64).select(line[origin], chosen);
                    }
                    *weight = chosen.row();
                }
            }
            Some(lines) => {
                let (groups_in_line, targets) = (states.div_ceil(GROUP), state.indices());
                into_lanes(
                    s,
                    weights,
                    #[inline(always)]
                    |lane, origin| lines[targets[lane] * groups_in_line + origin / GROUP],
                );
            }
            None => {
                // A copy lets `weights` stay in registers in the other cases.
                let mut found = Scratch::new(states);
                self.lattice.chain.operator.weigh_origins(self.step(column), &state.row(), &mut found);
                weights.copy_from_slice(&found);
            }
        }
        if let Some(ends) = ends {
            for weight in &mut *weights {
                *weight = ends.select(R::ONE, weight.load(s)).row();
            }
        }
        let filtered = &self.lattice.filtered[column * batch.height()..];
        // Best paths come here only with a segment in each lane.
        if !R::SUMS || batch.layout == LaneLayout::Segments {
            for (weight, before) in weights.iter_mut().zip(&filtered[..states]) {
                *weight = R::times(before.load(s), weight.load(s)).row();
            }
        } else {
            for (weight, &before) in weights.iter_mut().zip(&Row::flatten(filtered)[..states]) {
                *weight = R::times(Vector::splat(s, before), weight.load(s)).row();
            }
        }
        weights
    }

    /// Fills a row for each place in the lists of the moves into each lane's `state`.
    #[inline(always)]
    pub fn weigh_listed<'w, S: Simd>(
        &mut self,
        column: usize,
        state: Vector<S>,
        weights: &'w mut [Row],
    ) -> &'w mut [Row] {
        let (Lattice { chain, batch, filtered, .. }, step) = (self.lattice, self.step(column));
        let (filtered, mut filled) = (Row::flatten(&filtered[column * batch.height()..]), 0);
        for (lane, target) in state.indices().into_iter().enumerate() {
            let edges = match self.edges {
                Some(edges) => edges.of(target),
                None => chain.operator.origins(step, lane, target, &mut self.spare),
            };
            for (place, edge) in edges.iter().enumerate() {
                if place == filled {
                    (weights[place], filled) = (Row::splat(R::ZERO), filled + 1);
                }
                weights[place][lane] =
                    R::product(filtered[batch.layout.index(lane, edge.other as usize)], edge.weight);
                self.listed[place][lane] = edge.other.into();
            }
        }
        &mut weights[..filled]
    }

    /// The origins at these `places` in the lists that were last weighed.
    #[inline(always)]
    pub fn listed<S: Simd>(&self, places: Vector<S>) -> Row {
        let (places, mut origins) = (places.indices(), Row::default());
        for lane in 0..LANES {
            origins[lane] = self.listed[places[lane]][lane];
        }
        origins
    }

    /// The step out of a column. None leads out of the last one, where every lane ends or is idle.
    #[inline(always)]
    fn step(&self, column: usize) -> Step<'a> {
        self.lattice.step(column.min(self.lattice.batch.len - 1))
    }
}
