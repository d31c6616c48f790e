//! How the state moves from one row to the next: one file for each kind of transition.

mod from_data;
mod kind;
mod kronecker;
mod logit;
mod matrix;
mod move_regression;
mod rates;
mod semi_markov;
mod stationary;
mod stay_or_jump;

use std::borrow::Cow;
use std::sync::Arc;

use from_data::FromData;
pub use kind::{ChainParameters, Counts, TransitionKind};
pub(crate) use kind::{log_slopes, weighted_logs};
use kronecker::Kronecker;
use logit::Logit;
use matrix::Matrix;
use rates::Rates;
pub use semi_markov::Durations;
use semi_markov::SemiMarkov;
pub use stationary::stationary_distribution;
use stay_or_jump::StayOrJump;

pub use crate::Moves;
use crate::error::require;
use crate::file::from_options;
use crate::inference::Structure;
use crate::regression::Predictor;
use crate::simd::Row;
use crate::{Error, Frames, Parameter, Parameters, Result, Support};

/// The built-in kind of transition that was saved under this name, with these options.
pub fn kind(name: &str, options: serde_json::Value) -> Result<Arc<dyn TransitionKind>> {
    let plain = |kind: Arc<dyn TransitionKind>| crate::file::no_options(name, options.clone()).map(|()| kind);
    match name {
        "probabilities" => plain(Arc::new(Matrix { is_normalized: true })),
        "weights" => plain(Arc::new(Matrix { is_normalized: false })),
        "from-data" => plain(Arc::new(FromData)),
        "logit" => Ok(Arc::new(Logit::new(from_options(name, options)?))),
        "semi-markov" => Ok(Arc::new(SemiMarkov(from_options(name, options)?))),
        "rates" => Ok(Arc::new(Rates::from_options(options)?)),
        "stay-or-jump" => plain(Arc::new(StayOrJump)),
        "kronecker" => {
            Ok(Arc::new(Kronecker::new(&from_options::<kronecker::Options>(name, options)?.sizes)?))
        }
        _ => Err(Error::Input(format!(
            "there is no kind of transition named {name:?}; a file with a kind of your own opens with \
             `ModelFile::from_json_with_kinds`"
        ))),
    }
}

/// A kind of transition with its parameters, on the moves that exist.
#[derive(Clone, Debug)]
pub struct Transitions {
    kind: Arc<dyn TransitionKind>,
    parameters: ChainParameters,
}

impl Transitions {
    /// Transitions of any kind on these moves, whose parameters are not yet given.
    pub fn of(kind: Arc<dyn TransitionKind>, moves: Moves) -> Result<Self> {
        let parameters = Parameters::new(moves.states(), kind.columns(&moves).0, kind.parameters(&moves)?);
        let parameters =
            parameters.with_covariates(kind.covariates().len() + usize::from(kind.is_continuous()));
        let reach = kind.reach(&moves)?;
        Ok(Self { kind, parameters: ChainParameters::new(parameters, moves, reach) })
    }

    /// Constant probabilities, not yet given, on these moves. They are the parameter `transmat`.
    pub fn new(moves: Moves) -> Result<Self> {
        Self::of(Arc::new(Matrix { is_normalized: true }), moves)
    }

    /// A full matrix of probabilities, row after row.
    pub fn dense(probabilities: &[f64]) -> Result<Self> {
        Self::sparse(Moves::all(probabilities.len().isqrt())?, probabilities)
    }

    /// One probability for each of these moves.
    pub fn sparse(moves: Moves, probabilities: &[f64]) -> Result<Self> {
        Self::new(moves)?.with("transmat", probabilities)
    }

    /// One weight from 0 to 1 for each of these moves. The weights out of a state need not sum to one.
    pub fn unnormalized(moves: Moves, weights: &[f64]) -> Result<Self> {
        Self::of(Arc::new(Matrix { is_normalized: false }), moves)?.with("transmat", weights)
    }

