//! The flags that give covariates, as formulas or as lists of columns.

use anyhow::{Context, Result, bail};
use rapidhmm_table::{Covariates, Formula, find_column};

use super::options::ModelOptions;
use super::template::Template;

/// What a regression acts on.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// The means of the emissions.
    Means,
    /// What comes before a `~`: a column, or a column and its parameter, as in `y.covariance`.
    Named(String),
    /// A parameter of the template's emission with this index.
    Emission(usize, String),
    Transitions,
    Start,
    Clusters,
}

impl Target {
    pub fn flag(&self) -> &'static str {
        match self {
            Self::Means | Self::Named(_) => "--covariates",
            Self::Emission(..) => "--template",
            Self::Transitions => "--transition-covariates",
            Self::Start => "--start-covariates",
            Self::Clusters => "--cluster-covariates",
        }
    }
}

/// The covariates that the flags or the template give one target.
pub struct Regression {
    pub target: Target,
    pub written: Covariates,
    pub formula: Formula,
}

/// Every regression that the flags and the template ask for, in a file that has columns of these `names` if they
/// are known yet.
pub fn regressions(
    options: &ModelOptions,
    template: &Template,
    names: Option<&[String]>,
) -> Result<Vec<Regression>> {
    let column = |text: &str| names.and_then(|names| Some(&names[find_column(names, text).ok()?]));
    let aimed = options.covariates.iter().map(|text| match text.split_once('~') {
        Some((target, formula))
            if column(text).is_none() && !target.trim().is_empty() && !target.contains('`') =>
        {
            (Target::Named(target.trim().into()), formula.trim())
        }
        _ => (Target::Means, text.as_str()),
    });
    let moves = options.transition_covariates.iter().map(|text| (Target::Transitions, text.as_str()));
    let start = options.start_covariates.iter().map(|text| (Target::Start, text.as_str()));
    let clusters = options.cluster_covariates.iter().map(|text| (Target::Clusters, text.as_str()));
    let mut gathered = Vec::<(Target, Vec<&str>)>::new();
    for (target, text) in aimed.chain(moves).chain(start).chain(clusters) {
        let is_list = text.split(',').all(|piece| column(piece).is_some());
        let pieces = if is_list { text.split(',').collect() } else { outer_pieces(text) };
        if pieces.iter().any(|piece| piece.trim().is_empty()) {
            bail!("{} takes a formula, or columns with one comma between them", target.flag());
        }
        match gathered.iter_mut().find(|(own, _)| *own == target) {
            Some((_, own)) => own.extend(pieces),
            None => gathered.push((target, pieces)),
        }
    }
    let regression = |(target, pieces): (Target, Vec<&str>)| {
        let listed = |&piece: &&str| column(piece).cloned().or(names.is_none().then(|| piece.into()));
        let written = match pieces.iter().map(listed).collect() {
            Some(list) if names.is_some() || pieces.len() > 1 => Covariates::List(list),
            _ => {
                let term =
                    |&piece: &&str| column(piece).map_or(piece.trim().into(), |name| Formula::spell(name));
                Covariates::Formula(Vec::from_iter(pieces.iter().map(term)).join(" + "))
            }
        };
        let formula = Formula::new(&written, names).context(target.flag())?;
        Ok(Regression { target, written, formula })
    };
    let templated = template.formulas.iter().cloned().map(|(target, written)| {
        Ok(Regression { target, formula: Formula::new(&written, names).context("--template")?, written })
    });
    gathered.into_iter().map(regression).chain(templated).collect()
}

/// The parts of a text between those commas that are outside brackets and backticks.
fn outer_pieces(text: &str) -> Vec<&str> {
    let (mut depth, mut is_quoted) = (0, false);
    let is_outer_comma = |c: char| {
        is_quoted ^= c == '`';
        depth += if is_quoted { 0 } else { i32::from(c == '(') - i32::from(c == ')') };
        c == ',' && depth == 0 && !is_quoted
    };
    text.split(is_outer_comma).collect()
}
