//! The model that the flags and the template describe, for the columns that the table layer has chosen.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rapidhmm::regression::Predictor;
use rapidhmm::{AnyModel, Domain, Emission, End, Mixture, Model, Prior, Start, Transitions};
use rapidhmm_table::{Field, Part, Reading, quoted};
use serde_json::json;

use super::options::{Chain, Ending, Family, ModelOptions};
use super::regressions::{Regression, Target};
use super::template::Template;
use crate::terminal::list;

pub struct Plan<'a> {
    pub options: &'a ModelOptions,
    pub template: &'a Template,
    /// The name of each column of the table.
    names: Vec<String>,
    pub parts: Vec<Part>,
    /// The part whose column holds the state itself.
    observed: Option<usize>,
    /// For each part, the regression of each parameter that has one.
    regressions: Vec<BTreeMap<String, Predictor>>,
    transitions: Option<Predictor>,
    start: Option<Predictor>,
    clusters: Option<Predictor>,
    /// What to read, in the model's own order.
    pub fields: Vec<Field>,
}

impl<'a> Plan<'a> {
    pub fn new(
        options: &'a ModelOptions,
        template: &'a Template,
        regressions: &[Regression],
        reading: &mut Reading,
    ) -> Result<Self> {
        let predictors = reading.learn(&Vec::from_iter(regressions.iter().map(|own| own.written.clone())))?;
        let names = reading.table().columns().iter().map(|column| column.name.clone()).collect();
        let columns = options.columns.iter().map(|name| reading.find(name)).collect::<Result<_, _>>()?;
        let mut parts = match template.emissions[..] {
            [] => parts_by_flags(options, columns, reading)?,
            _ => template.parts(columns, reading)?,
        };
        let observed = observe(&mut parts, reading)?;
        let (none, start, fields) =
            (vec![BTreeMap::new(); parts.len()], template.start_predictor()?, Vec::new());
        let mut plan = Self {
            options,
            template,
            names,
            parts,
            observed,
            regressions: none,
            transitions: None,
            start,
            clusters: None,
            fields,
        };
        for (regression, predictor) in regressions.iter().zip(predictors) {
            plan.aim(&regression.target, predictor, reading)?;
        }
        plan.check_flags(reading)?;
        let model = plan.unconstrained_model(template.states.unwrap_or(options.fewest_states()), &[])?;
        plan.fields = reading.fields(plan.in_clusters(model, 1)?.layout())?;
        Ok(plan)
    }

    /// Gives a predictor to the parts of the model that it is for.
    fn aim(&mut self, target: &Target, predictor: Predictor, reading: &Reading) -> Result<()> {
        let parts = 0..self.parts.len();
        match target {
            Target::Transitions => self.transitions = Some(predictor),
            Target::Start => self.start = Some(predictor),
            Target::Emission(part, parameter) => {
                self.regressions[*part].insert(parameter.clone(), predictor);
            }
            Target::Clusters => self.clusters = Some(predictor),
            Target::Means => {
                let gaussian = parts.clone().find(|&part| self.parts[part].family == Family::Gaussian.name());
                for part in gaussian.map_or(parts, |part| part..part + 1) {
                    self.regressions[part].entry("mean".into()).or_insert_with(|| predictor.clone());
                }
            }
            Target::Named(name) => {
                let (column, parameter) = match (reading.find(name), name.rsplit_once('.')) {
                    (Err(_), Some((column, parameter))) => (reading.find(column), parameter),
                    (column, _) => (column, "mean"),
                };
                let column = column.context("--covariates")?;
                let Some(part) = self.parts.iter().position(|part| part.columns.contains(&column)) else {
                    bail!(
                        "--covariates is for {}, which is not modelled; name it in --columns",
                        quoted(name)
                    );
                };
                if let columns @ [_, _, ..] = &self.parts[part].columns[..] {
                    let together = list(self.names(columns).iter().map(|name| quoted(name)));
                    bail!("--covariates is for {} alone, but {together} are modelled together", quoted(name));
                }
                self.regressions[part].insert(parameter.into(), predictor);
            }
        }
        Ok(())
    }

