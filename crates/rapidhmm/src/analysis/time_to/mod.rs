//! The time until the chain first reaches a goal: remaining useful life, or time to progression.
//!
//! Means and the chance of ever arriving solve a linear system. The distribution comes from the powers of a
//! [`passage`] or, if the chain has durations, from the [`renewal`] equations.

mod passage;
mod renewal;

use std::collections::HashMap;
use std::sync::Arc;

use self::passage::Passage;
use self::renewal::Renewal;
use crate::error::require;
use crate::inference::Share;
use crate::inference::semi_markov::SemiMarkovChain;
use crate::limits::MAX_PASSAGE_STATES;
use crate::{Data, Error, Model, Result, runtime};

/// The most sequences that one task takes.
const TASK_SEQUENCES: usize = 1024;
/// A quantile whose level is this near to the chance of ever arriving is infinite.
const NEAR: f64 = 1e-12;

/// What [`Model::time_to`] waits for.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Goal<'a> {
    /// The first row in any of these states.
    States(&'a [usize]),
    /// The last row of the sequence, in a model that has probabilities of stopping.
    End,
}

/// For each sequence, the distribution of the rows from its last one until the goal. In continuous time it is that of
/// the time. The wait is zero if the goal has been reached by the last row, and infinite if it never is.
///
/// ```
/// use rapidhmm::{Data, Emission, Model, Start, Transitions, analysis::Goal, emission::Categorical};
///
/// let echo = Emission::new(Categorical { symbols: 2 }, 2, 1)?.with("probabilities", &[1.0, 0.0, 0.0, 1.0])?;
/// let model = Model::new(Start::given(&[1.0, 0.0])?, Transitions::dense(&[0.75, 0.25, 0.0, 1.0])?, vec![echo])?;
/// let wait = model.time_to(Goal::States(&[1]), &Data::column(&[0_u8, 0])?)?;
/// assert_eq!(wait.mean(), [4.0]);
/// assert_eq!((wait.quantile(0.5)?, wait.probability(1.0)?), (vec![3.0], vec![0.25]));
/// # Ok::<(), rapidhmm::Error>(())
/// ```
pub struct TimeTo {
    groups: Vec<Group>,
    stays: Option<Arc<SemiMarkovChain>>,
    /// For each sequence, what is known of its last row.
    shares: Vec<Vec<Share>>,
    mean: Vec<f64>,
    /// The chance of ever arriving.
    ever: Vec<f64>,
}

/// Sequences whose chains go on alike, since their last rows have the same covariates.
struct Group {
    passage: Passage,
    sequences: Vec<usize>,
}

/// What is asked of a distribution.
#[derive(Clone, Copy)]
enum Question {
    /// The least wait that has at least this probability of being enough.
    Quantile(f64),
    /// The probability that this wait is enough.
    Within(f64),
}

impl Model {
    /// The wait from each sequence's last row until the goal, given that sequence. Each is taken to be unfinished, and
    /// covariates keep the values of its last row.
    pub fn time_to(&self, goal: Goal, data: &Data) -> Result<TimeTo> {
        self.check_width(data)?;
        let columns = Vec::from_iter(self.transition_columns().take(self.transitions.covariates().len()));
        self.time_to_under(goal, data, &data.with_columns(&columns))
    }

    /// As [`time_to`](Self::time_to), where the covariates of the transitions keep the values in the last row of each
    /// sequence of `covariates`. In continuous time those of the `data` are the ones that held until the last row, and so
    /// may be out of date.
    pub fn time_to_under(&self, goal: Goal, data: &Data, covariates: &Data) -> Result<TimeTo> {
        self.check_goal(goal)?;
        let (shares, width) = (self.shares_after_each(data)?, self.transitions.covariates().len());
        require!(
            (covariates.sequences().count(), covariates.width()) == (shares.len(), width),
            "time_to needs {width} covariate(s) for each of {} sequence(s)",
            shares.len()
        );
        let (mut numbers, mut members) = (HashMap::new(), Vec::<(Vec<f64>, Vec<usize>)>::new());
        for (sequence, rows) in covariates.sequences().iter().enumerate() {
            let values = Vec::from_iter(covariates.row(rows.end - 1));
            if let Some(place) = values.iter().position(|value| !value.is_finite()) {
                let name = &self.transitions.covariates()[place];
                return Err(Error::Input(format!(
                    "time_to needs a value of {name} in the last row of sequence {sequence}"
                )));
            }
            let key = Vec::from_iter(values.iter().map(|value| value.to_bits()));
            let number = *numbers.entry(key).or_insert(members.len());
            if number == members.len() {
                members.push((values, Vec::new()));
            }
            members[number].1.push(sequence);
        }
        let size = members.len().saturating_mul((self.states() + 4).pow(2));
        crate::memory::check_room::<f64>(size, format_args!("the chains of {} sequences", members.len()))?;
        let group = |(values, sequences): (Vec<f64>, _)| {
            Ok(Group { passage: Passage::new(self, goal, &values)?, sequences })
        };
        let groups = members.into_iter().map(group).collect::<Result<Vec<_>>>()?;

        let (stays, mut mean, mut ever) =
            (self.transitions.semi_markov()?, vec![0.0; shares.len()], vec![0.0; shares.len()]);
        let excess = stays.as_ref().map(|chain| renewal::excess_by_age(chain, &shares));
        for Group { passage, sequences } in &groups {
            let outlooks = passage.outlooks()?;
            for &sequence in sequences {
                let mut lost = 0.0;
                for &Share { state, age, probability } in &shares[sequence] {
                    let (outlook, more) =
                        (outlooks[state], excess.as_ref().filter(|_| passage.is_on_the_way(state)));
                    mean[sequence] +=
                        probability * (outlook.wait + more.map_or(0.0, |excess| excess[state][age]));
                    (ever[sequence], lost) = (
                        ever[sequence] + probability * outlook.arrives,
                        lost + probability * outlook.is_lost,
                    );
                }
                ever[sequence] /= ever[sequence] + lost;
                if lost > 0.0 {
                    mean[sequence] = f64::INFINITY;
                }
            }
        }
        Ok(TimeTo { groups, stays, shares, mean, ever })
    }

