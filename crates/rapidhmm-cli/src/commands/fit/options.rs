//! The flags that describe the model to fit.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::ValueEnum;
use rapidhmm::transition::Durations;
use rapidhmm_table::{Request, Rest, Schema};

use super::regressions::Regression;
use crate::commands::reading::range;
use crate::dataset::Expectations;

#[derive(clap::Args)]
#[command(next_help_heading = "The model")]
pub struct ModelOptions {
    /// A model file, or part of one, that gives the model's structure and the values that the fit starts from
    #[arg(long, value_name = "FILE")]
    pub template: Option<PathBuf>,

    /// Keep the template's structure and held values, but search for the other values from new starts
    #[arg(long, requires = "template")]
    pub afresh: bool,

    /// The columns to model [default: all but the time axis]
    #[arg(short, long, value_name = "A,B", value_delimiter = ',')]
    pub columns: Vec<String>,

    #[arg(short, long, value_name = "[COLUMN=]FAMILY", value_delimiter = ',', value_parser = choice, help = family_help())]
    pub family: Vec<(Option<String>, Family)>,

    /// The form of the Gaussians' covariance; without Gaussians, full makes the Student t columns multivariate
    #[arg(long, value_name = "FORM", value_parser = ["full", "diag", "spherical", "tied"])]
    pub covariance: Option<String>,

    /// The components of each state's Gaussian mixture [default: 2]
    #[arg(long, value_name = "N")]
    pub components: Option<usize>,

    /// Let the Gaussian means, or else the symbols, depend on this many earlier rows
    #[arg(long, value_name = "N")]
    pub lags: Option<usize>,

    /// Let the means depend on these columns, or on a formula; "y ~ x" is for one column, and "y.covariance ~ x" for
    /// another parameter. Without a ~, it is for the Gaussian columns, or if there are none, for all; may be repeated
    #[arg(long, value_name = "A,B|FORMULA")]
    pub covariates: Vec<String>,

    /// How the state changes: once a row, or at rates over the time between the rows [default: matrix]
    #[arg(long, value_name = "KIND", value_enum)]
    pub transitions: Option<Chain>,

    /// With rates, the absorbing states whose entry is seen at its very time, as a death is; states count from 0
    #[arg(long, value_name = "STATES", value_delimiter = ',', requires = "transitions")]
    pub exact: Vec<usize>,

    /// The family of the stays' lengths: poisson, negative-binomial, or categorical:N for any up to N rows
    #[arg(long, value_name = "FAMILY", value_parser = durations, conflicts_with_all = ["transitions", "transition_covariates"])]
    pub durations: Option<Durations>,

    /// Let the move into each row depend on these of its columns, or on a formula; rates follow the row before
    #[arg(long, value_name = "A,B|FORMULA")]
    pub transition_covariates: Vec<String>,

    /// Let the first state depend on these columns of the first row, or on a formula
    #[arg(long, value_name = "A,B|FORMULA", conflicts_with = "stationary")]
    pub start_covariates: Vec<String>,

    /// Draw each whole sequence from one of this many models; or a range to choose from
    #[arg(long, value_name = "N|N-M", value_parser = range::<usize>)]
    pub clusters: Option<RangeInclusive<usize>>,

    /// Let a sequence's cluster depend on these columns of its first row, or on a formula
    #[arg(long, value_name = "A,B|FORMULA", requires = "clusters")]
    pub cluster_covariates: Vec<String>,

    /// Shrink the coefficients of --covariates: the fit pays half this much for the square of each
    #[arg(long, value_name = "STRENGTH", requires = "covariates", value_parser = not_negative)]
    pub penalty: Option<f64>,

    /// The trials behind each binomial count
    #[arg(long, value_name = "N|COLUMN")]
    pub trials: Option<String>,

    /// What a categorical column's new symbol is to the saved model [default: error]
    #[arg(long, value_name = "WHAT", value_parser = ["error", "missing"])]
    pub unknown: Option<String>,

    /// Start each sequence from the chain's long-run distribution
    #[arg(long, conflicts_with = "transition_covariates")]
    pub stationary: bool,

