//! Several draws from one table of probabilities, counted by outcome.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::poisson::MODERATE;
use super::{Density, Family, Responder, Tails, ln_or_least, log_slope, settled};
use crate::simd::{Columns, Row, Scratch, Simd, SumProduct, TallMatrix, Vector, add_gram};
use crate::{Axis, Domain, Frames, Parameter, Parameters, Result, Rng, Support, vectorized};

/// One count a column, whose sum is the row's number of trials. `probabilities` is states × columns.
///
/// Where some counts are missing, the others are multinomial among themselves, given their own sum.
///
/// ```
/// use rapidhmm::{Emission, emission::Multinomial};
///
/// let votes = Emission::new(Multinomial::new(Some(10)), 1, 2)?.with("probabilities", &[0.3, 0.7])?;
/// assert_eq!(votes.density()?.mean(0, 1, &[]), 7.0);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Multinomial {
    /// The trials in a row that is sampled or forecast.
    pub trials: Option<u64>,
    /// The median of the rows' sums in the latest fit, which stands in for `trials` if that is not given. With
    /// neither, a row has one trial.
    #[serde(skip_serializing_if = "Option::is_none")]
    fitted_trials: Option<u64>,
}

impl Multinomial {
    /// A multinomial whose samples and forecasts have this many trials a row, or else as many as a fit sees.
    pub fn new(trials: Option<u64>) -> Self {
        Self { trials, fitted_trials: None }
    }
}

impl Family for Multinomial {
    fn name(&self) -> &'static str {
        "multinomial"
    }

    fn options(&self) -> serde_json::Value {
        serde_json::json!(self)
    }

    fn support(&self) -> Support {
        Support::Count
    }

    fn responder(&self) -> Option<Responder> {
        Some(Responder::SOFTMAX)
    }

    fn parameters(&self, states: usize, width: usize) -> Result<Vec<Parameter>> {
        Ok(vec![Parameter::new(
            "probabilities",
            Domain::Simplex,
            &[Axis::State(states), Axis::Column(width)],
        )?])
    }

    fn density<'a>(&'a self, parameters: &'a Parameters) -> Result<Box<dyn Density + 'a>> {
        let (states, width, probabilities) =
            (parameters.states(), parameters.width(), &parameters["probabilities"]);
        let logs: Vec<_> = probabilities.iter().copied().map(ln_or_least).collect();
        Ok(Box::new(MultinomialDensity {
            log_matrix: TallMatrix::from_fn(states, width, |state, column| logs[state * width + column]),
            matrix: TallMatrix::from_fn(states, width, |state, column| probabilities[state * width + column]),
            surpluses: probabilities.chunks_exact(width).map(surplus).collect(),
            trials: self.trials.or(self.fitted_trials).unwrap_or(1) as f64,
            probabilities,
            logs,
            states,
            width,
        }))
    }

    fn maximize(&self, parameters: &mut Parameters, statistics: &mut [f64]) {
        parameters.list_mut()[0].set_from_counts(statistics);
    }

    fn adapted(&self, parameters: &Parameters, inputs: &[f64]) -> Option<Arc<dyn Family>> {
        let sums = inputs.chunks(parameters.width()).map(|row| row.iter().sum::<f64>());
        let mut sums: Vec<_> = sums.filter(|&sum| sum > 0.0).map(|sum| sum as u64).collect();
        sums.sort_unstable();
        Some(Arc::new(Self { trials: self.trials, fitted_trials: sums.get(sums.len() / 2).copied() }))
    }

    fn log_prior(&self, parameters: &Parameters) -> f64 {
        parameters.list()[0].dirichlet_log_prior()
    }

    fn gradient(&self, parameters: &Parameters, statistics: &[f64]) -> Option<Vec<f64>> {
        let (probabilities, width) = (&parameters["probabilities"], parameters.width());
        let (counts, scaled_up) = statistics.split_at(probabilities.len());
        Some(
            (0..counts.len())
                .map(|i| log_slope(counts[i], probabilities[i]) - scaled_up[i / width])
                .collect(),
        )
    }
}

