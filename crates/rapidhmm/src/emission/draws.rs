//! Sixteen draws at a time from the standard distributions.

use rand::RngExt;

use super::Density;
use super::incomplete_beta::LIMIT;
use crate::Rng;
use crate::simd::{LANES, Mask, Row, Scratch, Simd, Vector};

/// Below this mean, a count is found sooner by adding up its probabilities than by rejection.
const FEW: f64 = 32.0;
/// Past this mean, the spread of a count is lost in rounding.
const COUNTLESS: f64 = 1e30;

impl<S: Simd> Vector<S> {
    /// Draws strictly between 0 and 1: the outputs of SplitMix64, from a start that `rng` chooses.
    #[inline(always)]
    pub fn draw_uniform(s: S, rng: &mut Rng) -> Self {
        let (start, mut from_one_to_two) = (rng.random::<u64>(), Row::default());
        for lane in 0..LANES {
            let bits = start.wrapping_add((lane as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
            let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
            from_one_to_two[lane] = f64::from_bits((bits ^ bits >> 31) >> 12 | 1_f64.to_bits());
        }
        from_one_to_two.load(s) - 1_f64.next_down()
    }

    /// Draws from the standard normal distribution, by inversion.
    #[inline(always)]
    pub fn draw_normal(s: S, rng: &mut Rng) -> Self {
        let share = Self::draw_uniform(s, rng);
        let reach = share.min(-share + 1.0).normal_reach();
        share.lt(0.5).select(-reach, reach)
    }

    /// Draws from the gamma distribution with this shape and a mean of one. None is zero.
    #[inline(always)]
    pub fn draw_gamma(s: S, shape: f64, rng: &mut Rng) -> Self {
        let (factor, log) = Self::draw_gamma_in_parts(s, shape, rng);
        (if shape < 1.0 { factor * log.exp() } else { factor }).max(1e-300)
    }

    /// The same as a factor and the logarithm of another, which under a tiny shape would underflow. The method
    /// is Marsaglia and Tsang's.
    #[inline(never)]
    pub(super) fn draw_gamma_in_parts(s: S, shape: f64, rng: &mut Rng) -> (Self, Self) {
        s.vectorize(
            #[inline(always)]
            || {
                let shape = shape.clamp(1e-300, 1e300);
                let mode = shape + f64::from(shape < 1.0) - 1.0 / 3.0;
                let (mut drawn, mut open) = (Self::splat(s, 1.0), Mask::splat(s, true));
                while open.any() {
                    let z = Self::draw_normal(s, rng);
                    let step = z * (9.0 * mode).sqrt().recip();
                    let (cube, excess) =
                        ((step + 1.0) * (step + 1.0) * (step + 1.0), step.polynomial(&[1.0, 3.0, 3.0, 0.0]));
                    let loss = Self::splat(s, 1.0).deviance_by(-excess, -cube.ln()) * mode;
                    drawn = open.select(cube, drawn);
                    open = open & !Self::draw_uniform(s, rng).ln().lt(z * z * 0.5 - loss);
                }
                let log =
                    if shape < 1.0 { Self::draw_uniform(s, rng).ln() / shape } else { Self::splat(s, 0.0) };
                (drawn * (mode / shape), log)
            },
        )
    }

    /// Draws Poisson counts with these means, as the limit of binomial ones.
    #[inline(always)]
    pub fn draw_poisson(self, rng: &mut Rng) -> Self {
        let counts = Self::splat(self.simd(), LIMIT).draw_successes(self.min(COUNTLESS) / LIMIT, rng);
        self.lt(COUNTLESS).select(counts, self)
    }

    /// Draws the number of successes in so many trials.
    #[inline(always)]
    pub fn draw_binomial(self, chance: f64, rng: &mut Rng) -> Self {
        let rarer = self.draw_successes(Self::splat(self.simd(), chance.min(1.0 - chance)), rng);
        if chance > 0.5 { self - rarer } else { rarer }
    }

    /// The same, for chances of at most ½.
    #[inline(never)]
    fn draw_successes(self, chance: Self, rng: &mut Rng) -> Self {
        self.simd().vectorize(
            #[inline(always)]
            || {
                let few = (self * chance).lt(FEW);
                let counts = if few.any() { by_inversion(few.select(self, 0.0), chance, rng) } else { self };
                by_rejection(self, chance, counts, !few, rng)
            },
        )
    }
}

#[inline(always)]
fn by_inversion<S: Simd>(trials: Vector<S>, chance: Vector<S>, rng: &mut Rng) -> Vector<S> {
    let (odds, mut mass) = (chance / (-chance + 1.0), (trials * (-chance).ln_1p()).exp());
    let (mut left, mut counts) =
        (Vector::draw_uniform(trials.simd(), rng), Vector::splat(trials.simd(), 0.0));
    // Rounding may leave a sliver that no count covers.
    for count in (0..4 * FEW as u32).map(f64::from) {
        left -= mass;
        let goes_on = left.gt(0.0) & trials.gt(count);
        if !goes_on.any() {
            break;
        }
        counts += goes_on.select(1.0, 0.0);
        mass *= (trials - count) * odds * (count + 1.0).recip();
    }
    counts
}

/// Replaces the `open` lanes of `counts`, by Hörmann's transformed rejection (BTRS).
#[inline(always)]
fn by_rejection<S: Simd>(
    trials: Vector<S>,
    chance: Vector<S>,
    mut counts: Vector<S>,
    mut open: Mask<S>,
    rng: &mut Rng,
) -> Vector<S> {
    if !open.any() {
        return counts;
    }
    let (s, mean) = (trials.simd(), trials * chance);
    let spread = (mean * (-chance + 1.0)).sqrt();
    let b = spread * 2.53 + 1.15;
    let (a, alpha) = (b * 0.0248 + chance * 0.01 - 0.0873, (b.recip() * 5.1 + 2.83) * spread);
    let peak = log_mass((mean + chance).floor(), trials, mean);
    while open.any() {
        let offset = Vector::draw_uniform(s, rng) - 0.5;
        let stretch = (-offset.abs() + 0.5).recip();
        let count = ((a * stretch * 2.0 + b) * offset + mean + 0.5).floor();
        let is_count = count.ge(0.0) & count.le(trials);
        let height = Vector::draw_uniform(s, rng) * alpha / (a * stretch * stretch + b);
        counts = open.select(count, counts);
        let log_mass = log_mass(is_count.select(count, 0.0), trials, mean);
        open = open & !(is_count & height.ln().le(log_mass - peak));
    }
    counts
}

/// The binomial log-probability, but for a term that all counts share.
#[inline(always)]
fn log_mass<S: Simd>(count: Vector<S>, trials: Vector<S>, mean: Vector<S>) -> Vector<S> {
    let mut sum = Vector::splat(count.simd(), 0.0);
    for (outcomes, expected, excess) in
        [(count, mean, count - mean), (trials - count, trials - mean, mean - count)]
    {
        let ln = outcomes.max(1.0).ln();
        sum -= outcomes.ln_factorial_rest(ln) + outcomes.deviance_by(excess, ln - expected.ln());
    }
    sum
}

/// As [`Density::sample_in_lanes`], with another state in each lane.
pub(crate) fn sample_each(
    density: &dyn Density,
    states: &Row,
    regressors: &[Row],
    rng: &mut Rng,
    out: &mut [Row],
) {
    let mut drawn = Scratch::new(out.len());
    crate::vectorized!(s => {
        let mut left = states.load(s);
        while let state = left.largest() && state >= 0.0 {
            density.sample_in_lanes(state as usize, regressors, rng, &mut drawn);
            for (out, drawn) in out.iter_mut().zip(&*drawn) {
                *out = left.eq(state).select(drawn.load(s), out.load(s)).row();
            }
            left = left.eq(state).select(-1.0, left);
        }
    });
}