    /// Count each start, move and symbol this much more often than it is seen, which smooths rare events. Rates, and
    /// probabilities that have covariates, take none
    #[arg(long, value_name = "COUNT", value_parser = positive)]
    pub pseudocount: Option<f64>,

    /// The states in which every sequence ends; or "free", to estimate each state's probability of stopping
    #[arg(long, value_name = "free|STATES", value_parser = ending)]
    pub end: Option<Ending>,

    /// The emission of each state, so that states can share one: 0,0,1
    #[arg(long, value_name = "EMISSIONS", value_delimiter = ',')]
    pub emission_of: Vec<usize>,

    /// Give all states one value of this parameter, such as y.covariance; may be repeated
    #[arg(long, value_name = "PARAMETER")]
    pub shared: Vec<String>,

    /// Hold a parameter's values, row after row, with _ for each that is free: angle.mean=_,0; may be repeated
    #[arg(long, value_name = "PARAMETER=VALUES", value_parser = held_values)]
    pub fixed: Vec<(String, Vec<Option<f64>>)>,

    /// Number the states by this parameter, such as y.covariance [default: by their means]
    #[arg(long, value_name = "PARAMETER")]
    pub order_by: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Chain {
    Matrix,
    Rates,
}

#[derive(Clone)]
pub enum Ending {
    Free,
    Within(Vec<usize>),
}

impl ModelOptions {
    /// What a fit with these regressions asks of its table.
    pub fn request(&self, told: Schema, regressions: &[Regression]) -> Request {
        let with_family = self.family.iter().filter_map(|(name, _)| name.clone());
        let sources = regressions.iter().flat_map(|regression| regression.formula.sources());
        let named = self.columns.iter().cloned().chain(with_family).chain(sources);
        let mut seen = HashSet::new();
        let named = named.chain(self.trials_column().map(String::from));
        let columns = named.filter(|name| seen.insert(name.clone())).map(Some).collect();
        let rest = if self.columns.is_empty() { Rest::Chosen } else { Rest::Unused };
        Request { told, columns, rest, ..Request::for_fit() }
    }

    /// The columns whose families say what they hold. A Bernoulli column may hold either numbers or two words.
    pub fn expectations(&self) -> Expectations<'_> {
        let mut expected = Expectations::default();
        let with_family = self.family.iter().filter_map(|(name, family)| Some((name.as_deref()?, *family)));
        for (name, family) in with_family.filter(|(_, family)| *family != Family::Bernoulli) {
            if family.has_symbols() { &mut expected.symbols } else { &mut expected.numbers }.push(name);
        }
        expected.numbers.extend(self.trials_column());
        if self.usual_family().is_some_and(Family::has_symbols) {
            let has_own = |name: &&str| self.family.iter().any(|(own, _)| own.as_deref() == Some(name));
            expected.symbols.extend(self.columns.iter().map(String::as_str).filter(|name| !has_own(name)));
        }
        expected
    }

