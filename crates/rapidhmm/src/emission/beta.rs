//! Proportions.

use super::numerics::SHARPNESS;
use super::regression::{Linked, MOST_LINKED, Responder, Response, Slope};
use super::resolution::least_deviation_near_end;
use super::{Cell, Law, Points, Spread, Tails, Univariate, Value, falling_root};
use crate::regression::Link;
use crate::simd::special::{deviance, digamma_rest, ln_gamma_rest};
use crate::simd::{Simd, Vector};
use crate::{Domain, Rng, Support};

/// The odds of a mean that is neither 0 nor 1 in floating point.
const ODDS: std::ops::RangeInclusive<f64> = 1e-200..=1e15;

/// Columns strictly between 0 and 1, beta distributed with α = `mean` · `concentration` and
/// β = (1 - `mean`) · `concentration`, for each state and column.
///
/// ```
/// use rapidhmm::{Emission, emission::Beta};
///
/// let shares = Emission::new(Beta, 2, 1)?.with("concentration", &[2.0, 50.0])?;
/// assert!((shares.density()?.tails(0, 0, &[], 0.3).below - 0.3).abs() < 1e-12);
/// # Ok::<(), rapidhmm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Beta;

impl Univariate for Beta {
    const NAME: &'static str = "beta";
    const SUPPORT: Support = Support::Proportion;
    const PARAMETERS: &'static [(&'static str, Domain, f64)] =
        &[("mean", Domain::Probability, 0.5), ("concentration", Domain::Positive, 2.0)];

    type Law = BetaLaw;

    fn response() -> Option<Responder> {
        Some(Responder::of::<BetaLaw>())
    }

    fn start(cell: &mut Cell, points: Points) {
        let ([mean], []) = cell.parts_mut();
        mean.set(points.mean());
    }

    /// Q is concave in α and β, so it has one peak in the mean, and its best value one in the concentration.
    fn update(cell: &mut Cell) {
        let averages = Averages::of(cell);
        let count = cell.count;
        let ([mean, concentration], [divergence, logit]) = cell.parts_mut();
        let mut best = averages.mean;
        let mut best_mean = |concentration| {
            if !mean.fixed {
                let slope = |odds: f64| averages.about(odds / (1.0 + odds)).in_mean(concentration);
                let odds = falling_root(best / (1.0 - best), ODDS, slope);
                best = odds / (1.0 + odds);
            }
            averages.about(best)
        };
        if !concentration.fixed {
            concentration
                .set(falling_root(concentration.value, SHARPNESS, |at| best_mean(at).in_concentration(at)));
        }
        mean.set(best_mean(concentration.value).mean);
        let moved = averages.about(inside(mean.value));
        (*divergence, *logit) = (count * moved.divergence, count * moved.logit);
    }

    fn slopes(cell: &Cell) -> Option<Vec<f64>> {
        let (([_, concentration], []), averages) = (cell.parts(), Averages::of(cell));
        let at = concentration.value;
        Some(vec![cell.count * at * averages.in_mean(at), cell.count * averages.in_concentration(at)])
    }

    fn widen(cell: &mut Cell) {
        let greatest = greatest_concentration(cell);
        let ([_, concentration], []) = cell.parts_mut();
        concentration.set(concentration.value.min(greatest));
    }

    fn spread(cell: &Cell) -> Option<Spread> {
        let ([mean, concentration], []) = cell.parts();
        concentration
            .spread(cell.count, (concentration.value >= greatest_concentration(cell)).then_some(mean.value))
    }
}

/// The concentration at which the cell's variance, mean (1 - mean) / (concentration + 1), is the least that the
/// resolution allows.
fn greatest_concentration(cell: &Cell) -> f64 {
    let ([mean], []) = cell.parts();
    let mean = inside(mean.value);
    let deviation = least_deviation_near_end(cell.least_deviation, mean.min(1.0 - mean));
    (mean / deviation * ((1.0 - mean) / deviation) - 1.0).min(*SHARPNESS.end())
}

/// The nearest mean at which the distribution has a density.
fn inside(mean: f64) -> f64 {
    mean.clamp(*ODDS.start(), 1_f64.next_down())
}

