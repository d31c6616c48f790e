//! The forecast of symbols that depend on the symbols before them.

use std::collections::BTreeMap;

use super::Forecast;
use crate::analysis::prepared::ObservedColumn;
use crate::{Result, memory, runtime};

impl Forecast {
    /// Steps × symbols, exactly: it carries the joint probability of the phase and of the last few symbols.
    pub(super) fn lagged_probabilities(&self, observed: ObservedColumn, symbols: usize) -> Result<Vec<f64>> {
        let (prepared, model) = (&self.predicted.prepared, self.predicted.model());
        let (moves, states, steps) = (&self.phases.moves, model.states(), self.predicted.len());
        let covariates = model.emissions[observed.emission].family().covariates().len();
        let regressors = |step: usize| self.predicted.regressors(observed.emission, step..step + 1);
        let first = regressors(0)[covariates..].iter().map(|&symbol| symbol as u32).collect::<Vec<_>>();
        let mut contexts = BTreeMap::from([(first, self.first.clone())]);
        let mut out =
            memory::zeros(steps.saturating_mul(symbols), format_args!("{steps} steps of {symbols} symbols"))?;
        for (step, (row, out)) in self.steps().zip(out.chunks_exact_mut(symbols)).enumerate() {
            runtime::poll()?;
            if step > 0 {
                let chances = self.phases.weights(model, row)?;
                for shares in contexts.values_mut() {
                    let before = std::mem::replace(shares, vec![0.0; moves.states()]);
                    moves
                        .iter()
                        .zip(&*chances)
                        .for_each(|((from, to), chance)| shares[to] += before[from] * chance);
                }
            }
            let total: f64 = contexts.values().flatten().sum();
            let inputs = contexts.keys().flat_map(|context| {
                regressors(step)[..covariates]
                    .iter()
                    .copied()
                    .chain(context.iter().map(|&symbol| symbol.into()))
            });
            let tables = prepared.symbol_probabilities(observed, &inputs.collect::<Vec<_>>());
            let mut next = BTreeMap::new();
            for ((context, shares), table) in contexts.iter().zip(tables.chunks_exact(states * symbols)) {
                for (symbol, out) in out.iter_mut().enumerate() {
                    let longer = [&[symbol as u32], &context[..context.len() - 1]].concat();
                    let sums = next.entry(longer).or_insert_with(|| vec![0.0; shares.len()]);
                    for ((sum, share), state) in sums.iter_mut().zip(shares).zip(&self.phases.states) {
                        let joint = share / total * table[state * symbols + symbol];
                        (*sum, *out) = (*sum + joint, *out + joint);
                    }
                }
            }
            contexts = next;
        }
        Ok(out)
    }
}