    /// A flag that describes the start, if one is given.
    pub fn start_flag(&self) -> Option<&'static str> {
        first_given([
            ("--stationary", self.stationary),
            ("--start-covariates", !self.start_covariates.is_empty()),
        ])
    }

    /// A flag that describes the kind of transition, if one is given.
    pub fn transition_flag(&self) -> Option<&'static str> {
        first_given([
            ("--transitions", self.transitions.is_some()),
            ("--durations", self.durations.is_some()),
            ("--transition-covariates", !self.transition_covariates.is_empty()),
        ])
    }

    /// A flag that describes the emissions, if one is given.
    pub fn emission_flag(&self) -> Option<&'static str> {
        first_given([
            ("--family", !self.family.is_empty()),
            ("--covariance", self.covariance.is_some()),
            ("--components", self.components.is_some()),
            ("--lags", self.lags.is_some()),
            ("--covariates", !self.covariates.is_empty()),
            ("--trials", self.trials.is_some()),
            ("--emission-of", !self.emission_of.is_empty()),
        ])
    }

    /// The column that `--trials` names, unless it gives a number.
    pub fn trials_column(&self) -> Option<&str> {
        self.trials.as_deref().filter(|trials| trials.parse::<u64>().is_err())
    }

    /// The fewest states among which there are all that `--end` and `--exact` name.
    pub fn fewest_states(&self) -> usize {
        let last = if let Some(Ending::Within(last)) = &self.end { &last[..] } else { &[] };
        last.iter().chain(&self.exact).max().map_or(1, |state| state.saturating_add(1))
    }

    /// The family of the columns of numbers that have none of their own.
    pub fn usual_family(&self) -> Option<Family> {
        self.family.iter().rfind(|(name, _)| name.is_none()).map(|&(_, family)| family)
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Family {
    Gaussian,
    GaussianMixture,
    StudentT,
    MultivariateT,
    #[value(alias = "lognormal")]
    LogNormal,
    Gamma,
    Weibull,
    Beta,
    VonMises,
    WrappedCauchy,
    Bernoulli,
    Binomial,
    Categorical,
    Observed,
    Multinomial,
    Poisson,
    NegativeBinomial,
    ZeroInflatedPoisson,
    ZeroInflatedNegativeBinomial,
}

impl Family {
    pub fn name(self) -> String {
        self.to_possible_value().map_or_else(String::new, |value| value.get_name().into())
    }

    fn has_symbols(self) -> bool {
        matches!(self, Self::Categorical | Self::Observed)
    }

    fn all_names() -> String {
        Self::value_variants().iter().map(|family| family.name()).collect::<Vec<_>>().join(", ")
    }
}

fn first_given<const N: usize>(flags: [(&'static str, bool); N]) -> Option<&'static str> {
    flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
}

fn family_help() -> String {
    let names = Family::all_names();
    format!(
        "The family of the numeric columns, or of each one named: {names} [default: gaussian; categorical for text]"
    )
}

fn choice(text: &str) -> Result<(Option<String>, Family), String> {
    let (column, name) =
        text.rsplit_once('=').map_or((None, text), |(column, name)| (Some(column.trim().into()), name));
    let family = Family::from_str(&name.trim().replace('_', "-"), true);
    Ok((column, family.map_err(|_| format!("the families are {}", Family::all_names()))?))
}

fn durations(text: &str) -> Result<Durations, &'static str> {
    const FORM: &str =
        "give poisson, negative-binomial, or categorical with the longest stay, as in categorical:30";
    let text = text.trim().to_lowercase().replace('_', "-");
    match (&*text, text.strip_prefix("categorical:").map(|longest| longest.trim().parse())) {
        ("poisson", _) => Ok(Durations::Poisson),
        ("negative-binomial", _) => Ok(Durations::NegativeBinomial),
        (_, Some(Ok(longest @ 1..))) => Ok(Durations::Categorical { longest }),
        _ => Err(FORM),
    }
}

fn ending(text: &str) -> Result<Ending, &'static str> {
    let states =
        || text.split(',').map(|state| state.trim().parse()).collect::<Result<_, _>>().map(Ending::Within);
    if text == "free" { Ok(Ending::Free) } else { states().or(Err("give \"free\", or states such as 1,2")) }
}

fn held_values(text: &str) -> Result<(String, Vec<Option<f64>>), &'static str> {
    const FORM: &str = "give a parameter and its values, with _ for each that is free, as in angle.mean=_,0";
    let (name, values) = text.rsplit_once('=').ok_or(FORM)?;
    let value = |text: &str| match text.trim() {
        "" | "_" => Ok(None),
        text => text.parse().ok().filter(|value: &f64| value.is_finite()).map(Some).ok_or(FORM),
    };
    Ok((name.trim().into(), values.split(',').map(value).collect::<Result<_, _>>()?))
}

fn not_negative(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&value: &f64| value >= 0.0 && value.is_finite())
        .ok_or("give a number of 0 or more")
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&count: &f64| count > 0.0 && count.is_finite())
        .ok_or("give a number above 0, such as 0.1")
}