/// The statistics of one frame's worth of data.
#[derive(Clone, Copy)]
struct Averages {
    mean: f64,
    /// The Kullback-Leibler divergence of a coin with bias x from one with bias `mean`.
    divergence: f64,
    /// logit x - logit mean.
    logit: f64,
}

impl Averages {
    fn of(cell: &Cell) -> Self {
        let ([mean], sums) = cell.parts();
        let [divergence, logit] = sums.map(|sum| if cell.count > 0.0 { sum / cell.count } else { 0.0 });
        Self { mean: inside(mean.value), divergence, logit }
    }

    /// The same data about another mean.
    fn about(self, mean: f64) -> Self {
        let between = deviance(mean, self.mean) + deviance(1.0 - mean, 1.0 - self.mean);
        let odds_ratio = mean / self.mean * ((1.0 - self.mean) / (1.0 - mean));
        let divergence = (self.divergence + between - (mean - self.mean) * self.logit).max(0.0);
        Self { mean, divergence, logit: self.logit - odds_ratio.ln() }
    }

    /// The derivative of the log-density in the mean, over the concentration.
    fn in_mean(self, concentration: f64) -> f64 {
        self.logit - digamma_rest(self.mean * concentration) + digamma_rest((1.0 - self.mean) * concentration)
    }

    fn in_concentration(self, concentration: f64) -> f64 {
        let part = |share: f64| share * digamma_rest(share * concentration);
        part(1.0) - part(self.mean) - part(1.0 - self.mean) - self.divergence
    }
}

/// Its sums are of the divergence of x from the mean, and of logit x - logit mean.
pub struct BetaLaw {
    /// The mean and 1 - mean.
    shares: [f64; 2],
    ln_shares: [f64; 2],
    concentration: f64,
    log_constant: f64,
}

impl BetaLaw {
    #[inline(always)]
    fn divergence<S: Simd>(&self, Value { x, derived: [ln, ln_rest] }: Value<S>) -> Vector<S> {
        let [mean, rest] = self.shares;
        // 1 - x is rounded, so the difference of the two complements is taken from x itself.
        let (s, excess) = (x.simd(), x - mean);
        Vector::splat(s, mean).deviance(x, -ln + self.ln_shares[0])
            + Vector::splat(s, rest).deviance_by(excess, -ln_rest + self.ln_shares[1])
    }
}

impl Law for BetaLaw {
    const SUMS: usize = 2;
    const DERIVES: bool = true;

    fn new(parameters: &[f64]) -> Self {
        let (mean, concentration) = (inside(parameters[0]), parameters[1]);
        let part = |share: f64| ln_gamma_rest((share * concentration).max(f64::MIN_POSITIVE));
        let log_constant = part(1.0) - part(mean) - part(1.0 - mean);
        Self {
            shares: [mean, 1.0 - mean],
            ln_shares: [mean.ln(), (-mean).ln_1p()],
            concentration,
            log_constant,
        }
    }

    #[inline(always)]
    fn derive<S: Simd>(x: Vector<S>) -> [Vector<S>; 2] {
        [x.ln(), (-x).ln_1p()]
    }

    #[inline(always)]
    fn log_density<S: Simd>(&self, value: Value<S>) -> Vector<S> {
        self.divergence(value).mul_add(-self.concentration, self.log_constant)
            - value.derived[0]
            - value.derived[1]
    }

    #[inline(always)]
    fn accumulate<S: Simd>(&self, value: Value<S>, weight: Vector<S>, sums: &mut [Vector<S>]) {
        sums[0] += weight * self.divergence(value);
        sums[1] += weight * ((value.derived[0] - self.ln_shares[0]) - (value.derived[1] - self.ln_shares[1]));
    }

    #[inline(always)]
    fn sample_in_lanes<S: Simd>(&self, s: S, rng: &mut Rng) -> Vector<S> {
        let [mean, rest] = self.shares;
        let (a, log_a) = Vector::draw_gamma_in_parts(s, mean * self.concentration, rng);
        let (b, log_b) = Vector::draw_gamma_in_parts(s, rest * self.concentration, rng);
        // Under a tiny concentration both draws underflow, but their ratio still counts.
        let larger = log_a.max(log_b);
        let (a, b) = (a * mean * (log_a - larger).exp(), b * rest * (log_b - larger).exp());
        (a / (a + b)).max(f64::MIN_POSITIVE).min(1_f64.next_down())
    }

