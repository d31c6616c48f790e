//! The best path through one segment of a large sparse chain, found without rebuilding the segment's lattice.
//!
//! Once the state at the segment's last frame is known, only the states that can reach it matter, and in a sparse
//! chain those are few.
//!
//! ```text
//! frontier = the known last state, with a score of 0
//! for each frame t, from the last to the first:
//!     the next frontier holds each origin i of a state j in this one,
//!         with the best of score(j) + ln bₜ(j) + ln Aᵢⱼ, and the j that gave it
//! the path begins at the i with the best checkpoint(i) + score(i), and follows the js
//! ```

use super::batch::{Segment, Tile};
use super::chain::Chain;
use crate::simd::{Scratch, Semiring};

/// Following one move here takes about as long as so many multiply-adds of a lattice.
const MOVE_COST: usize = 32;
/// A score of this size has too few digits left to tell paths apart as a lattice does.
const HUGE_SCORE: f64 = 1e5;

/// A state at one frame, with the best way from it to the segment's end.
#[derive(Clone, Copy)]
struct Node {
    state: usize,
    score: f64,
    /// The index of the node at the next frame.
    next: usize,
}

/// The states from the frame before the segment to its `last`, given the scores in `checkpoint` at that earlier
/// frame. `None` if the lattice would be quicker or more exact.
pub fn best_path<R: Semiring>(
    chain: &Chain<R>,
    segment: &Segment,
    checkpoint: &[f64],
    last: usize,
) -> Option<Vec<u64>> {
    let (problem, mut moves_left) = (&chain.problem, segment.len * chain.profile.terms / MOVE_COST);
    let is_suited = chain.profile.is_sparse && segment.position > 0 && moves_left > segment.len;
    let origins = is_suited.then(|| chain.operator.stored_origins())??;
    let tile = Tile::along(segment.row, segment.position, segment.len);
    let width = problem.emission_of.map_or(chain.states(), |of| of.width());
    let mut logs = Scratch::new(tile.steps * width);
    problem.evidence.log_likelihoods(&tile.spans, tile.steps, &mut logs);

    let (mut nodes, mut frontier) = (vec![Node { state: last, score: 0.0, next: 0 }], 0..1);
    // For each state, its latest node.
    let mut latest = vec![0_u32; chain.states()];
    for t in (0..segment.len).rev() {
        let (table, lane) = (&logs[t % tile.steps * width..], t / tile.steps);
        let log =
            |state| table[problem.emission_of.map_or(state, |of| of.column(segment.row + t, state))][lane];
        // Taking the largest out keeps an outlier from rounding the scores away.
        let largest = nodes[frontier.clone()].iter().map(|node| log(node.state)).fold(f64::MIN, f64::max);
        for next in frontier.clone() {
            let Node { state, score, .. } = nodes[next];
            let score = score + (log(state) - largest);
            let edges = if score > f64::NEG_INFINITY { origins.of(state) } else { &[] };
            moves_left = moves_left.checked_sub(edges.len())?;
            for edge in edges {
                let node = Node { state: edge.other as usize, score: score + edge.weight, next };
                let known = latest[node.state] as usize;
                if known < frontier.end {
                    latest[node.state] = nodes.len() as u32;
                    nodes.push(node);
                } else if node.score > nodes[known].score {
                    nodes[known] = node;
                }
            }
        }
        frontier = frontier.end..nodes.len();
    }

    let total = |node: &Node| checkpoint[node.state] + node.score;
    let first = nodes[frontier].iter().max_by(|a, b| total(a).total_cmp(&total(b)))?;
    let path = std::iter::successors(Some(first), |node| Some(&nodes[node.next])).take(segment.len + 1);
    (total(first).abs().max(first.score.abs()) < HUGE_SCORE)
        .then(|| path.map(|node| node.state as u64).collect())
}