    fn check_goal(&self, goal: Goal) -> Result<()> {
        let states = self.states();
        require!(
            states <= MAX_PASSAGE_STATES,
            "time_to takes at most {MAX_PASSAGE_STATES} states, not {states}"
        );
        require!(
            self.transitions.is_continuous()
                || self.transitions.width() == self.transitions.covariates().len(),
            "time_to needs to know the transitions after the last row, but these are read from the data"
        );
        match goal {
            Goal::End => {
                require!(
                    !self.transitions.is_continuous(),
                    "in continuous time the end of a sequence depends on when it is seen; name the states to wait for"
                );
                require!(
                    self.end.parameter().is_some(),
                    "the time to the end needs probabilities of stopping, as with end=\"free\"; or name the states \
                     to wait for"
                );
            }
            Goal::States(wanted) => {
                require!(!wanted.is_empty(), "time_to needs at least one state to wait for");
                for &state in wanted {
                    require!(
                        state < states,
                        "time_to names state {state}, but the model has only {states} state(s)"
                    );
                }
            }
        }
        Ok(())
    }
}

impl TimeTo {
    /// The expected wait of each sequence. It is infinite if the goal may never be reached.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// For each sequence, the least wait that is enough with probability `level`. It is infinite if the chance of ever
    /// reaching the goal is no greater than that.
    pub fn quantile(&self, level: f64) -> Result<Vec<f64>> {
        require!(0.0 < level && level < 1.0, "a quantile's level is between 0 and 1, not {level}");
        self.answer(Question::Quantile(level), |ever| {
            (ever < 1.0 && level > ever - NEAR).then_some(f64::INFINITY)
        })
    }

    /// For each sequence, the probability that the goal is reached `within` this wait. An infinite one gives the chance
    /// that it is ever reached.
    pub fn probability(&self, within: f64) -> Result<Vec<f64>> {
        require!(within >= 0.0, "a wait is zero or more, not {within}");
        self.answer(Question::Within(within), |ever| within.is_infinite().then_some(ever))
    }

    /// `at_once` answers from the chance of ever arriving, where that is enough.
    fn answer(&self, question: Question, at_once: impl Fn(f64) -> Option<f64> + Sync) -> Result<Vec<f64>> {
        let mut out = Vec::from_iter(self.ever.iter().map(|&ever| at_once(ever).unwrap_or(f64::NAN)));
        let open =
            |group: &Group| Vec::from_iter(group.sequences.iter().copied().filter(|&one| out[one].is_nan()));
        let open = Vec::from_iter(self.groups.iter().map(open));
        if let Some(chain) = &self.stays {
            let mut renewal = Renewal::new(chain, &self.groups[0].passage, &self.shares)?;
            for &sequence in &open[0] {
                out[sequence] = renewal.answer(question, &self.shares[sequence], self.ever[sequence])?;
            }
            return Ok(out);
        }
        let answers = runtime::map(open.len(), |group| {
            let (powers, parts) =
                (self.groups[group].passage.powers()?, Vec::from_iter(open[group].chunks(TASK_SEQUENCES)));
            let part =
                |part: usize| powers.answer(question, parts[part].iter().map(|&one| &self.shares[one][..]));
            runtime::map(parts.len(), part)
        })?;
        open.iter()
            .flatten()
            .zip(answers.iter().flatten().flatten())
            .for_each(|(&one, &answer)| out[one] = answer);
        Ok(out)
    }
}
