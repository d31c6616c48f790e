//! Natural cubic splines, in the basis whose coefficients are the curve's heights at the knots.

/// The curve that is cubic between knots, straight beyond them, and has a continuous second derivative.
pub(super) struct Spline<'a> {
    knots: &'a [f64],
    heights: Vec<f64>,
    /// The second derivative at each knot, over 6, with the span of the knots as the unit of length.
    bends: Vec<f64>,
}

impl<'a> Spline<'a> {
    /// The spline that is 1 at one knot and 0 at the others; `None` unless the knots rise and include that one.
    pub fn cardinal(knots: &'a [f64], knot: usize) -> Option<Self> {
        let count = knots.len();
        if count < 2 || knot >= count || !knots.is_sorted_by(|a, b| a < b) {
            return None;
        }
        let heights = Vec::from_iter((0..count).map(|own| f64::from(own == knot)));
        let mut spline = Self { knots, heights, bends: vec![0.0; count] };
        // Equal slopes on both sides of each inner knot make a tridiagonal system.
        let mut ratios = vec![0.0; count];
        for inner in 1..count - 1 {
            let (left, right) = (spline.width(inner - 1), spline.width(inner));
            let pivot = 2.0 * (left + right) - left * ratios[inner - 1];
            ratios[inner] = right / pivot;
            let kink = spline.rise(inner) / right - spline.rise(inner - 1) / left;
            spline.bends[inner] = (kink - left * spline.bends[inner - 1]) / pivot;
        }
        for inner in (1..count - 1).rev() {
            spline.bends[inner] -= ratios[inner] * spline.bends[inner + 1];
        }
        Some(spline)
    }

    pub fn at(&self, x: f64) -> f64 {
        let piece = self.knots.partition_point(|&knot| knot <= x).clamp(1, self.knots.len() - 1) - 1;
        let along = (x - self.knots[piece]) / (self.knots[piece + 1] - self.knots[piece]);
        // t³ - t, continued along its tangents outside the piece.
        let bow = |t: f64| match t {
            ..0.0 => -t,
            1.0.. => 2.0 * (t - 1.0),
            _ => t * (t * t - 1.0),
        };
        let bend = self.bends[piece] * bow(1.0 - along) + self.bends[piece + 1] * bow(along);
        self.heights[piece] + along * self.rise(piece) + bend * self.width(piece).powi(2)
    }

    fn width(&self, piece: usize) -> f64 {
        (self.knots[piece + 1] - self.knots[piece]) / (self.knots[self.knots.len() - 1] - self.knots[0])
    }

    fn rise(&self, piece: usize) -> f64 {
        self.heights[piece + 1] - self.heights[piece]
    }
}

/// `count` knots at evenly spaced quantiles of distinct, rising values, each of which occurs some number of times.
/// If ties make two of them equal, each value counts once. `None` if there are fewer values than knots.
pub(super) fn knots(values: &[(f64, u64)], count: usize) -> Option<Vec<f64>> {
    let quantiles = |weight: fn(u64) -> u64| {
        let ends = values.iter().scan(0, |total, &(_, times)| {
            *total += weight(times);
            Some(*total)
        });
        let ends = Vec::from_iter(ends);
        let ranked = |rank: f64| values[ends.partition_point(|&end| end as f64 <= rank)].0;
        let quantile = |knot: usize| {
            let rank = (ends[ends.len() - 1] - 1) as f64 * knot as f64 / (count - 1) as f64;
            ranked(rank.floor()) + rank.fract() * (ranked(rank.ceil()) - ranked(rank.floor()))
        };
        Some(Vec::from_iter((0..count).map(quantile))).filter(|knots| knots.is_sorted_by(|a, b| a < b))
    };
    (values.len() >= count).then(|| quantiles(|times| times).or_else(|| quantiles(|_| 1)))?
}
