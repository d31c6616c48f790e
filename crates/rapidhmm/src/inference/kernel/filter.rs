//! The jobs that need no backward pass.

use super::batch::LaneLayout;
use super::forward::{Keep, Lattice};
use super::messages::Messages;
use super::operator::Direction;
use super::{Job, Sums, batch::Tile, underflow};
use crate::inference::semi_markov::SemiMarkovJob;
use crate::simd::{Mask, Row, Scratch, Semiring};
use crate::{Result, runtime, vectorized};

/// The likelihood alone.
pub struct Score;

impl Job for Score {
    const KEEPS: Keep = Keep::Nothing;

    fn on_semi_markov(&self) -> SemiMarkovJob<'_> {
        SemiMarkovJob::Score
    }

    fn visit<R: Semiring>(&self, _: &mut Lattice<R>, _: Messages, _: Option<&mut Sums>) -> Result<()> {
        Ok(())
    }
}

/// Hands α̂ₜ = p(zₜ | x₁..xₜ) to a function, a tile at a time. No two threads have the same row at once.
pub struct Filter<'a>(pub &'a (dyn Fn(&Tile, &[Row]) + Sync));

impl Job for Filter<'_> {
    const KEEPS: Keep = Keep::Filtered;
    const CAUSAL: bool = true;

    fn on_semi_markov(&self) -> SemiMarkovJob<'_> {
        SemiMarkovJob::Filter(self.0)
    }

    fn visit<R: Semiring>(&self, lattice: &mut Lattice<R>, _: Messages, _: Option<&mut Sums>) -> Result<()> {
        let (batch, height) = (lattice.batch, lattice.batch.height());
        for tile in batch.tiles(batch.job_tile_len()) {
            let columns =
                &mut lattice.filtered[(tile.columns.start + 1) * height..][..tile.columns.len() * height];
            vectorized!(s => for row in &mut *columns {
                *row = underflow::posterior::<R, _>(row.load(s)).row();
            });
            self.0(&tile, &batch.table(&tile, columns, 0.0));
        }
        Ok(())
    }
}

/// Hands p(zₜ | x₁..xₜ₋₁) to a function, a tile at a time. No two threads have the same row at once.
pub struct Predict<'a>(pub &'a (dyn Fn(&Tile, &[Row]) + Sync));

impl Job for Predict<'_> {
    const KEEPS: Keep = Keep::Filtered;
    const CAUSAL: bool = true;

    fn on_semi_markov(&self) -> SemiMarkovJob<'_> {
        SemiMarkovJob::Predict { visit: self.0, in_logs: false }
    }

    fn visit<R: Semiring>(&self, lattice: &mut Lattice<R>, _: Messages, _: Option<&mut Sums>) -> Result<()> {
        predict(lattice, self.0, false)
    }
}

/// As [`Predict`], but it hands over logarithms, which no faint state underflows in. It needs a logarithmic semiring.
pub struct PredictInLogs<'a>(pub &'a (dyn Fn(&Tile, &[Row]) + Sync));

impl Job for PredictInLogs<'_> {
    const KEEPS: Keep = Keep::Filtered;
    const CAUSAL: bool = true;

    fn on_semi_markov(&self) -> SemiMarkovJob<'_> {
        SemiMarkovJob::Predict { visit: self.0, in_logs: true }
    }

    fn visit<R: Semiring>(&self, lattice: &mut Lattice<R>, _: Messages, _: Option<&mut Sums>) -> Result<()> {
        predict(lattice, self.0, true)
    }
}

fn predict<R: Semiring>(lattice: &Lattice<R>, visit: &dyn Fn(&Tile, &[Row]), in_logs: bool) -> Result<()> {
    let (batch, height, start) = (lattice.batch, lattice.batch.height(), lattice.chain.problem.start);
    let logs: Vec<_> = start.iter().take_while(|_| in_logs).map(|share| share.ln()).collect();
    let start = if in_logs { &logs } else { start };
    let product = lattice.chain.operator.product(Direction::Forward, batch.layout)?;
    for tile in batch.tiles(batch.job_tile_len()) {
        let mut columns = Scratch::new(tile.columns.len() * height);
        vectorized!(s => for (t, predicted) in tile.columns.clone().zip(columns.chunks_exact_mut(height)) {
            product.write(lattice.step(t), &lattice.filtered[t * height..][..height], predicted);
            for row in predicted.iter_mut().filter(|_| R::LOGARITHMIC && !in_logs) {
                *row = R::probability(row.load(s)).row();
            }
            match (batch.begins(t), batch.layout) {
                (0, _) => {}
                (_, LaneLayout::States) => batch.layout.write(0, start, predicted),
                (lanes, LaneLayout::Segments) => for (row, &start) in predicted.iter_mut().zip(start) {
                    *row = Mask::from_bits(s, lanes).select(start, row.load(s)).row();
                },
            }
        });
        visit(&tile, &batch.table(&tile, &columns, 0.0));
        runtime::poll()?;
    }
    Ok(())
}
