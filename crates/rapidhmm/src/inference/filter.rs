//! The jobs that need no backward pass.

use super::forward::Lattice;
use super::seams::Relay;
use super::{Job, Sums, Tile};
use crate::simd::{Row, Semiring};
use crate::{Result, vectorized};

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
