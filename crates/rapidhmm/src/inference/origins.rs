//! Where each lane's state may have come from, and with what weight: α̂ₜ₋₁(i) Aᵢⱼ.

use super::batch::Layout;
use super::forward::Lattice;
use crate::simd::{GROUP, LANES, Mask, Row, Semiring, Simd, Vector, into_lanes};

/// Up to so many states, trying them all is quicker than fetching each lane's own weights.
const FEW_STATES: usize = 4;

pub struct Origins<'a, R> {
    lattice: &'a Lattice<'a, R>,
    /// The weights into each state, if they are constant and most moves can happen.
    lines: Option<&'a [[f64; GROUP]]>,
}

impl<'a, R: Semiring> Origins<'a, R> {
    pub fn new(lattice: &'a Lattice<R>) -> Self {
        Self { lattice, lines: lattice.chain.is_dense().then(|| lattice.chain.incoming_lines()) }
    }

    /// Whether to weigh only the moves that lead to each lane's state. Where a lane `ends`, any state will do.
    #[inline(always)]
    pub fn are_listed<S: Simd>(&self, ends: Mask<S>) -> bool {
        self.lines.is_none() && self.lattice.batch.states > LANES && !ends.any()
    }

    /// Fills a row for each state of a column, with its weight as the origin of each lane's `state`, or as the
    /// last state where the lane `ends`.
    #[inline(always)]
    pub fn weigh_all<'w, S: Simd>(
        &self,
        s: S,
        column: usize,
        state: Vector<S>,
        ends: Mask<S>,
        weights: &'w mut [Row],
    ) -> &'w mut [Row] {
        let (chain, batch, states) = (self.lattice.chain, &self.lattice.batch, weights.len());
        match self.lines {
            Some(lines) if states <= FEW_STATES => {
                for (target, line) in lines[..states].iter().enumerate() {
                    for (weight, &own) in weights.iter_mut().zip(line) {
                        *weight = state.eq(target as f64).select(own, weight.load(s)).row();
                    }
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
                let varying = self.varying(column);
                for (origin, row) in weights.iter_mut().enumerate() {
                    let mut weight = Vector::splat(s, R::ZERO);
                    for edge in chain.outgoing.of(origin) {
                        let own =
                            varying.get(edge.number as usize).copied().unwrap_or(Row::splat(edge.weight));
                        weight = state.eq(f64::from(edge.other)).select(own.load(s), weight);
                    }
                    *row = weight.row();
                }
            }
        }
        let filtered = &self.lattice.filtered[column * batch.height()..];
        for (origin, weight) in weights.iter_mut().enumerate() {
            let before = match batch.layout {
                Layout::Chains => filtered[origin].load(s),
                Layout::States => Vector::splat(s, Row::flatten(filtered)[origin]),
            };
            *weight = R::times(before, ends.select(R::ONE, weight.load(s))).row();
        }
        weights
    }

    /// Fills a row for each place in the lists of the moves into each lane's `state`.
    #[inline(always)]
    pub fn weigh_listed<'w, S: Simd>(
        &self,
        column: usize,
        state: Vector<S>,
        weights: &'w mut [Row],
    ) -> &'w mut [Row] {
        let (batch, varying) = (&self.lattice.batch, self.varying(column));
        let (filtered, mut filled) = (Row::flatten(&self.lattice.filtered[column * batch.height()..]), 0);
        for (lane, target) in state.indices().into_iter().enumerate() {
            for (place, edge) in self.lattice.chain.incoming.of(target).iter().enumerate() {
                if place == filled {
                    (weights[place], filled) = (Row::splat(R::ZERO), filled + 1);
                }
                let own = varying.get(edge.number as usize).map_or(edge.weight, |row| row[lane]);
                weights[place][lane] = R::product(filtered[batch.index(lane, edge.other as usize)], own);
            }
        }
        &mut weights[..filled]
    }

    /// The origins at these `places` in the lists of the moves into each lane's `state`.
    #[inline(always)]
    pub fn listed<S: Simd>(&self, state: Vector<S>, places: Vector<S>) -> Row {
        let (targets, places, mut origins) = (state.indices(), places.indices(), Row::default());
        for lane in 0..LANES {
            let edge = self.lattice.chain.incoming.of(targets[lane]).get(places[lane]);
            origins[lane] = edge.map_or(0.0, |edge| edge.other.into());
        }
        origins
    }

    /// The weights of the moves out of a column, if they change with time. No move leads out of the last one,
    /// where every lane ends or is idle.
    #[inline(always)]
    fn varying(&self, column: usize) -> &[Row] {
        let count = self.lattice.chain.varying_weights();
        &self.lattice.weights[column.min(self.lattice.batch.len - 1) * count..][..count]
    }
}
