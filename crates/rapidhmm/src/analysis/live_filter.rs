//! The forward recursion for a caller that cannot go back.

use std::borrow::Cow;
use std::ops::Range;

use super::belief::{ScaleProduct, StreamChain, pack, update};
use super::prepared::Prepared;
use super::stay_filter::StayFilter;
use crate::inference::{Evidence, Output, Tile};
use crate::model::Observed;
use crate::simd::{LANES, Row, Scratch};
use crate::{Data, Error, Model, Result, runtime, vectorized};

/// Roughly how many multiply-adds a tile's evidence takes: enough to repay handing it to another thread.
const TILE_COST: usize = 1 << 18;

/// What a filter's chain borrows from.
struct Source {
    prepared: Prepared,
    /// The weight of each move, if that has to be worked out from the model's parameters.
    weights: Option<Vec<f64>>,
}

self_cell::self_cell!(
    struct SourceAndChain {
        owner: Source,
        #[covariant]
        dependent: StreamChain,
    }
);

/// A model made ready for filtering.
pub(super) struct LiveFilter(SourceAndChain);

/// Where a filter has got to.
#[derive(Clone)]
pub(super) struct Position {
    /// Packed; empty before the first row.
    pub filtered: Vec<Row>,
    pub likelihood: ScaleProduct,
    /// In a chain with durations, this takes the place of both.
    pub stays: Option<Box<StayFilter>>,
}

impl Position {
    /// Before the first row.
    pub fn new(stays: Option<Box<StayFilter>>) -> Self {
        Self { filtered: Vec::new(), likelihood: ScaleProduct::ONE, stays }
    }

    pub fn has_begun(&self) -> bool {
        self.stays.as_ref().map_or(!self.filtered.is_empty(), |stays| stays.has_begun())
    }

    pub fn log_likelihood(&self) -> f64 {
        self.stays.as_ref().map_or_else(|| self.likelihood.ln(), |stays| stays.log_likelihood)
    }
}

/// What the filter knows just after a row. All of it is packed.
pub(super) struct RowBeliefs<'a> {
    /// p(zₜ | x₁..xₜ₋₁).
    pub predicted: &'a [f64],
    /// p(zₜ | x₁..xₜ).
    pub filtered: &'a [f64],
    /// The weight of each move into the row; nothing if they are constant.
    pub weights: &'a [f64],
}

/// Consecutive rows, as the recursion reads them.
struct EvidenceRows {
    first: usize,
    rows: usize,
    /// ln bₜ(j), row after row, and then some padding.
    evidence: Scratch,
    /// The packed weights of moves that change with time, row after row.
    weights: Scratch,
}

impl LiveFilter {
    pub fn new(model: &Model) -> Result<Self> {
        let weights = match model.listed_weights() {
            Some(Cow::Owned(weights)) => Some(weights),
            _ => None,
        };
        let chain = SourceAndChain::try_new(Source { prepared: Prepared::of(model)?, weights }, |source| {
            let model = source.prepared.model();
            let weights = source.weights.as_deref().or_else(|| match model.listed_weights() {
                Some(Cow::Borrowed(weights)) => Some(weights),
                _ => None,
            });
            Result::Ok(StreamChain::new(&model.start_weights()?, &model.structure(weights)))
        });
        chain.map(Self)
    }

    pub fn model(&self) -> &Model {
        self.0.borrow_owner().prepared.model()
    }

