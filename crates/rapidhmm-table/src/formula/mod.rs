//! Formulas: from what a user writes to the columns of numbers that a regression reads.
//!
//! `parse` reads the text into terms. `survey` finds the levels and the spread of the training data, `coding` turns
//! terms into the named columns of a [`Design`](crate::Design), and `derive` works those out for any table.
//! `docs/regression.md` states the rules.

mod coding;
mod derive;
mod parse;
mod spline;
mod survey;

use std::fmt::{self, Display};

use rapidhmm::Result;

pub use self::coding::expand;
pub(crate) use self::derive::{Before, Deriver};
pub use self::derive::{Derivation, Past, covariates_at};
pub use self::survey::Survey;
use crate::Covariates;
use crate::names::NameIndex;

/// Something in a formula that has a value, or several, in each row.
#[derive(Clone, Debug, PartialEq)]
enum Variable {
    Column(String),
    Factor(Box<Self>),
    Log(Box<Self>),
    Lag(Box<Self>, usize),
    Cyclic { of: Box<Self>, period: f64, harmonics: usize },
    Spline { of: Box<Self>, df: usize },
}

/// Which coefficients a term has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    Own,
    Shared,
    Offset,
    /// A normal intercept for each level of the term's one variable.
    Random {
        is_shared: bool,
    },
}

/// One variable, or the interaction of several.
#[derive(Clone, Debug)]
struct Term {
    variables: Vec<Variable>,
    effect: Effect,
}

/// The terms of a regression, with main effects before interactions.
#[derive(Clone, Debug)]
pub struct Formula {
    terms: Vec<Term>,
    /// Whether it was given as names of columns. Booleans, and numbers held as text, are then numbers.
    is_list: bool,
}

impl Formula {
    /// Reads what a user wrote, for a table that has columns of these `names`. A text that is one of the names is
    /// that column. If the names are not known, so is any text that is no formula.
    ///
    /// ```
    /// use rapidhmm_table::{Covariates, Formula};
    ///
    /// let written = Covariates::Formula("site * cyclic(hour, 24) + offset(log(depth))".into());
    /// assert_eq!(Formula::new(&written, None)?.sources(), ["site", "hour", "depth"]);
    /// # Ok::<(), rapidhmm::Error>(())
    /// ```
    pub fn new(written: &Covariates, names: Option<&[String]>) -> Result<Self> {
        let list = |names: &[String]| {
            let term =
                |name: &String| Term { variables: vec![Variable::Column(name.clone())], effect: Effect::Own };
            Self { terms: names.iter().map(term).collect(), is_list: true }
        };
        let text = match written {
            Covariates::List(names) => return Ok(list(names)),
            Covariates::Formula(text) => text,
        };
        let is_name = names.is_some_and(|names| !NameIndex::new(names).matches(names, text).is_empty());
        match parse::terms(text) {
            Ok(terms) if !is_name => Ok(Self { terms, is_list: false }),
            Err(error) if !is_name && names.is_some() => Err(error),
            _ => Ok(list(std::slice::from_ref(text))),
        }
    }

    /// The distinct columns that it reads, in the order in which a model comes to them.
    pub fn sources(&self) -> Vec<String> {
        let mut terms = Vec::from_iter(&self.terms);
        // Shared or not, random terms keep their order.
        terms.sort_by_key(|term| term.effect.min(Effect::Random { is_shared: false }));
        let mut seen = foldhash::HashSet::default();
        let sources = terms.into_iter().flat_map(|term| &term.variables).map(Variable::source);
        sources.filter(|&source| seen.insert(source)).map(String::from).collect()
    }

    /// The columns that must hold numbers, since a function of numbers is taken of them.
    pub fn numeric_sources(&self) -> Vec<String> {
        let variables = self.terms.iter().flat_map(|term| &term.variables);
        variables.filter(|one| !one.may_be_factor()).map(|one| one.source().into()).collect()
    }

    /// A column's name as a formula has it: in backticks, unless it is one plain word.
    pub fn spell(name: &str) -> String {
        if parse::is_plain_name(name) { name.into() } else { format!("`{}`", name.replace('`', "``")) }
    }
}

impl Variable {
    fn argument(&self) -> Option<&Self> {
        match self {
            Self::Column(_) => None,
            Self::Factor(of) | Self::Log(of) | Self::Lag(of, _) => Some(of),
            Self::Cyclic { of, .. } | Self::Spline { of, .. } => Some(of),
        }
    }

    /// Itself, its argument, and so on down to the column.
    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |variable| variable.argument())
    }

    fn source(&self) -> &str {
        match self.chain().last() {
            Some(Self::Column(name)) => name,
            _ => "",
        }
    }

    /// Whether it has its column's own values, which may then be levels.
    fn may_be_factor(&self) -> bool {
        self.chain().all(|one| matches!(one, Self::Column(_) | Self::Factor(_) | Self::Lag(..)))
    }

    fn is_declared_factor(&self) -> bool {
        self.chain().any(|one| matches!(one, Self::Factor(_)))
    }

    /// Whether it is one number in each row, given a column of numbers.
    fn is_scalar(&self) -> bool {
        self.chain().all(|one| matches!(one, Self::Column(_) | Self::Log(_) | Self::Lag(..)))
    }
}

/// The name that a term has in tables of estimates.
impl Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Column(name) => f.write_str(name),
            Self::Factor(of) => write!(f, "C({of})"),
            Self::Log(of) => write!(f, "log({of})"),
            Self::Lag(of, rows) => write!(f, "lag({of}, {rows})"),
            Self::Cyclic { of, period, .. } => write!(f, "cyclic({of}, {period})"),
            Self::Spline { of, df } => write!(f, "spline({of}, df={df})"),
        }
    }
}

impl Term {
    fn has_variables_of(&self, other: &Self) -> bool {
        self.variables.len() == other.variables.len()
            && self.variables.iter().all(|variable| other.variables.contains(variable))
    }
}
