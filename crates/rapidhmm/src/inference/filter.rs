//! The jobs that need no backward pass.

use super::batch::Layout;
use super::forward::Lattice;
use super::seams::Relay;
use super::{Job, Sums, Tile};
use crate::simd::{Mask, Row, Semiring};
use crate::{Result, runtime, vectorized};

/// The likelihood alone.
pub struct Score;

impl Job for Score {
    const VISITS: bool = false;

    fn visit<R: Semiring>(&self, _: &mut Lattice<R>, _: Relay, _: Option<&mut Sums>) -> Result<()> {
        Ok(())
    }
}

/// Hands α̂ₜ = p(zₜ | x₁..xₜ) to a function, a tile at a time.
pub struct Filter<'a>(pub &'a (dyn Fn(&Tile, &[Row]) + Sync));

impl Job for Filter<'_> {
    const CAUSAL: bool = true;

    fn visit<R: Semiring>(&self, lattice: &mut Lattice<R>, _: Relay, _: Option<&mut Sums>) -> Result<()> {
        let (batch, height) = (lattice.batch, lattice.batch.height());
        for tile in batch.tiles(batch.tile_steps()) {
            let columns =
                &mut lattice.filtered[(tile.columns.start + 1) * height..][..tile.columns.len() * height];
            vectorized!(s => for row in &mut *columns {
                *row = super::guard::posterior::<R, _>(row.load(s)).row();
            });
            self.0(&tile, &batch.table(&tile, columns, 0.0));
        }
        Ok(())
    }
}

/// Hands p(zₜ | x₁..xₜ₋₁) to a function, a tile at a time.
pub struct Predict<'a>(pub &'a (dyn Fn(&Tile, &[Row]) + Sync));

impl Job for Predict<'_> {
    const CAUSAL: bool = true;

    fn visit<R: Semiring>(&self, lattice: &mut Lattice<R>, _: Relay, _: Option<&mut Sums>) -> Result<()> {
        let Lattice { chain, batch, filtered, evidence, weights, .. } = lattice;
        let (height, moves, start) = (batch.height(), chain.varying_weights(), chain.problem.start);
        let product = chain.product(&chain.incoming, batch.layout);
        for tile in batch.tiles(batch.tile_steps()) {
            let columns = &mut evidence[tile.columns.start * height..][..tile.columns.len() * height];
            vectorized!(s => for (t, predicted) in tile.columns.clone().zip(columns.chunks_exact_mut(height)) {
                let (weights, previous) = (&weights[t * moves..][..moves], &filtered[t * height..][..height]);
                product.apply::<R, _>(s, weights, previous, #[inline(always)] |j, sum| {
                    predicted[j] = R::probability(sum).row();
                });
                match (batch.begins(t), batch.layout) {
                    (0, _) => {}
                    (_, Layout::States) => Row::flatten_mut(predicted)[..start.len()].copy_from_slice(start),
                    (lanes, Layout::Chains) => for (row, &start) in predicted.iter_mut().zip(start) {
                        *row = Mask::from_bits(s, lanes).select(start, row.load(s)).row();
                    },
                }
            });
            self.0(&tile, &batch.table(&tile, columns, 0.0));
            runtime::poll()?;
        }
        Ok(())
    }
}