    pub fn chain(&self) -> &StreamChain<'_> {
        self.0.borrow_dependent()
    }

    /// How many weights each [`RowBeliefs`] has.
    pub fn varying_weights(&self) -> usize {
        self.chain().plain.profile().weights_per_step
    }

    /// Filters some rows of the data's one sequence, and shows `visit` every step.
    pub fn run(
        &self,
        position: &mut Position,
        data: &Data,
        rows: Range<usize>,
        visit: &mut dyn FnMut(RowBeliefs),
    ) -> Result<()> {
        let (tiles, varying) = (self.read_all(position.has_begun(), data, rows)?, self.varying_weights());
        let (states, chain) = (self.model().states(), self.chain());
        let (forward, mut work) =
            (chain.forward()?, Scratch::new(2 * chain.start.len() + varying.div_ceil(LANES)));
        let (predicted, spare) = work.split_at_mut(chain.start.len());
        let Position { filtered, likelihood, .. } = position;
        for lines in &tiles {
            runtime::poll()?;
            vectorized!(s => {
                for row in 0..lines.rows {
                    let weights = &Row::flatten(&lines.weights)[row * varying..][..varying];
                    if filtered.is_empty() {
                        predicted.copy_from_slice(&chain.start);
                        filtered.clone_from(&chain.start);
                    } else {
                        chain.predict(s, &forward, weights, filtered, spare, predicted);
                    }
                    if !update(s, predicted, &Row::flatten(&lines.evidence)[row * states..], states, filtered, likelihood) {
                        return Err(Error::Impossible { sequence: 0, row: lines.first + row });
                    }
                    visit(RowBeliefs { predicted: &Row::flatten(predicted)[..states], filtered: &Row::flatten(filtered)[..states], weights });
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// As [`run`](Self::run) in a chain with durations, and appends the answers.
    pub fn run_stays(
        &self,
        stays: &mut StayFilter,
        data: &Data,
        rows: Range<usize>,
        out: &mut Vec<f64>,
    ) -> Result<()> {
        for lines in self.read_all(stays.has_begun(), data, rows)? {
            let evidence = Row::flatten(&lines.evidence).chunks(self.model().states());
            for (row, evidence) in (lines.first..lines.first + lines.rows).zip(evidence) {
                if row % LANES == 0 {
                    runtime::poll()?;
                }
                if !stays.update(evidence, out) {
                    return Err(Error::Impossible { sequence: 0, row });
                }
            }
        }
        Ok(())
    }

    /// The evidence of some rows, in tiles, if all their values are sound.
    fn read_all(&self, has_begun: bool, data: &Data, rows: Range<usize>) -> Result<Vec<EvidenceRows>> {
        let observed = Observed::new(self.model(), self.0.borrow_owner().prepared.densities(), data)?;
        let observed = if has_begun { observed.without_start() } else { observed };
        let tile_rows =
            (TILE_COST / (observed.cost() + self.varying_weights())).max(1).next_multiple_of(LANES);
        let start = data.sequences().last().start;
        let tiles = runtime::map(rows.len().div_ceil(tile_rows), |index| {
            runtime::poll()?;
            let first = rows.start + index * tile_rows;
            Ok(self.read(&observed, first, first - start, tile_rows.min(rows.end - first)))
        })?;
        observed.check_rows(!has_begun || rows.start > start)?;
        Ok(tiles)
    }

    /// The `rows` from row `first`, which is at `position` in its sequence.
    fn read(&self, observed: &Observed, first: usize, position: usize, rows: usize) -> EvidenceRows {
        let Tile { spans, steps, .. } = Tile::along(first, position, rows);
        let mut evidence = Scratch::new(steps * self.model().states());
        observed.log_likelihoods(&spans, steps, &mut evidence);
        let mut weights = Scratch::new(steps * self.varying_weights());
        if !weights.is_empty() {
            observed.log_weights(&spans, steps, &mut weights);
            vectorized!(s => for row in &mut *weights {
                *row = pack(row.load(s)).row();
            });
            weights = by_row(&weights, rows);
        }
        EvidenceRows { first, rows, evidence: by_row(&evidence, rows), weights }
    }
}

/// The table of a tile along some rows, as one line after another, with a vector's worth of padding.
fn by_row(table: &[Row], rows: usize) -> Scratch {
    let mut lines = Scratch::new(table.len() + 1);
    let out = Output::new(Row::flatten_mut(&mut lines));
    // SAFETY: no other thread has this output.
    unsafe { out.scatter(&Tile::along(0, 0, rows), table) };
    lines
}
