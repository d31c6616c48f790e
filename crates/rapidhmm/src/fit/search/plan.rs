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
    /// The rank of the optimum that is varied, and the attempt.
    MergeAndSplit(usize, usize),
    RegroupBlocks(usize),
    /// Smooths the path or reseeds the components, in turn.
    Mixtures(usize),
    /// The move with this number.
    Steepen(usize),
    Perturb(usize),
}

/// A model to run EM from.
pub(super) struct PlannedStart {
    pub model: Model,
    /// Whether it lies far enough from the known optima that its reaching one is evidence for that one.
    pub is_independent: bool,
}

/// How many variations of each kind have been made of the best optimum.
#[derive(Default)]
struct Attempts {
    all: usize,
    splits: usize,
    regroupings: usize,
    mixtures: usize,
    steepenings: usize,
    perturbations: usize,
}

/// Makes the starts of a search, and never the same one twice.
pub(super) struct StartPlan<'a> {
    initializer: &'a Initializer,
    rng: Rng,
    /// The starts made so far, and those of them that were fresh.
    pub starts: usize,
    fresh: usize,
    attempts: Attempts,
}

impl<'a> StartPlan<'a> {
    pub fn new(initializer: &'a Initializer, seed: u64) -> Self {
        Self {
            initializer,
            rng: Rng::seed_from_u64(seed),
            starts: 0,
            fresh: 0,
            attempts: Attempts::default(),
        }
    }

    /// Begins again with the most promising variations, for a new best optimum.
    pub fn renew(&mut self) {
        self.attempts = Attempts::default();
    }

    /// Variations on the `optima` of so many `frames`, and fresh starts if there are none or if they are wanted too.
    pub fn make(
        &mut self,
        count: usize,
        optima: &[Reached],
        frames: usize,
        with_fresh: bool,
    ) -> Result<Vec<Result<PlannedStart>>> {
        let (initializer, attempts) = (self.initializer, &mut self.attempts);
        let can_split =
            (2..=MOST_FOR_FLOWS).contains(&initializer.pooled.states()) && !initializer.has_given_emissions();
        let has_blocks = initializer.topology.blocks.len() > 1 && initializer.can_exchange();
        let mut decodings = Vec::new();
        for optimum in optima.iter().take(1 + usize::from(count > 4)).filter(|_| can_split) {
            decodings.extend(unless_invalid(initializer.decode(&optimum.run.model, optimum.flaws() > 0))?);
        }
        let rare_moves = decodings.first().map_or(Vec::new(), |best| initializer.rare_moves(best, frames));
        let next = |counter: &mut usize| std::mem::replace(counter, *counter + 1);
        let mut recipes = Vec::new();
        for _ in 0..count {
            // Each kind has its turns in a cycle of eight. A turn whose kind does not apply goes to the next arm.
            let recipe = match next(&mut attempts.all) % 8 {
                3 if !optima.is_empty() => Recipe::Perturb(next(&mut attempts.perturbations)),
                _ if decodings.is_empty() => Recipe::Fresh(next(&mut self.fresh)),
                1 | 4 | 7 if attempts.steepenings < 3 * rare_moves.len() => {
                    Recipe::Steepen(rare_moves[next(&mut attempts.steepenings) % rare_moves.len()])
                }
                1 | 4 | 7 if has_blocks => Recipe::RegroupBlocks(next(&mut attempts.regroupings)),
                1 | 7 if initializer.components() > 1 => Recipe::Mixtures(next(&mut attempts.mixtures)),
                2 | 5 | 7 if with_fresh => Recipe::Fresh(next(&mut self.fresh)),
                6 => Recipe::MergeAndSplit(decodings.len() - 1, self.rng.random_range(0..64)),
                _ => Recipe::MergeAndSplit(0, next(&mut attempts.splits)),
            };
            recipes.push((recipe, self.rng.random()));
        }
        self.starts += count;
        runtime::map(count, |place| {
            let (recipe, seed) = recipes[place];
            let rng = &mut Rng::seed_from_u64(seed);
            let model = match recipe {
                Recipe::Fresh(index) => initializer.start(index, rng),
                Recipe::MergeAndSplit(rank, attempt) => {
                    initializer.merge_and_split(&decodings[rank], attempt, rng)
                }
                Recipe::RegroupBlocks(attempt) => initializer.regroup_blocks(&decodings[0], attempt, rng),
                Recipe::Mixtures(attempt) if attempt % 2 == 1 => initializer.smooth_path(&decodings[0], rng),
                Recipe::Mixtures(attempt) => initializer.reseed(&decodings[0], attempt / 2, rng),
                Recipe::Steepen(number) => Ok(initializer.steepen(&optima[0].run.model, number)),
                Recipe::Perturb(attempt) => {
                    Ok(initializer.perturb(&optima[attempt / 2 % optima.len()].run.model, attempt, rng))
                }
            };
            let is_independent =
                !matches!(recipe, Recipe::Mixtures(_) | Recipe::Steepen(_) | Recipe::Perturb(_));
            Ok(model.map(|model| PlannedStart { model, is_independent }))
        })
    }
}