/// Σ p - 1, without rounding error, for it is multiplied by the trials.
fn surplus(probabilities: &[f64]) -> f64 {
    let (sum, lost) = probabilities.iter().fold((-1.0, 0.0), |(sum, lost), p| {
        let next = sum + p;
        let taken = next - sum;
        (next, lost + (sum - (next - taken)) + (p - taken))
    });
    sum + lost
}

/// The statistics are the expected count of each state and column, and then for each state the trials that
/// its partly missing rows are expected to have had.
struct MultinomialDensity<'a> {
    probabilities: &'a [f64],
    logs: Vec<f64>,
    matrix: TallMatrix,
    log_matrix: TallMatrix,
    surpluses: Vec<f64>,
    trials: f64,
    states: usize,
    width: usize,
}

impl MultinomialDensity<'_> {
    /// Writes one step's counts with zeros for the missing ones, and returns their sum. For each state,
    /// `shares` gets the probability of the columns that are present, or -1 where all are.
    #[inline(always)]
    fn fill_gaps<S: Simd>(&self, s: S, step: &[Row], counts: &mut [Row], shares: &mut [Row]) -> Vector<S> {
        let (mut trials, mut present) = (Vector::splat(s, 0.0), Vector::splat(s, 0.0));
        for (x, flag) in step.iter().zip(&mut *counts) {
            *flag = x.load(s).is_nan().select(0.0, 1.0).row();
            present += flag.load(s);
        }
        let whole = present.eq(self.width as f64);
        self.matrix.multiply::<SumProduct, S>(
            s,
            counts,
            #[inline(always)]
            |state, share| {
                shares[state] = whole.select(-1.0, share).row();
            },
        );
        for (x, count) in step.iter().zip(counts) {
            *count = x.load(s).is_nan().select(0.0, x.load(s)).row();
            trials += count.load(s);
        }
        trials
    }

    /// The log-density as that of independent Poisson counts given their sum, in which nothing cancels.
    /// `shares` is as [`fill_gaps`](Self::fill_gaps) leaves it.
    #[inline(always)]
    fn by_deviances<S: Simd>(&self, step: &[Row], trials: Vector<S>, shares: &[Row], out: &mut [Row]) {
        let s = trials.simd();
        let (mut logs, ln_trials) = (Scratch::new(self.width), trials.max(1.0).ln());
        let mut base = trials.ln_factorial_rest(ln_trials);
        for (x, ln) in step.iter().zip(&mut *logs) {
            let x = x.load(s).is_nan().select(0.0, x.load(s));
            *ln = x.max(1.0).ln().row();
            base -= x.ln_factorial_rest(ln.load(s));
        }
        for (state, out) in out.iter_mut().enumerate() {
            let share = shares[state].load(s);
            let scale = trials / share.gt(0.0).select(share, 1.0);
            let ln_scale = scale.max(f64::MIN_POSITIVE).ln();
            let mut sum = base + share.lt(0.0).select(trials * self.surpluses[state], 0.0);
            for (column, x) in step.iter().enumerate() {
                let (x, at) = (x.load(s), state * self.width + column);
                let ln_ratio = logs[column].load(s) - ln_scale - self.logs[at];
                sum -= x.is_nan().select(0.0, x.deviance(scale * self.probabilities[at], ln_ratio));
            }
            *out = settled(sum).row();
        }
    }
}

