//! What a model remembers of its formulas.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::regression::Predictor;

/// How the covariates of a model are made from the columns of a table, which are their *sources*.
///
/// A covariate that is not among `columns` is a column of the table as it stands.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Design {
    /// What the user wrote, wherever that is more than the names of the covariates.
    pub formulas: Vec<Expansion>,
    /// The definition of each derived covariate, by its name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, Derived>,
    /// The levels of each source that is a factor. The first is the reference.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub levels: BTreeMap<String, Vec<String>>,
    /// The levels of each source of a random term.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub random_levels: BTreeMap<String, Vec<String>>,
    /// The rising knots of each spline, by its name. The first and the last are the ends of the training data.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub knots: BTreeMap<String, Vec<f64>>,
}

impl Design {
    /// Adds what another design knows. Fails if the two give one name different meanings.
    pub fn merge(&mut self, other: &Self) -> crate::Result<()> {
        fn add<T: Clone + PartialEq>(
            ours: &mut BTreeMap<String, T>,
            theirs: &BTreeMap<String, T>,
        ) -> crate::Result<()> {
            for (name, value) in theirs {
                crate::error::require!(
                    ours.entry(name.clone()).or_insert_with(|| value.clone()) == value,
                    "the models have different levels or knots for {name:?}; fit them to the same table"
                );
            }
            Ok(())
        }
        add(&mut self.columns, &other.columns)?;
        add(&mut self.levels, &other.levels)?;
        add(&mut self.knots, &other.knots)?;
        let new = Vec::from_iter(other.formulas.iter().filter(|one| !self.formulas.contains(one)).cloned());
        self.formulas.extend(new);
        Ok(())
    }
}

/// The covariates of one regression, as a user gives them.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(untagged)]
pub enum Covariates {
    /// A formula, or the name of one column.
    Formula(String),
    /// The names of columns.
    List(Vec<String>),
}

/// A formula, and the covariates that it stands for.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Expansion {
    /// What the user wrote.
    pub written: Covariates,
    /// The names of the covariates.
    pub predictor: Predictor,
}

/// A column of numbers that is worked out from others. It is missing wherever one of those is.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Derived {
    /// The numbers in a source.
    Column(String),
    /// 1 where the source of this name has this level, and 0 where it has another.
    Level(String, String),
    /// The number of the row's level among the `random_levels` of the source of this name, or -1 for a new one.
    Code(String),
    /// The natural logarithm.
    Log(Box<Self>),
    /// The value this many rows earlier in the same sequence.
    Lag(Box<Self>, usize),
    /// The sine of a cycle with this period.
    Sine(Box<Self>, f64),
    /// The cosine of a cycle with this period.
    Cosine(Box<Self>, f64),
    /// The natural cubic spline on the knots of this name that is 1 at the knot of this number, and 0 at the others.
    Spline(Box<Self>, String, usize),
    /// An interaction.
    Product(Vec<Self>),
}

impl Derived {
    /// Each source that it reads, with how many rows earlier.
    pub fn reads(&self) -> Vec<(&str, usize)> {
        match self {
            Self::Column(source) | Self::Level(source, _) | Self::Code(source) => vec![(source, 0)],
            Self::Lag(of, rows) => {
                of.reads().into_iter().map(|(source, lag)| (source, lag.saturating_add(*rows))).collect()
            }
            Self::Log(of) | Self::Sine(of, _) | Self::Cosine(of, _) | Self::Spline(of, ..) => of.reads(),
            Self::Product(factors) => factors.iter().flat_map(Self::reads).collect(),
        }
    }
}

impl Design {
    /// Each source that the covariate of this name reads, with how many rows earlier.
    pub fn reads<'a>(&'a self, covariate: &'a str) -> Vec<(&'a str, usize)> {
        self.columns.get(covariate).map_or_else(|| vec![(covariate, 0)], Derived::reads)
    }

    /// The distinct sources of these covariates.
    pub fn sources<'a>(&'a self, covariates: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let mut seen = std::collections::HashSet::new();
        let sources = covariates.into_iter().flat_map(|name| self.reads(name)).map(|(source, _)| source);
        sources.filter(|&source| seen.insert(source)).map(String::from).collect()
    }

    /// The source whose levels the covariate of this name numbers, if it is that of a random term.
    pub fn factor_of(&self, covariate: &str) -> Option<&str> {
        if let Some(Derived::Code(source)) = self.columns.get(covariate) { Some(source) } else { None }
    }

    /// What the user wrote for this predictor, or else what would give it, as for one that was built in Rust.
    pub fn written(&self, predictor: &Predictor) -> Covariates {
        if let Some(formula) = self.formulas.iter().rfind(|formula| formula.predictor == *predictor) {
            return formula.written.clone();
        }
        let Predictor { covariates, shared, offsets, .. } = predictor;
        if shared.is_empty() && offsets.is_empty() {
            return Covariates::List(covariates.clone());
        }
        let terms = (covariates.iter().map(|name| format!("`{name}`")))
            .chain(shared.iter().map(|name| format!("shared(`{name}`)")))
            .chain(offsets.iter().map(|name| format!("offset(`{name}`)")));
        Covariates::Formula(Vec::from_iter(terms).join(" + "))
    }
}