    /// The names of the states, if a column holds the state itself.
    pub fn observed_states(&self) -> Option<&[String]> {
        self.observed.map(|part| &self.parts[part].symbols[..])
    }

    /// The emissions for which the saved model takes a new symbol as missing.
    pub fn unknown_missing(&self) -> Vec<usize> {
        let is_wanted = |part: &usize| match self.options.unknown.as_deref() {
            Some(unknown) => unknown == "missing",
            None => self.template.schema.unknown_missing.contains(part),
        };
        (0..self.parts.len())
            .filter(|part| is_wanted(part) && self.parts[*part].family == "categorical")
            .collect()
    }

    /// A flag that no column heeds is a mistake, and not to be passed over.
    fn check_flags(&self, reading: &Reading) -> Result<()> {
        let (options, gaussian, mixture) = (self.options, Family::Gaussian, Family::GaussianMixture);
        let parts_of = |family: Family| self.parts.iter().filter(move |part| is_of(part, family));
        let has = |family| parts_of(family).next().is_some();
        for (name, family) in options.family.iter().filter(|(_, family)| *family != Family::Observed) {
            let column = name.as_deref().map(|name| reading.find(name)).transpose()?;
            if !parts_of(*family).any(|part| column.is_none_or(|column| part.columns.contains(&column))) {
                bail!(
                    "no column takes the family {0}: each holds text, or has been given another; \
                     give each column one, as in --family COLUMN={0}",
                    family.name()
                );
            }
        }
        let is_full_t = options.covariance.as_deref() == Some("full") && has(Family::MultivariateT);
        let flags = [
            ("--lags", options.lags.is_some() && !has(Family::Categorical), gaussian),
            ("--trials", options.trials.is_some(), Family::Binomial),
            ("--unknown", options.unknown.is_some(), Family::Categorical),
            ("--covariance", options.covariance.is_some() && !has(mixture) && !is_full_t, gaussian),
            ("--components", options.components.is_some(), mixture),
        ];
        match flags.into_iter().find(|&(_, is_given, family)| is_given && !has(family)) {
            Some((flag, _, family)) => {
                bail!("{flag} is for the {} family, which no column has", family.name())
            }
            None => Ok(()),
        }
    }

    /// The model itself, or under `--clusters` a mixture of so many copies.
    pub fn in_clusters(&self, model: Model, clusters: usize) -> Result<AnyModel> {
        if self.options.clusters.is_none() {
            return Ok(AnyModel::Single(model));
        }
        let mixture = Mixture::new(vec![model; clusters])?;
        let mixture = self.clusters.clone().into_iter().try_fold(mixture, Mixture::with_covariates);
        Ok(AnyModel::Mixture(mixture.context("--cluster-covariates")?))
    }

    /// The model with this many states, before its fit.
    pub fn model(&self, states: usize) -> Result<Model> {
        let ModelOptions { emission_of, end, shared, fixed, pseudocount, .. } = self.options;
        if !emission_of.is_empty() && emission_of.len() != states {
            bail!(
                "--emission-of gives the emissions of {} states, and not of {states}; leave --states out",
                emission_of.len()
            );
        }
        if let Some(names) = self.observed_states().filter(|names| names.len() != states) {
            bail!("the observed column has {} states, and not {states}; leave --states out", names.len());
        }
        let mut model = self.unconstrained_model(states, emission_of)?;
        model = self.template.fill(model, self.options.afresh)?;
        model = match end {
            Some(Ending::Free) => model.with_end(End::free(states)?)?,
            Some(Ending::Within(last)) => model.with_end(End::within(states, last).context("--end")?)?,
            None => model,
        };
        if let Some(count) = *pseudocount {
            model.update_all(|parameter| match (parameter.domain(), parameter.values().len()) {
                (Domain::Simplex, size) => {
                    parameter.set_prior(Prior { total: vec![count; size], weight: vec![0.0; size] })
                }
                _ => Ok(()),
            })?;
        }
        for name in shared {
            model.share(name).context("--shared")?;
        }
        for (name, values) in fixed {
            model.hold_values(name, values).with_context(|| format!("--fixed, with --states {states}"))?;
        }
        Ok(model)
    }

