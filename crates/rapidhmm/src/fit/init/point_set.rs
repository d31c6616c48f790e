//! Points in space, and three ways to put them in groups.

use std::ops::Range;

use rand::RngExt;

use crate::Rng;

/// With this many clusters, k-means takes spare seeds. Fewer seldom need them, and merging more takes too long.
const FEWEST_FOR_SPARES: usize = 6;
const MOST_FOR_SPARES: usize = 128;
/// A segmentation chooses among this many candidate cuts for each part, if it has no more parts than the second number.
const CUTS_A_PART: usize = 6;
const MOST_PARTS_FOR_SPARES: usize = 64;

/// One point a row.
#[derive(Clone, Default)]
pub struct PointSet {
    values: Vec<f64>,
    width: usize,
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

/// The pair a < b < `count` that costs least.
fn cheapest_pair(count: usize, cost: impl Fn((usize, usize)) -> f64) -> (usize, usize) {
    let pairs = (1..count).flat_map(|b| (0..b).map(move |a| (a, b)));
    pairs.map(|pair| (cost(pair), pair)).min_by(|x, y| x.0.total_cmp(&y.0)).map_or((0, 1), |(_, pair)| pair)
}

impl PointSet {
    /// From rows, in the units of each column's mean and spread. A missing value is at the mean.
    pub fn standardized(values: &[f64], scales: &[(f64, f64)]) -> Self {
        let scaled =
            values.iter().zip(scales.iter().cycle()).map(|(value, (mean, spread))| (value - mean) / spread);
        Self {
            values: scaled.map(|value| if value.is_finite() { value } else { 0.0 }).collect(),
            width: scales.len(),
        }
    }

    /// From columns of `rows` values each. With no column, all points are the same.
    pub fn from_columns(columns: &[Vec<f64>], rows: usize) -> Self {
        let width = columns.len().max(1);
        let value = |i: usize| columns.get(i % width).map_or(0.0, |column| column[i / width]);
        Self { values: (0..rows * width).map(value).collect(), width }
    }

    pub fn len(&self) -> usize {
        self.values.len() / self.width
    }

    pub fn width(&self) -> usize {
        self.width
    }

    fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }

    fn rows(&self) -> std::slice::ChunksExact<'_, f64> {
        self.values.chunks_exact(self.width)
    }

    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        Self { values: rows.into_iter().flat_map(|row| self.row(row)).copied().collect(), width: self.width }
    }

    /// The sums of the first 0, 1, 2, ... points.
    fn running_sums(&self) -> Self {
        let mut values = [&vec![0.0; self.width][..], &self.values].concat();
        (self.width..values.len()).for_each(|i| values[i] += values[i - self.width]);
        Self { values, width: self.width }
    }

    /// Each point of the runs as the mean of a window about it, within its run.
    pub fn smoothed(&self, runs: &[Range<usize>], window: usize) -> Self {
        let (sums, mut values) = (self.running_sums(), Vec::with_capacity(self.values.len()));
        for (run, row) in runs.iter().flat_map(|run| run.clone().map(move |row| (run, row))) {
            let end = run.end.min(row.saturating_sub(window / 2).max(run.start) + window);
            let first = end.saturating_sub(window).max(run.start);
            let share = 1.0 / (end - first) as f64;
            values.extend(
                sums.row(end).iter().zip(sums.row(first)).map(|(late, early)| (late - early) * share),
            );
        }
        Self { values, width: self.width }
    }

    /// Each point joined with the `reach` points on either side of it.
    pub fn with_neighbours(&self, reach: usize) -> Self {
        let near =
            |row: usize| (row..=row + 2 * reach).map(|row| row.saturating_sub(reach).min(self.len() - 1));
        Self { width: self.width * (2 * reach + 1), ..self.select((0..self.len()).flat_map(near)) }
    }

    /// The nearest centre to each point.
    pub fn nearest(&self, centres: &Self) -> Vec<usize> {
        let closest = |point| {
            let distances = centres.rows().map(|centre| distance(point, centre)).enumerate();
            distances.fold((0, f64::INFINITY), |best, next| if next.1 < best.1 { next } else { best }).0
        };
        self.rows().map(closest).collect()
    }

    /// The cluster of each point, by k-means on a part of them.
    pub fn cluster(&self, groups: usize, rng: &mut Rng) -> Vec<usize> {
        let seeds =
            groups + if (FEWEST_FOR_SPARES..=MOST_FOR_SPARES).contains(&groups) { groups / 2 } else { 0 };
        let wanted = Self::enough_for(groups);
        let part = match self.len() > 2 * wanted {
            true => &self.select((0..wanted).map(|_| rng.random_range(0..self.len()))),
            false => self,
        };
        self.nearest(&part.centres(groups, seeds, rng))
    }

    /// How many points show where so many centres lie.
    pub fn enough_for(centres: usize) -> usize {
        (64 * centres).max(512)
    }

    /// k-means: each seed is the best of a few drawn by squared distance, and Lloyd's rounds follow. In many
    /// dimensions two seeds often fall in one cluster and none in another. So there may be more `seeds` than
    /// `groups`, and the spare centres are merged away by Ward's criterion.
    pub fn centres(&self, groups: usize, seeds: usize, rng: &mut Rng) -> Self {
        const ROUNDS: usize = 8;
        let (mut centres, mut labels, mut counts) = (self.seeds(seeds, rng), Vec::new(), vec![0.0; seeds]);
        for _ in 0..ROUNDS {
            let before = std::mem::replace(&mut labels, self.nearest(&centres));
            if labels == before {
                break;
            }
            counts.fill(0.0);
            for (point, &label) in self.rows().zip(&labels) {
                counts[label] += 1.0;
                centres.pull(label, point, 1.0 / counts[label]);
            }
        }
        for left in (groups + 1..=seeds).rev() {
            let cost = |(a, b): (usize, usize)| {
                distance(centres.row(a), centres.row(b)) / (1.0 / counts[a] + 1.0 / counts[b])
            };
            let (a, b) = cheapest_pair(left, cost);
            let (gone, count) = (
                Vec::from_iter(centres.values.drain(b * self.width..(b + 1) * self.width)),
                counts.remove(b),
            );
            counts[a] += count;
            centres.pull(a, &gone, count / counts[a].max(1.0));
        }
        centres
    }

    /// Moves a point this share of the way to a target.
    fn pull(&mut self, row: usize, target: &[f64], share: f64) {
        let point = &mut self.values[row * self.width..][..self.width];
        point.iter_mut().zip(target).for_each(|(value, target)| *value += (target - *value) * share);
    }

    fn seeds(&self, groups: usize, rng: &mut Rng) -> Self {
        let mut chosen = vec![rng.random_range(0..self.len())];
        let mut gaps: Vec<_> = self.rows().map(|point| distance(point, self.row(chosen[0]))).collect();
        while chosen.len() < groups {
            let total: f64 = gaps.iter().sum();
            let draws = (0..2 + groups.ilog2()).map(|_| {
                let mut left = rng.random::<f64>() * total;
                let reaches = |gap: &f64| {
                    left -= gap;
                    left < 0.0
                };
                let row = gaps.iter().position(reaches).unwrap_or(0);
                let closer =
                    self.rows().zip(&gaps).map(|(point, gap)| distance(point, self.row(row)).min(*gap));
                let closer: Vec<_> = closer.collect();
                (closer.iter().sum::<f64>(), row, closer)
            });
            let Some((_, row, closer)) = draws.min_by(|a, b| a.0.total_cmp(&b.0)) else { break };
            chosen.push(row);
            gaps = closer;
        }
        self.select(chosen)
    }

    /// Slices the points across a direction, which `turns` rounds of power iteration bring from a random one
    /// towards the principal axis. `cuts` are the ascending shares of the points below each cut.
    pub fn slice(&self, cuts: &[f64], turns: usize, rng: &mut Rng) -> Vec<usize> {
        let mut direction: Vec<f64> =
            (0..self.width).map(|_| rng.sample(rand_distr::StandardNormal)).collect();
        let project = |direction: &[f64]| -> Vec<f64> {
            self.rows().map(|point| point.iter().zip(direction).map(|(a, b)| a * b).sum()).collect()
        };
        for _ in 0..if self.width > 1 { turns } else { 0 } {
            let heights = project(&direction);
            let mean = heights.iter().sum::<f64>() / heights.len() as f64;
            direction.fill(0.0);
            for (point, height) in self.rows().zip(heights) {
                direction.iter_mut().zip(point).for_each(|(sum, value)| *sum += value * (height - mean));
            }
            let largest = direction.iter().fold(f64::MIN_POSITIVE, |largest, x| largest.max(x.abs()));
            direction.iter_mut().for_each(|x| *x /= largest);
        }
        let heights = project(&direction);
        let (mut order, mut labels) = (Vec::from_iter(0..self.len()), vec![0; self.len()]);
        order.sort_by(|&a, &b| heights[a].total_cmp(&heights[b]));
        for (rank, row) in order.into_iter().enumerate() {
            labels[row] = cuts.partition_point(|cut| cut * self.len() as f64 <= rank as f64 + 0.5);
        }
        labels
    }

    /// Cuts the points, in their order, into at most `parts` stretches of nearly constant mean. Binary segmentation
    /// proposes more cuts than are needed, and dynamic programming keeps the best of them.
    pub fn segment(&self, parts: usize) -> Vec<usize> {
        const SHORTEST: usize = 2;
        let sums = self.running_sums();
        let best_cut = |part: Range<usize>| {
            let (first, end, length) = (sums.row(part.start), sums.row(part.end), part.len() as f64);
            let gain = |cut: usize| {
                let share = (cut - part.start) as f64 / length;
                let excess =
                    sums.row(cut).iter().zip(first).zip(end).map(|((at, a), b)| at - a - share * (b - a));
                excess.map(|x| x * x).sum::<f64>() / (length * share * (1.0 - share))
            };
            let cuts =
                (part.start + SHORTEST..(part.end + 1).saturating_sub(SHORTEST)).map(|cut| (gain(cut), cut));
            let (gain, cut) = cuts.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((-1.0, 0));
            (part, gain, cut)
        };
        let mut found = vec![best_cut(0..self.len())];
        let proposed = if (3..=MOST_PARTS_FOR_SPARES).contains(&parts) { CUTS_A_PART * parts } else { parts };
        while found.len() < proposed
            && let Some(best) = (0..found.len()).max_by(|&a, &b| found[a].1.total_cmp(&found[b].1))
            && found[best].1 >= 0.0
        {
            let (part, _, cut) = found[best].clone();
            found.splice(best..=best, [best_cut(part.start..cut), best_cut(cut..part.end)]);
        }
        let mut ends: Vec<_> = found.into_iter().map(|(part, ..)| part.end).collect();
        if ends.len() > parts {
            ends = sums.best_ends(&ends, parts);
        }
        (0..self.len()).map(|row| ends.partition_point(|&end| end <= row) * parts / ends.len()).collect()
    }

    /// Given running sums, the `parts` among the ascending `ends` that leave the least sum of squares.
    fn best_ends(&self, ends: &[usize], parts: usize) -> Vec<usize> {
        let explained =
            |first: usize, end: usize| distance(self.row(first), self.row(end)) / (end - first) as f64;
        // For each number of parts and each last end: the sum of squares that is explained, and the end before.
        let mut best = vec![Vec::from_iter(ends.iter().map(|&end| (explained(0, end), 0)))];
        for part in 1..parts {
            let extend = |last: usize| {
                let totals = (0..last)
                    .map(|before| (best[part - 1][before].0 + explained(ends[before], ends[last]), before));
                totals.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((f64::NEG_INFINITY, 0))
            };
            best.push((0..ends.len()).map(extend).collect());
        }
        let (mut chosen, mut last) = (vec![0; parts], ends.len() - 1);
        for part in (0..parts).rev() {
            (chosen[part], last) = (ends[last], best[part][last].1);
        }
        chosen
    }
}
