//! Which starts to try next.

use rand::{RngExt, SeedableRng};

use super::climb::{Climb, unless_invalid};
use super::contest::Entrant;
use super::guess::Guesser;
use super::layout::MOST_FOR_FLOWS;
use crate::{Model, Result, Rng, runtime};

/// What a start is made from, with its number among those of its kind.
#[derive(Clone, Copy)]
enum Recipe {
    Fresh(usize),
    /// An attempt on the optimum of this rank.
    Regroup(usize, usize),
    Reseed(usize),
    Shake(usize),
}

/// Deals out starts, and never the same one twice.
pub(super) struct Plan<'a> {
    guesser: &'a Guesser,
    rng: Rng,
    /// The starts made so far.
    pub starts: usize,
    fresh: usize,
    reseeded: usize,
    /// The variations made of the best optimum.
    turn: usize,
    regrouped: usize,
    shaken: usize,
}

impl<'a> Plan<'a> {
    pub fn new(guesser: &'a Guesser, seed: u64) -> Self {
        Self {
            guesser,
            rng: Rng::seed_from_u64(seed),
            starts: 0,
            fresh: 0,
            reseeded: 0,
            turn: 0,
            regrouped: 0,
            shaken: 0,
        }
    }

    /// Begins again with the most promising variations, for a new best optimum.
    pub fn renew(&mut self) {
        (self.turn, self.regrouped, self.shaken) = (0, 0, 0);
    }

    /// Variations on the `optima`, and fresh starts if there are none or if they are wanted too.
    pub fn make(&mut self, count: usize, optima: &[Climb], with_fresh: bool) -> Result<Vec<Result<Model>>> {
        let guesser = self.guesser;
        let can_regroup = (2..=MOST_FOR_FLOWS).contains(&guesser.pooled.states()) && !guesser.is_anchored();
        let mut readings = Vec::new();
        for optimum in optima.iter().take(1 + usize::from(count > 4)).filter(|_| can_regroup) {
            readings.extend(unless_invalid(guesser.read(&optimum.model, optimum.flaws() > 0))?);
        }
        let next = |counter: &mut usize| std::mem::replace(counter, *counter + 1);
        let mut recipes = Vec::new();
        for _ in 0..count {
            let recipe = match next(&mut self.turn) % 8 {
                3 if !optima.is_empty() => Recipe::Shake(next(&mut self.shaken)),
                _ if readings.is_empty() => Recipe::Fresh(next(&mut self.fresh)),
                1 | 7 if guesser.components() > 1 => Recipe::Reseed(next(&mut self.reseeded)),
                2 | 5 | 7 if with_fresh => Recipe::Fresh(next(&mut self.fresh)),
                6 => Recipe::Regroup(readings.len() - 1, self.rng.random_range(0..64)),
                _ => Recipe::Regroup(0, next(&mut self.regrouped)),
            };
            recipes.push((recipe, self.rng.random()));
        }
        self.starts += count;
        runtime::map(count, |place| {
            let (recipe, seed) = recipes[place];
            let rng = &mut Rng::seed_from_u64(seed);
            Ok(match recipe {
                Recipe::Fresh(index) => guesser.start(index, rng),
                Recipe::Regroup(optimum, attempt) => guesser.regroup(&readings[optimum], attempt, rng),
                Recipe::Reseed(attempt) => guesser.reseed(&optima[0].model, &readings[0], attempt, rng),
                Recipe::Shake(attempt) => {
                    Ok(guesser.shake(&optima[attempt / 2 % optima.len()].model, attempt, rng))
                }
            })
        })
    }
}