    fn unconstrained_model(&self, states: usize, emission_of: &[usize]) -> Result<Model> {
        let emission = |(index, part): (usize, &Part)| {
            let names = || list(part.columns.iter().map(|&column| quoted(&self.names[column])));
            self.emission(index, states, emission_of).with_context(|| format!("column {}", names()))
        };
        let transitions = self.transitions(states)?;
        let start = match self.start.clone() {
            Some(predictor) => Start::regression(states, predictor).context("--start-covariates")?,
            None if self.options.stationary => Start::Stationary,
            None => Start::free(states)?,
        };
        Ok(Model::new(
            start,
            transitions,
            self.parts.iter().enumerate().map(emission).collect::<Result<_>>()?,
        )?)
    }

    fn transitions(&self, states: usize) -> Result<Transitions> {
        let (ModelOptions { transitions, exact, durations, .. }, predictor) =
            (self.options, self.transitions.clone());
        let moves = self.template.moves(states, *transitions == Some(Chain::Rates) || durations.is_some())?;
        if let Some(transitions) = self.template.transitions(&moves, predictor.as_ref())? {
            return Ok(transitions);
        }
        if *transitions == Some(Chain::Rates) {
            let mask = moves.is_listed().then(|| moves.to_dense(&vec![1.0; moves.count()])).transpose()?;
            let mask = mask.map(|mask| Vec::from_iter(mask.iter().map(|&allowed| allowed > 0.0)));
            return Ok(Transitions::rates(
                moves.states(),
                mask.as_deref(),
                predictor.unwrap_or_default(),
                exact,
            )?);
        }
        ensure!(exact.is_empty(), "--exact needs --transitions rates");
        Ok(match (predictor, durations) {
            (Some(predictor), _) => Transitions::regression(moves, predictor)?,
            (None, Some(durations)) => Transitions::new(moves)?.with_durations(*durations)?,
            (None, None) => Transitions::new(moves)?,
        })
    }

    fn emission(&self, index: usize, states: usize, emission_of: &[usize]) -> Result<Emission> {
        let (part, regression) = (&self.parts[index], &self.regressions[index]);
        let (family, emission_of) = match self.template.emissions.get(index) {
            Some(own) => {
                (own.family(part.symbols.len(), regression)?, own.emission_of.as_deref().unwrap_or_default())
            }
            None => (self.family(part, regression)?, emission_of),
        };
        let distributions =
            emission_of.iter().max().map_or(states, |last| last.saturating_add(1).min(states));
        let mut emission = Emission::of(family, distributions, part.columns.len())?;
        if !part.symbols.is_empty() {
            emission = emission.with_symbols(part.symbols.clone())?;
        }
        // The plan also asks for a model of few states, only to learn its columns.
        if self.observed == Some(index) && states == part.symbols.len() {
            let identity = Vec::from_iter((0..states * states).map(|at| f64::from(at % (states + 1) == 0)));
            emission = emission.with("probabilities", &identity)?;
            emission.parameters_mut().get_mut("probabilities")?.fixed = true;
        }
        if !emission_of.is_empty() {
            emission = emission.tied(emission_of)?;
        }
        Ok(emission.named(self.names(&part.columns))?)
    }