    /// A multinomial logit of these columns for each origin. The parameter `transition_coefficients`, not yet
    /// given, has a row for each move: its intercept, and then a coefficient for each covariate.
    pub fn logit(moves: Moves, covariates: Vec<String>) -> Result<Self> {
        Self::regression(moves, Predictor::of(covariates))
    }

    /// A [`logit`](Self::logit) that may also have shared terms and offsets, which act on the moves that leave a
    /// state. The former's coefficients are the parameter `transition_shared_coefficients`.
    pub fn regression(moves: Moves, predictor: Predictor) -> Result<Self> {
        Self::of(Arc::new(Logit::new(predictor)), moves)
    }

    /// Probabilities that are read from the data, which have a column for each move. Those in a sequence's first
    /// row are not used.
    pub fn from_data(moves: Moves) -> Self {
        let parameters = Parameters::new(moves.states(), moves.count(), Vec::new());
        Self { kind: Arc::new(FromData), parameters: ChainParameters::new(parameters, moves.clone(), moves) }
    }

    /// A chain that stays or, with probability `jump`, draws its next state from `target`. A step costs as much as
    /// the number of states. Neither parameter is yet given.
    pub fn stay_or_jump(states: usize) -> Result<Self> {
        Self::of(Arc::new(StayOrJump), Moves::all(states)?)
    }

