//! A Markov chain that stops at its goal.
//!
//! Nothing is ever subtracted but a small sum from one, so a state that is left once in 10¹⁵ rows keeps all its digits.

use nalgebra::DMatrix;

use super::{Goal, Question};
use crate::error::require;
use crate::inference::Share;
use crate::{Model, Result, runtime};

/// So little probability is lost in rounding beside one.
const NEGLIGIBLE: f64 = 1e-17;
/// The most that the probabilities out of a state may differ from one in sum.
const UNEVEN: f64 = 1e-6;
/// The moves that the fastest state is expected to make in one step of continuous time. Means are exact whatever it is.
const MOVES_IN_A_TICK: f64 = 1e-14;

/// The chain on its *places*: each state from which the goal can be reached, then the goal, and last all other states.
pub(super) struct Passage {
    /// The place of each state.
    places: Vec<usize>,
    /// The probability of each move in one step, with a column for each origin.
    matrix: DMatrix<f64>,
    /// The time that a step takes.
    tick: f64,
    /// The steps that do not count: stopping takes one, but adds no row.
    uncounted: f64,
}

/// What lies ahead of a state.
#[derive(Clone, Copy, Default)]
pub(super) struct Outlook {
    /// The expected time until the chain arrives or is lost.
    pub wait: f64,
    /// The probabilities of reaching the goal, and of never reaching it.
    pub arrives: f64,
    pub is_lost: f64,
}

/// One step of a chain.
struct Step {
    /// The probability of each move.
    weights: Vec<f64>,
    /// The probability that the sequence stops in each state.
    stops: Vec<f64>,
    tick: f64,
}

impl Step {
    /// A row or, in continuous time, a tick so short that it holds at most one move.
    fn of(model: &Model, covariates: &[f64]) -> Result<Self> {
        let (moves, states) = (model.transitions.moves(), model.states());
        let mut stops = vec![0.0; states];
        if let Some(rates) = model.transitions.rate_matrix(covariates)? {
            let fastest = rates.iter().fold(f64::MIN_POSITIVE, |most, rate| most.max(rate.abs()));
            let tick = MOVES_IN_A_TICK / fastest;
            let weights =
                moves.iter().map(|(from, to)| f64::from(from == to) + tick * rates[from * states + to]);
            return Ok(Self { weights: weights.collect(), stops, tick });
        }
        let weights = model.weights_at(covariates)?.to_vec();
        model.end.parameter().inspect(|endprob| stops.copy_from_slice(endprob.values()));
        for (state, stop) in stops.iter().enumerate() {
            let sum = stop + weights[moves.out_of(state)].iter().sum::<f64>();
            require!(
                (sum - 1.0).abs() <= UNEVEN,
                "time_to needs probabilities, but those out of state {state} sum to {sum}"
            );
        }
        Ok(Self { weights, stops, tick: 1.0 })
    }
}

impl Passage {
    pub fn new(model: &Model, goal: Goal, covariates: &[f64]) -> Result<Self> {
        let (moves, states) = (model.transitions.moves(), model.states());
        let Step { weights, stops, tick } = Step::of(model, covariates)?;
        let flows = moves
            .iter()
            .zip(weights.iter().copied())
            .filter(|&((from, to), weight)| from != to && weight > 0.0);

        let (wanted, mut found) = match goal {
            Goal::States(wanted) => (wanted, wanted.to_vec()),
            Goal::End => (&[][..], Vec::from_iter((0..states).filter(|&state| stops[state] > 0.0))),
        };
        let (mut origins, mut leads_there) = (vec![Vec::new(); states], vec![false; states]);
        flows.clone().for_each(|((from, to), _)| origins[to].push(from));
        while let Some(state) = found.pop() {
            leads_there[state] = true;
            found.append(&mut origins[state]);
        }
        wanted.iter().for_each(|&state| leads_there[state] = false);
        let on_the_way = Vec::from_iter((0..states).filter(|&state| leads_there[state]));
        let (arrived, lost) = (on_the_way.len(), on_the_way.len() + 1);
        let mut places = vec![lost; states];
        on_the_way.iter().enumerate().for_each(|(place, &state)| places[state] = place);
        wanted.iter().for_each(|&state| places[state] = arrived);

        let mut matrix = DMatrix::zeros(lost + 1, lost + 1);
        for ((from, to), weight) in flows.filter(|((from, _), _)| leads_there[*from]) {
            matrix[(places[to], places[from])] += weight;
        }
        for (place, &state) in on_the_way.iter().enumerate() {
            matrix[(if goal == Goal::End { arrived } else { lost }, place)] += stops[state];
            matrix[(place, place)] = moves.number(state, state).map_or(0.0, |number| weights[number]);
        }
        balance(&mut matrix);
        Ok(Self { places, matrix, tick, uncounted: f64::from(goal == Goal::End) })
    }

    /// The place of the goal, which is also the number of states on the way.
    fn goal(&self) -> usize {
        self.matrix.ncols() - 2
    }

    pub fn is_goal(&self, state: usize) -> bool {
        self.places[state] == self.goal()
    }

