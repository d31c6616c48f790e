//! How long a stay lasts. A stay's *age* is the number of its rows after the first.

use rand::{RngExt, SeedableRng};

use crate::emission::{Law, NegativeBinomialLaw, PoissonLaw, Value};
use crate::error::require;
use crate::limits::MAX_STAY;
use crate::simd::{LANES, Row, Simd, Vector, ln_in_place};
use crate::vectorized;
use crate::{Result, Rng};

pub const NEVER: f64 = f64::NEG_INFINITY;

/// A term that is this many nats below another is lost in rounding beside it.
pub const NEGLIGIBLE: f64 = 42.0;

/// For each age, the probabilities that a stay which has reached it ends there, and that it goes on.
pub struct Hazards {
    pub ending: Vec<f64>,
    pub going_on: Vec<f64>,
}

/// The distribution of the age at which a stay ends.
#[derive(Clone, Debug)]
pub enum DurationLaw {
    /// A negative binomial count with a positive mean, or a Poisson count if the shape is infinite.
    Count { mean: f64, shape: f64 },
    /// The probability of each age. The last one is not zero.
    Listed(Vec<f64>),
}

/// Evaluates an expression with `law` bound to the emission's law that a count follows.
macro_rules! with_count_law {
    ($mean:expr, $shape:expr, $law:ident => $body:expr) => {
        if $shape.is_finite() {
            let $law = NegativeBinomialLaw::new(&[$mean, $shape]);
            $body
        } else {
            let $law = PoissonLaw::<true>::new(&[$mean]);
            $body
        }
    };
}

impl DurationLaw {
    /// A stay of one row.
    pub fn one_row() -> Self {
        Self::Listed(vec![1.0])
    }

    pub fn count(mean: f64, shape: f64) -> Self {
        if mean > 0.0 { Self::Count { mean, shape } } else { Self::one_row() }
    }

    pub fn listed(probabilities: &[f64]) -> Self {
        let len = probabilities.iter().rposition(|&probability| probability > 0.0).map_or(1, |last| last + 1);
        Self::Listed(probabilities[..len].to_vec())
    }

    /// The most rows that a stay can have.
    pub fn longest(&self) -> usize {
        if let Self::Listed(probabilities) = self { probabilities.len() } else { usize::MAX }
    }

    /// The expected number of rows that a stay has after its first.
    pub fn mean_age(&self) -> f64 {
        match self {
            Self::Count { mean, .. } => *mean,
            Self::Listed(probabilities) => {
                ages(probabilities).map(|(age, probability)| age * probability).sum()
            }
        }
    }

    /// The expected number of further rows of a stay that has reached this age, which the `table` covers.
    pub fn mean_remainder(&self, table: &DurationTable, age: usize) -> f64 {
        match self {
            // Σ (x - mean) p(x) over x ≥ a equals a p(a) (1 + mean / shape).
            Self::Count { mean, shape } => {
                (mean - age as f64 + age as f64 * table.hazard(age) * (1.0 + mean / shape)).max(0.0)
            }
            Self::Listed(probabilities) => {
                let later = &probabilities[age.min(probabilities.len() - 1)..];
                ages(later).map(|(more, probability)| more * probability).sum::<f64>()
                    / later.iter().sum::<f64>()
            }
        }
    }

    /// By how many nats a stay of at most this age must be less likely to end now than a younger one, for it never
    /// to matter again.
    ///
    /// All stays in a state meet the same evidence from now on, so the odds of the older to the younger change only
    /// by the ratio of their probabilities of ending. That ratio never rises if the law is log-concave. Under a shape
    /// below one it does rise, but by a factor of less than age / shape.
    pub fn margin(&self, age: usize) -> f64 {
        match *self {
            Self::Count { shape: 1.0.., .. } => NEGLIGIBLE,
            Self::Count { shape, .. } => NEGLIGIBLE + (age as f64).ln() - shape.ln(),
            Self::Listed(_) => f64::INFINITY,
        }
    }

    /// Draws the ages at which sixteen stays end.
    pub fn draw(&self, seed: u64) -> Row {
        let rng = &mut Rng::seed_from_u64(seed);
        match self {
            &Self::Count { mean, shape } => {
                with_count_law!(mean, shape, law => vectorized!(s => law.sample_in_lanes(s, rng).row()))
            }
            Self::Listed(probabilities) => Row(std::array::from_fn(|_| {
                crate::draw::pick(probabilities.iter().copied(), rng.random()) as f64
            })),
        }
    }

    /// The hazard at each age that a stay of at most the `oldest` age may reach in so many more `rows`, unless that is
    /// negligible. The last age ends every stay.
    pub fn hazards(&self, oldest: usize, rows: usize) -> Result<Hazards> {
        let (most, mut ages) = (oldest.saturating_add(rows).saturating_add(1), oldest + LANES);
        loop {
            require!(
                ages <= MAX_STAY,
                "stays are followed for at most {MAX_STAY} rows, and these may last longer"
            );
            let table = self.table(ages + 1);
            let least = table.log_probability(oldest, true) - NEGLIGIBLE;
            let end = (oldest + 1..ages).find(|&age| age == most || table.log_probability(age, true) < least);
            if let Some(end) = end {
                return Ok(Hazards {
                    ending: (0..end - 1).map(|age| table.hazard(age)).chain([1.0]).collect(),
                    going_on: (0..end - 1).map(|age| table.going_on(age)).chain([0.0]).collect(),
                });
            }
            ages *= 2;
        }
    }

