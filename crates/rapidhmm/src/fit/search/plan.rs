//! Which starts to try next.

use rand::{RngExt, SeedableRng};

use super::optima::Reached;
use crate::fit::em::unless_invalid;
use crate::fit::init::Initializer;
use crate::fit::init::topology::MOST_FOR_FLOWS;
use crate::fit::search::halving::Competitor;
use crate::{Model, Result, Rng, runtime};

/// What a start is made from, with its number among those of its kind.
#[derive(Clone, Copy)]
enum Recipe {
    Fresh(usize),
    /// An attempt on the optimum of this rank.
    MergeAndSplit(usize, usize),
    Reseed(usize),
    RegroupBlocks(usize),
    Perturb(usize),
}

/// Deals out starts, and never the same one twice.
pub(in crate::fit) struct StartPlan<'a> {
    initializer: &'a Initializer,
    rng: Rng,
    /// The starts made so far.
    pub starts: usize,
    fresh: usize,
    reseeded: usize,
    /// The variations made of the best optimum.
    turn: usize,
    regrouped: usize,
    splits: usize,
    perturbed: usize,
}

impl<'a> StartPlan<'a> {
    pub fn new(initializer: &'a Initializer, seed: u64) -> Self {
        Self {
            initializer,
            rng: Rng::seed_from_u64(seed),
            starts: 0,
            fresh: 0,
            reseeded: 0,
            turn: 0,
            regrouped: 0,
            splits: 0,
            perturbed: 0,
        }
    }

    /// Begins again with the most promising variations, for a new best optimum.
    pub fn renew(&mut self) {
        (self.turn, self.splits, self.regrouped, self.perturbed) = (0, 0, 0, 0);
    }

    /// Variations on the `optima`, and fresh starts if there are none or if they are wanted too.
    pub fn make(&mut self, count: usize, optima: &[Reached], with_fresh: bool) -> Result<Vec<Result<Model>>> {
        let initializer = self.initializer;
        let can_split =
            (2..=MOST_FOR_FLOWS).contains(&initializer.pooled.states()) && !initializer.has_given_emissions();
        let has_blocks = initializer.topology.blocks.len() > 1 && initializer.can_exchange();
        let mut decodings = Vec::new();
        for optimum in optima.iter().take(1 + usize::from(count > 4)).filter(|_| can_split) {
            decodings.extend(unless_invalid(initializer.read(&optimum.run.model, optimum.flaws() > 0))?);
        }
        let next = |counter: &mut usize| std::mem::replace(counter, *counter + 1);
        let mut recipes = Vec::new();
        for _ in 0..count {
            let recipe = match next(&mut self.turn) % 8 {
                3 if !optima.is_empty() => Recipe::Perturb(next(&mut self.perturbed)),
                _ if decodings.is_empty() => Recipe::Fresh(next(&mut self.fresh)),
                1 | 4 if has_blocks => Recipe::RegroupBlocks(next(&mut self.regrouped)),
                1 | 7 if initializer.components() > 1 => Recipe::Reseed(next(&mut self.reseeded)),
                2 | 5 | 7 if with_fresh => Recipe::Fresh(next(&mut self.fresh)),
                6 => Recipe::MergeAndSplit(decodings.len() - 1, self.rng.random_range(0..64)),
                _ => Recipe::MergeAndSplit(0, next(&mut self.splits)),
            };
            recipes.push((recipe, self.rng.random()));
        }
        self.starts += count;
        runtime::map(count, |place| {
            let (recipe, seed) = recipes[place];
            let rng = &mut Rng::seed_from_u64(seed);
            Ok(match recipe {
                Recipe::Fresh(index) => initializer.start(index, rng),
                Recipe::MergeAndSplit(optimum, attempt) => {
                    initializer.merge_and_split(&decodings[optimum], attempt, rng)
                }
                Recipe::Reseed(attempt) => {
                    initializer.reseed(&optima[0].run.model, &decodings[0], attempt, rng)
                }
                Recipe::RegroupBlocks(attempt) => initializer.regroup_blocks(&decodings[0], attempt, rng),
                Recipe::Perturb(attempt) => {
                    Ok(initializer.perturb(&optima[attempt / 2 % optima.len()].run.model, attempt, rng))
                }
            })
        })
    }
}