    /// Independent chains with these numbers of states, whose row-major index is the state. Their matrices, not yet
    /// given, are the parameters `factor_0`, `factor_1` and so on.
    ///
    /// ```
    /// let transitions = rapidhmm::Transitions::kronecker(&[2, 3])?.with("factor_0", &[0.9, 0.1, 0.4, 0.6])?;
    /// assert_eq!(transitions.at(&[])?[3], 0.1 / 3.0);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn kronecker(sizes: &[usize]) -> Result<Self> {
        let kind = Kronecker::new(sizes)?;
        let moves = Moves::all(kind.states())?;
        Self::of(Arc::new(kind), moves)
    }

    /// Gives one parameter its values.
    pub fn with(mut self, name: &str, values: &[f64]) -> Result<Self> {
        self.parameters.get_mut(name)?.set(values)?;
        Ok(self)
    }

    /// The kind.
    pub fn kind(&self) -> &Arc<dyn TransitionKind> {
        &self.kind
    }

    /// The moves that exist from one row to the next.
    pub fn moves(&self) -> &Moves {
        &self.parameters.moves
    }

    /// The moves that the mask allows. In continuous time they include staying, and a series of them can lie between two
    /// rows. Otherwise they are the [`moves`](Self::moves).
    pub fn direct_moves(&self) -> &Moves {
        &self.parameters.direct
    }

    /// Whether the chain runs in continuous time, as one of [`rates`](Self::rates) does.
    pub fn is_continuous(&self) -> bool {
        self.kind.is_continuous()
    }

    /// The absorbing states whose entry is seen at its very time.
    pub fn exact_states(&self) -> &[usize] {
        self.kind.exact_states()
    }

    /// The parameters.
    pub fn parameters(&self) -> &ChainParameters {
        &self.parameters
    }

    /// The parameters, for changing.
    pub fn parameters_mut(&mut self) -> &mut Parameters {
        &mut self.parameters
    }

    /// The names of the columns that the probabilities depend on.
    pub fn covariates(&self) -> &[String] {
        self.kind.covariates()
    }

    /// The number of columns that the transitions read.
    pub fn width(&self) -> usize {
        self.parameters.width()
    }

    /// The values that one of those columns may hold.
    pub(crate) fn support(&self, column: usize) -> Support {
        let is_time = self.is_continuous() && column + 1 == self.width();
        if is_time { Support::Elapsed } else { self.kind.columns(self.moves()).1 }
    }

    /// Whether the chain is the same at all times, so that it has a stationary distribution.
    pub fn is_homogeneous(&self) -> bool {
        self.width() == usize::from(self.is_continuous())
    }

    /// Whether the probabilities are the same at every row.
    pub fn is_constant(&self) -> bool {
        self.width() == 0
    }

    /// The probability of each move, if it is the same at every row.
    pub fn constant(&self) -> Option<Cow<'_, [f64]>> {
        self.is_constant().then(|| self.kind.probabilities(&self.parameters, &[]))
    }

    /// The probability of each move into a row that has these values in the columns that the transitions read.
    pub fn at(&self, columns: &[f64]) -> Result<Cow<'_, [f64]>> {
        let (width, found) = (self.width(), columns.len());
        require!(found == width, "the transitions read {width} column(s), but {found} value(s) were given");
        self.check_columns(columns)?;
        Ok(self.kind.probabilities(&self.parameters, columns))
    }

    /// Fails unless the first columns may hold these values.
    fn check_columns(&self, values: &[f64]) -> Result<()> {
        for (column, &value) in values.iter().enumerate() {
            let support = self.support(column);
            require!(support.admits(value), "the transitions were given {value:?}, which is not {support}");
        }
        Ok(())
    }

    /// The parameter that holds the probability of each move itself, if the kind has one.
    pub fn matrix(&self) -> Option<&Parameter> {
        let constant = self.structure().is_none().then(|| self.constant());
        let Some(Some(Cow::Borrowed(probabilities))) = constant else { return None };
        self.parameters.list().iter().find(|parameter| std::ptr::eq(parameter.values(), probabilities))
    }

    /// The form in which the recursions take the transitions, if the kind has one of its own.
    pub(crate) fn structure(&self) -> Option<Structure<'_>> {
        self.kind.structure(&self.parameters)
    }

    /// The number of expected counts that an E-step finds.
    pub(crate) fn count_len(&self) -> usize {
        self.structure().map_or(self.moves().count(), |structure| structure.count_len())
    }

    pub(crate) fn log_probabilities(&self, columns: &Frames, out: &mut [Row]) {
        self.kind.log_probabilities(&self.parameters, columns, out);
    }

    pub(crate) fn log_weights(&self, columns: &Frames, out: &mut [Row]) {
        self.kind.log_weights(&self.parameters, columns, out);
    }

    pub(crate) fn statistics_len(&self) -> usize {
        self.kind.statistics_len(&self.parameters)
    }

    pub(crate) fn maximize(&mut self, counts: Counts, sums: &mut [f64]) -> Result<()> {
        self.kind.maximize(&mut self.parameters, counts, sums)
    }

    pub(crate) fn guess(&mut self, counts: &[f64]) -> Result<()> {
        self.kind.guess(&mut self.parameters, counts)
    }

    /// The transitions once old state `order[k]` is state k. The parameters follow their axes, and the outcome is
    /// verified, because a kind's form may itself depend on the states' numbers.
    pub(crate) fn permuted(&self, order: &[usize]) -> Result<Self> {
        let (mut permuted, (moves, sources)) = (self.clone(), self.moves().permuted(order));
        (permuted.parameters.moves, permuted.parameters.direct) =
            (moves, self.direct_moves().permuted(order).0);
        permuted.kind = self.kind.renumbered(order).unwrap_or(permuted.kind);
        permuted
            .parameters
            .list_mut()
            .iter_mut()
            .for_each(|parameter| *parameter = parameter.permuted(order));
        let columns: Vec<_> = (0..self.width()).map(|column| 1.0 / (column + 2) as f64).collect();
        let (old, new) = (self.at(&columns)?, permuted.at(&columns)?);
        require!(
            new.iter()
                .zip(sources)
                .all(|(new, source)| (new - old[source]).abs() <= 1e-9 * new.max(old[source])),
            "the states of {} transitions cannot be renumbered in this way",
            self.kind.name()
        );
        drop(new);
        Ok(permuted)
    }
}