    fn family(
        &self,
        part: &Part,
        regression: &BTreeMap<String, Predictor>,
    ) -> Result<Arc<dyn rapidhmm::Family>> {
        let ModelOptions { covariance, components, lags, trials, penalty, .. } = self.options;
        let mut settings = match &*part.family {
            "gaussian" => {
                json!({"covariance_type": covariance, "lags": lags})
            }
            "gaussian-mixture" => json!({"covariance_type": covariance, "components": components}),
            "categorical" if part.symbols.is_empty() => bail!("it has no values"),
            // Beside Gaussian columns, `--lags` is for those alone.
            "categorical" => {
                let is_alone = self.parts.iter().all(|part| part.family != "gaussian");
                json!({"symbols": part.symbols.len(), "lags": lags.filter(|_| is_alone)})
            }
            "binomial" => match trials.as_ref().map(|trials| (trials, trials.parse::<u64>())) {
                Some((_, Ok(count))) => json!({"trials": count}),
                Some((column, _)) => json!({"trials": column}),
                None => bail!("the binomial family needs --trials, with a number or a column"),
            },
            _ => json!({}),
        };
        if !regression.is_empty() {
            (settings["regression"], settings["penalty"]) = (json!(regression), json!(penalty));
        }
        settings
            .as_object_mut()
            .into_iter()
            .for_each(|settings| settings.retain(|_, value| !value.is_null()));
        Ok(rapidhmm::emission::family(&part.family, settings)?)
    }

    fn names(&self, columns: &[usize]) -> Vec<String> {
        columns.iter().map(|&column| self.names[column].clone()).collect()
    }
}

/// The emissions that the flags give these columns, or if there are none, those that the table offers.
fn parts_by_flags(options: &ModelOptions, mut columns: Vec<usize>, reading: &Reading) -> Result<Vec<Part>> {
    let named = options.family.iter().filter_map(|(name, family)| Some((name.as_ref()?, family.name())));
    let named = named.map(|(name, family)| Ok((reading.find(name)?, family))).collect::<Result<Vec<_>>>()?;
    let name = |column: usize| quoted(&reading.table().columns()[column].name);

    if columns.is_empty() {
        columns = reading.rest().iter().copied().chain(named.iter().map(|(column, _)| *column)).collect();
        columns.sort_unstable();
        columns.dedup();
    }
    if columns.is_empty() {
        bail!(
            "no column is left to model; choose from {} with --columns",
            list((0..reading.table().columns().len()).map(name))
        );
    }
    if let Some((column, _)) = named.iter().find(|(column, _)| !columns.contains(column)) {
        bail!("--family names {}, which is not among --columns", name(*column));
    }
    let (mut chosen, observed): (Vec<_>, _) =
        (named.iter().map(|(column, family)| (*column, family.as_str())).collect(), Family::Observed.name());
    if options.usual_family() == Some(Family::Observed) {
        // Unlike other families, it is for a column of text too.
        chosen.extend(columns.iter().map(|&column| (column, observed.as_str())));
    }
    let mut parts = reading.parts(&columns, &chosen, options.usual_family().map(Family::name).as_deref())?;
    if options.covariance.as_deref() == Some("full") {
        join_students(&mut parts);
    }
    Ok(parts)
}

/// Finds the part of the family `observed`, and makes it the categorical one that it is.
fn observe(parts: &mut [Part], reading: &Reading) -> Result<Option<usize>> {
    let mut found = parts.iter_mut().enumerate().filter(|(_, part)| is_of(part, Family::Observed));
    let Some((index, part)) = found.next() else { return Ok(None) };
    (part.family, part.symbols) = (Family::Categorical.name(), reading.symbols(part.columns[0])?);
    ensure!(
        found.next().is_none(),
        "only one column can hold the state; name it, as in --family COLUMN=observed"
    );
    Ok(Some(index))
}

/// Whether a part has this family. A multivariate t is a Student t too.
fn is_of(part: &Part, family: Family) -> bool {
    part.family == family.name() || (family == Family::StudentT && is_of(part, Family::MultivariateT))
}

/// Makes the Student t columns one multivariate t, unless there are Gaussian columns for `--covariance` to describe.
fn join_students(parts: &mut Vec<Part>) {
    if parts.iter().any(|part| is_of(part, Family::Gaussian) || is_of(part, Family::GaussianMixture)) {
        return;
    }
    if let Some(first) = parts.iter().position(|part| is_of(part, Family::StudentT)) {
        let students = parts.extract_if(.., |part| is_of(part, Family::StudentT));
        let columns = students.flat_map(|part| part.columns).collect();
        parts.insert(first, Part { family: Family::MultivariateT.name(), columns, symbols: Vec::new() });
    }
}