    /// The logarithms of the probabilities at each age below `len` or a little more.
    pub fn table(&self, len: usize) -> DurationTable {
        let len = len.max(1).next_multiple_of(LANES);
        let mut ending = vec![0.0; len + LANES];
        let beyond = match self {
            &Self::Count { mean, shape } => {
                with_count_law!(mean, shape, law => write_log_probabilities(&law, &mut ending[..len]));
                log_tail(mean, shape, len - 1, ending[0])
            }
            Self::Listed(probabilities) => {
                ending[..len].iter_mut().rev().zip(probabilities).for_each(|(out, given)| *out = *given);
                ln_in_place(&mut ending[..len]);
                probabilities.iter().skip(len).sum::<f64>().ln()
            }
        };
        let mut lasting = ending.clone();
        accumulate_logs(beyond, &mut lasting[..len]);
        DurationTable { ending, lasting }
    }
}

fn ages(probabilities: &[f64]) -> impl Iterator<Item = (f64, f64)> {
    probabilities.iter().enumerate().map(|(age, &probability)| (age as f64, probability))
}

/// Writes ln p(x), for x falling to zero.
fn write_log_probabilities<L: Law>(law: &L, out: &mut [f64]) {
    let oldest = (out.len() - 1) as f64;
    vectorized!(s => for (index, out) in out.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
        *out = log_probability(law, -Row::NUMBERS.load(s) + (oldest - (index * LANES) as f64)).row().0;
    });
}

#[inline(always)]
fn log_probability<L: Law, S: Simd>(law: &L, x: Vector<S>) -> Vector<S> {
    let value = Value { x, derived: L::derive(x) };
    let log = law.log_density(value) + L::log_base(value).unwrap_or(Vector::splat(x.simd(), 0.0));
    log.gt(f64::MIN).select(log, NEVER)
}

/// ln P(X > x) of a count, given ln p(x).
fn log_tail(mean: f64, shape: f64, x: usize, log_probability: f64) -> f64 {
    let ratio = |x: usize| mean / (x + 1) as f64 * (1.0 + x as f64 / shape) / (1.0 + mean / shape);
    let is_far_out = x as f64 > mean && (log_probability < -500.0 || ratio(x).max(ratio(4 * x)) < 0.5);
    if !is_far_out {
        let at = Row::splat(x as f64);
        return with_count_law!(mean, shape, law => vectorized!(s => law.tails_in_lanes(at.load(s)).above.row()))[0]
            .ln();
    }
    // The terms fall quickly here, and their sum may be too small for a double.
    let (mut term, mut sum) = (1.0, 0.0);
    for later in x..x + (1 << 24) {
        term *= ratio(later);
        sum += term;
        if term <= 1e-18 * sum {
            break;
        }
    }
    log_probability + sum.ln()
}

/// Replaces each logarithm by that of the sum of its own number, all earlier ones, and exp(`total`).
fn accumulate_logs(mut total: f64, logs: &mut [f64]) {
    vectorized!(s => for logs in logs.as_chunks_mut::<LANES>().0 {
        let own = Row(*logs).load(s);
        let level = own.largest().max(total).max(f64::MIN);
        let (mut sums, mut sum) = ((own - level).exp().row(), (total - level).exp());
        for term in &mut sums.0 {
            sum += *term;
            *term = sum;
        }
        // A sum underflows only where the terms rise so steeply that it equals its last term.
        *logs = (sums.load(s).ln() + level).max(own).max(total).row().0;
        total = logs[LANES - 1];
    });
}

/// Logarithms for each age, the oldest first, so that one load serves the stays that began in sixteen consecutive
/// rows. A vector's worth of padding follows age zero.
#[derive(Clone, Debug)]
pub struct DurationTable {
    /// ln P(the stay ends at this age).
    pub ending: Vec<f64>,
    /// ln P(the stay reaches this age).
    pub lasting: Vec<f64>,
}

impl DurationTable {
    /// The number of ages.
    pub fn ages(&self) -> usize {
        self.ending.len() - LANES
    }

    /// Where an age is.
    #[inline(always)]
    pub fn place(&self, age: usize) -> usize {
        self.ages() - 1 - age
    }

    /// ln P(the stay ends at this age), or ln P(it reaches this age) if it is cut off.
    pub fn log_probability(&self, age: usize, is_censored: bool) -> f64 {
        self.logs(is_censored)[self.place(age)]
    }

    #[inline(always)]
    pub fn logs(&self, is_censored: bool) -> &[f64] {
        if is_censored { &self.lasting } else { &self.ending }
    }

    /// The probability that a stay which has reached this age ends there.
    pub fn hazard(&self, age: usize) -> f64 {
        (self.log_probability(age, false) - self.log_probability(age, true)).exp().min(1.0)
    }

    /// The probability that a stay which has reached this age goes on. The table must have the next age.
    pub fn going_on(&self, age: usize) -> f64 {
        let lasting = |age| self.log_probability(age, true);
        (lasting(age + 1) - lasting(age).max(f64::MIN)).exp().min(1.0)
    }
}
