//! Arrays of sums over frames, which merge by addition.

use super::Job;

/// No arrays at all stand for zeros.
pub type Sums = Vec<Vec<f64>>;

pub fn zeros(job: &impl Job) -> Sums {
    job.sum_lens().iter().map(|&len| vec![0.0; len]).collect()
}

pub fn add(total: &mut Sums, more: Sums) {
    if total.is_empty() {
        *total = more;
    } else {
        total
            .iter_mut()
            .zip(more)
            .for_each(|(sums, terms)| sums.iter_mut().zip(terms).for_each(|(a, b)| *a += b));
    }
}
