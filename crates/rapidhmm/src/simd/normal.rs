//! The tail of the standard normal distribution and its inverse, in every lane.

use super::{Simd, Vector};

/// The Chebyshev fit to (z + 5) Φ(-z) exp(z² / 2), in powers of (z - 5) / (z + 5), for z from 0 to 38.
const TAIL_TERMS: [f64; 22] = [
    2.2432847650742764e-09,
    7.687142926942085e-09,
    -1.0608696930107922e-08,
    -6.68060839493076e-08,
    4.3658784470803284e-08,
    4.3455551452017027e-07,
    -3.3735897515446004e-07,
    -2.770367409722471e-06,
    3.9810916716527455e-06,
    1.66817080194477e-05,
    -4.9762818944859676e-05,
    -5.937586319369767e-05,
    0.0005448990551012208,
    -0.0007978693760496965,
    -0.0029933767681178934,
    0.020795066797741506,
    -0.06911863870654726,
    0.1650203661704895,
    -0.313533156671295,
    0.4953056159699744,
    -0.6653825028900568,
    0.769193049750063,
];

/// t = √(-2 ln p) at p = ½.
const MEDIAN: f64 = 1.1774100225154747;

/// The Chebyshev fit to -Φ⁻¹(p) / (t - MEDIAN), in powers of (√t - 2.5) / (√t + 2.5), for t up to 37.7.
const QUANTILE_TERMS: [f64; 24] = [
    -4.049204486707563,
    0.09832471887494457,
    6.574726612833517,
    -1.2203111710802148,
    -5.005860667084004,
    2.1250683511384567,
    2.054016290593153,
    -1.739215526903108,
    -0.3158162443687431,
    1.0129376921006366,
    -0.40112395884029833,
    -0.23929561805310257,
    0.283245533498041,
    0.02942846528166335,
    -0.25439181337178407,
    0.23405666690830126,
    -0.09708662012771738,
    0.028463197602548427,
    -0.1128414549777065,
    0.320878369520904,
    -0.5528867898826441,
    0.6580104232754941,
    -0.47192933009826254,
    1.1436204918779276,
];

impl<S: Simd> Vector<S> {
    /// Φ(-|z|): the smaller of the two tails about z.
    #[inline(always)]
    pub fn normal_tail(self) -> Self {
        let z = self.abs().gt(38.0).select(38.0, self.abs());
        let inverse = (z + 5.0).recip();
        ((z - 5.0) * inverse).polynomial(&TAIL_TERMS) * inverse * (z * z * -0.5).exp()
    }

    /// -Φ⁻¹(p): how far out a tail of this probability begins. For p from the least normal number to ½.
    #[inline(always)]
    pub fn normal_reach(self) -> Self {
        let t = (self.ln() * -2.0).sqrt();
        let root = t.sqrt();
        ((root - 2.5) / (root + 2.5)).polynomial(&QUANTILE_TERMS) * (t - MEDIAN)
    }
}