impl Density for MultinomialDensity<'_> {
    fn log_density(&self, frames: &Frames, out: &mut [Row]) {
        let (mut filled, mut shares) = (Scratch::new(self.width), Scratch::filled(self.states, -1.0));
        vectorized!(s => for (step, out) in frames.steps().zip(out.chunks_exact_mut(self.states)) {
            let (mut counts, mut trials) = (step, Vector::splat(s, 0.0));
            if frames.is_complete() {
                for count in step {
                    trials += count.load(s);
                }
            } else {
                trials = self.fill_gaps(s, step, &mut filled, &mut shares);
                counts = &filled;
            }
            if trials.gt(MODERATE).any() {
                self.by_deviances(step, trials, &shares, out);
                continue;
            }
            let mut ways = trials.ln_factorial();
            for count in counts {
                ways -= count.load(s).ln_factorial();
            }
            self.log_matrix.multiply::<SumProduct, _>(s, counts, #[inline(always)] |state, sum| {
                out[state] = settled(sum + ways).row();
            });
            for (out, share) in out.iter_mut().zip(if frames.is_complete() { &[] } else { &*shares }) {
                let share = share.load(s);
                *out = (out.load(s) - trials * share.gt(0.0).select(share, 1.0).ln()).row();
            }
        });
    }

    fn statistics_len(&self) -> usize {
        self.states * (self.width + 1)
    }

    fn accumulate(&self, frames: &Frames, weights: &[Row], statistics: &mut [f64]) {
        let (states, width) = (self.states, self.width);
        if frames.is_complete() {
            return add_gram(Columns::new(weights, states), frames.columns(), statistics);
        }
        // A missing count is expected to be its probability times the trials, scaled up from those seen.
        let (mut counts, mut scaled_up) = (Scratch::new(frames.rows().len()), Scratch::new(weights.len()));
        let mut gaps = Scratch::filled(frames.len() * (width + 1), 1.0);
        vectorized!(s => for (t, step) in frames.steps().enumerate() {
            let shares = &mut scaled_up[t * states..][..states];
            let trials = self.fill_gaps(s, step, &mut counts[t * width..][..width], shares);
            for (row, weight) in shares.iter_mut().zip(&weights[t * states..]) {
                *row = row.load(s).gt(0.0).select(weight.load(s) * trials / row.load(s), 0.0).row();
            }
            for (gap, x) in gaps[t * (width + 1)..].iter_mut().zip(step) {
                *gap = x.load(s).is_nan().select(1.0, 0.0).row();
            }
        });
        let mut unseen = vec![0.0; states * (width + 1)];
        add_gram(Columns::new(weights, states), Columns::new(&counts, width), statistics);
        add_gram(Columns::new(&scaled_up, states), Columns::new(&gaps, width + 1), &mut unseen);
        for (state, unseen) in unseen.chunks_exact(width + 1).enumerate() {
            for (at, trials) in (state * width..).zip(&unseen[..width]) {
                statistics[at] += trials * self.probabilities[at];
            }
            statistics[states * width + state] += unseen[width];
        }
    }

    fn sample_in_lanes(&self, state: usize, _: &[Row], rng: &mut Rng, out: &mut [Row]) {
        let probabilities = &self.probabilities[state * self.width..][..self.width];
        // `out` first holds each column's share of the probability that it and those after it have.
        let mut rest = 0.0;
        for (out, &probability) in out.iter_mut().zip(probabilities).rev() {
            rest += probability;
            out[0] = if rest > 0.0 { probability / rest } else { 0.0 };
        }
        vectorized!(s => {
            let mut left = Vector::splat(s, self.trials);
            for out in out {
                *out = left.draw_binomial(out[0], rng).row();
                left -= out.load(s);
            }
        });
    }

    fn mean(&self, state: usize, column: usize, _: &[f64]) -> f64 {
        self.trials * self.probabilities[state * self.width + column]
    }

    fn conditions_on_row(&self) -> bool {
        true
    }

    /// A count is binomial. Given a `row`, its trials are the sum of the counts that are present there.
    fn tails_in_lanes(&self, state: usize, column: usize, row: &[Row], values: &Row) -> Tails<Row> {
        let probabilities = &self.probabilities[state * self.width..][..self.width];
        vectorized!(s => {
            let (own, zero) = (probabilities[column], Vector::splat(s, 0.0));
            let (mut trials, mut others) = if row.is_empty() { (zero + self.trials, zero + (1.0 - own)) } else { (zero, zero) };
            for (index, (count, &probability)) in row.iter().zip(probabilities).enumerate() {
                let missing = count.load(s).is_nan();
                trials += missing.select(0.0, count.load(s));
                others += missing.select(0.0, if index == column { 0.0 } else { probability });
            }
            // Where no column that is present has any probability, every count is zero.
            let others = (others + own).gt(0.0).select(others, 1.0);
            values.load(s).count_tails(trials, #[inline(always)] |k| others.beta_tails(own, (-k + trials + 1.0).max(1.0), k)).rows()
        })
    }
}
