//! One draw from a short list of weights.

/// The place that a uniform draw picks among weights, which need not sum to one.
pub(crate) fn pick(weights: impl Iterator<Item = f64> + Clone, draw: f64) -> usize {
    let (mut left, mut picked) = (draw * weights.clone().sum::<f64>(), 0);
    for (place, weight) in weights.enumerate().filter(|(_, weight)| *weight > 0.0) {
        (left, picked) = (left - weight, place);
        if left < 0.0 {
            break;
        }
    }
    picked
}