    fn mean(&self) -> f64 {
        self.shares[0]
    }

    #[inline(always)]
    fn tails_in_lanes<S: Simd>(&self, x: Vector<S>) -> Tails<Vector<S>> {
        let s = x.simd();
        tails(x, Vector::splat(s, self.shares[0]), Vector::splat(s, self.concentration))
    }
}

impl Response for BetaLaw {
    const LINKS: &'static [Link] = &[Link::Logit, Link::Log];

    fn log_range(_: usize) -> (f64, f64) {
        (SHARPNESS.start().ln(), SHARPNESS.end().ln())
    }

    #[inline(always)]
    fn expand<S: Simd>(place: usize, parameter: Linked<S>) -> Linked<S> {
        if place == 1 { parameter.with_ln_gamma_rests() } else { parameter }
    }

    #[inline(always)]
    fn log_density_at<S: Simd>(
        value: Value<S>,
        [mean, concentration, _]: &[Linked<S>; MOST_LINKED],
    ) -> Vector<S> {
        let [a, b] = shapes_at(mean, concentration);
        let constant = concentration.derived[0] - a.derived[0] - b.derived[0];
        constant - divergence_at(value, mean) * concentration.value - value.derived[0] - value.derived[1]
    }

    #[inline(always)]
    fn slope_at<S: Simd>(
        place: usize,
        value: Value<S>,
        [mean, concentration, _]: &[Linked<S>; MOST_LINKED],
    ) -> Slope<S> {
        let ([a, b], total) = (shapes_at(mean, concentration), concentration.value);
        if place == 0 {
            let (logit, rate) = (value.derived[0] - value.derived[1], a.value * mean.derived[0]);
            let score = rate * (logit - mean.linked - a.derived[1] + b.derived[1]);
            let information = rate * (rate * (a.derived[2] + b.derived[2]) + 1.0);
            // A step of at most one keeps a mean that has no covariates between 0 and 1.
            return Slope { score, information: information.max(score.abs()) };
        }
        let score = total * (concentration.derived[1] - divergence_at(value, mean))
            - a.value * a.derived[1]
            - b.value * b.derived[1];
        let information = a.value * a.value * a.derived[2] + b.value * b.value * b.derived[2]
            - total * total * concentration.derived[2];
        Slope { score, information: information.max(score * -0.5) }
    }

    #[inline(always)]
    fn tails_at<S: Simd>(
        x: Vector<S>,
        [mean, concentration, _]: [Vector<S>; MOST_LINKED],
    ) -> Option<Tails<Vector<S>>> {
        Some(tails(x, mean, concentration))
    }
}

/// α and β in each lane, with what is left of their ln Γ and its derivatives.
#[inline(always)]
fn shapes_at<S: Simd>(mean: &Linked<S>, concentration: &Linked<S>) -> [Linked<S>; 2] {
    // Any smaller, and the square of a shape's reciprocal would overflow.
    const LEAST_LOG: f64 = -300.0;
    let [_, ln_mean, ln_rest] = mean.derived;
    [
        Linked::new(Link::Log, (ln_mean + concentration.linked).max(LEAST_LOG)).with_ln_gamma_rests(),
        Linked::new(Link::Log, (ln_rest + concentration.linked).max(LEAST_LOG)).with_ln_gamma_rests(),
    ]
}

/// The divergence of a value from the mean in each lane.
#[inline(always)]
fn divergence_at<S: Simd>(Value { x, derived: [ln, ln_rest] }: Value<S>, mean: &Linked<S>) -> Vector<S> {
    let [rest, own_ln, own_ln_rest] = mean.derived;
    mean.value.deviance(x, own_ln - ln) + rest.deviance_by(x - mean.value, own_ln_rest - ln_rest)
}

#[inline(always)]
fn tails<S: Simd>(x: Vector<S>, mean: Vector<S>, concentration: Vector<S>) -> Tails<Vector<S>> {
    let mean = mean.max(inside(0.0)).min(inside(1.0));
    x.beta_tails(-x + 1.0, mean * concentration, (-mean + 1.0) * concentration)
}