    pub fn is_on_the_way(&self, state: usize) -> bool {
        self.places[state] < self.goal()
    }

    /// The outlook of each state, by the elimination of Grassmann, Taksar and Heyman.
    pub fn outlooks(&self) -> Result<Vec<Outlook>> {
        let (goal, mut flows) = (self.goal(), self.matrix.clone());
        let mut outlooks = vec![Outlook { wait: self.tick, ..Outlook::default() }; goal];
        outlooks.extend([
            Outlook { arrives: 1.0, ..Outlook::default() },
            Outlook { is_lost: 1.0, ..Outlook::default() },
        ]);
        for place in 0..goal {
            runtime::poll()?;
            let (mut own, mut later) = flows.columns_range_pair_mut(place, place + 1..goal);
            let mut onward = own.rows_range_mut(place + 1..);
            let leaving = onward.sum().max(f64::MIN_POSITIVE);
            onward /= leaving;
            outlooks[place].wait = (outlooks[place].wait / leaving).min(f64::MAX);
            for (other, mut flows) in
                (place + 1..).zip(later.column_iter_mut()).filter(|(_, flows)| flows[place] > 0.0)
            {
                let through = flows[place];
                flows.rows_range_mut(place + 1..).axpy(through, &onward, 1.0);
                outlooks[other].wait += through * outlooks[place].wait;
            }
        }
        for place in (0..goal).rev() {
            for next in (place + 1..goal + 2).filter(|&next| flows[(next, place)] > 0.0) {
                let (share, next, own) = (flows[(next, place)], outlooks[next], &mut outlooks[place]);
                own.wait += share * next.wait;
                own.arrives += share * next.arrives;
                own.is_lost += share * next.is_lost;
            }
        }
        outlooks[..goal].iter_mut().for_each(|outlook| outlook.wait -= self.uncounted);
        Ok(self.places.iter().map(|&place| outlooks[place]).collect())
    }

    /// The matrices of 1, 2, 4, ... steps, until nothing is left on the way.
    pub fn powers(&self) -> Result<Powers<'_>> {
        let (goal, mut matrices) = (self.goal(), vec![self.matrix.clone()]);
        while let Some(last) =
            matrices.last().filter(|last| last.view((0, 0), (goal, goal)).sum() > NEGLIGIBLE)
            && matrices.len() < f64::MAX_EXP as usize
        {
            runtime::poll()?;
            crate::memory::check_room::<f64>(last.len(), "the powers of the transitions")?;
            let mut square = last * last;
            balance(&mut square);
            matrices.push(square);
        }
        Ok(Powers { passage: self, matrices })
    }
}

/// Makes each column sum to one. The probability of staying, where it is the greater part, is what the others leave.
fn balance(matrix: &mut DMatrix<f64>) {
    for (place, mut column) in matrix.column_iter_mut().enumerate() {
        let staying = std::mem::take(&mut column[place]);
        let leaving = column.sum();
        column[place] = if leaving < 0.5 { 1.0 - leaving } else { staying };
        column /= column[place] + leaving;
    }
}

/// The matrices of 1, 2, 4, ... steps of a passage.
pub(super) struct Powers<'a> {
    passage: &'a Passage,
    matrices: Vec<DMatrix<f64>>,
}

impl Powers<'_> {
    /// The answer for each of some sequences. Each takes the longest strides first, and leaves out any that would take
    /// it too far.
    pub fn answer<'a>(
        &self,
        question: Question,
        shares: impl ExactSizeIterator<Item = &'a [Share]>,
    ) -> Result<Vec<f64>> {
        let (Passage { places, tick, uncounted, .. }, goal) = (self.passage, self.passage.goal());
        let (mut steps, mut now) = (vec![0.0; shares.len()], DMatrix::zeros(goal + 2, shares.len()));
        for (shares, mut column) in shares.zip(now.column_iter_mut()) {
            shares.iter().for_each(|share| column[places[share.state]] += share.probability);
        }
        let mut ahead = now.clone();
        for (power, matrix) in self.matrices.iter().enumerate().rev() {
            runtime::poll()?;
            matrix.mul_to(&now, &mut ahead);
            let stride = 2.0_f64.powi(power as i32);
            for ((steps, mut now), ahead) in
                steps.iter_mut().zip(now.column_iter_mut()).zip(ahead.column_iter())
            {
                let is_taken = match question {
                    Question::Quantile(level) => ahead[goal] < level,
                    Question::Within(wait) => (*steps + stride - uncounted) * tick <= wait,
                };
                if is_taken {
                    *steps += stride;
                    now.copy_from(&ahead);
                }
            }
        }
        let answer = |(steps, &arrived): (&f64, &f64)| match question {
            Question::Quantile(level) if arrived >= level => 0.0,
            Question::Quantile(_) => (steps + 1.0 - uncounted) * tick,
            Question::Within(_) => f64::min(arrived, 1.0),
        };
        Ok(steps.iter().zip(now.row(goal).iter()).map(answer).collect())
    }
}
