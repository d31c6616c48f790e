//! The model that the flags describe, for the columns that the table layer has chosen.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use rapidhmm::{Domain, Emission, End, Model, Moves, Prior, Start, Transitions};
use rapidhmm_table::{Field, Part, Reading, quoted};
use serde_json::json;

use super::options::{Ending, Family, ModelOptions};
use crate::terminal::list;

pub struct Plan<'a> {
    pub options: &'a ModelOptions,
    /// The name of each column of the table.
    names: Vec<String>,
    pub parts: Vec<Part>,
    covariates: Vec<usize>,
    transition_covariates: Vec<usize>,
    /// What to read, in the model's own order.
    pub fields: Vec<Field>,
}

impl<'a> Plan<'a> {
    pub fn new(options: &'a ModelOptions, reading: &Reading) -> Result<Self> {
        let find =
            |names: &[String]| names.iter().map(|name| reading.find(name)).collect::<Result<Vec<_>, _>>();
        let named = options.family.iter().filter_map(|(name, family)| Some((name.as_ref()?, family.name())));
        let named =
            named.map(|(name, family)| Ok((reading.find(name)?, family))).collect::<Result<Vec<_>>>()?;
        let names: Vec<_> = reading.table().columns().iter().map(|column| column.name.clone()).collect();

        let mut columns = find(&options.columns)?;
        if columns.is_empty() {
            columns = reading.rest().iter().copied().chain(named.iter().map(|(column, _)| *column)).collect();
            columns.sort_unstable();
            columns.dedup();
        }
        if columns.is_empty() {
            bail!(
                "no column is left to model; choose from {} with --columns",
                list(names.iter().map(|name| quoted(name)))
            );
        }
        if let Some((column, _)) = named.iter().find(|(column, _)| !columns.contains(column)) {
            bail!("--family names {}, which is not among --columns", quoted(&names[*column]));
        }
        let chosen: Vec<_> = named.iter().map(|(column, family)| (*column, family.as_str())).collect();
        let parts = reading.parts(&columns, &chosen, options.usual_family().map(Family::name).as_deref())?;
        let (covariates, transition_covariates) =
            (find(&options.covariates)?, find(&options.transition_covariates)?);
        let mut plan = Self { options, names, parts, covariates, transition_covariates, fields: Vec::new() };
        plan.check_flags(reading)?;
        plan.fields = reading.fields(&plan.unconstrained_model(1, &[])?)?;
        Ok(plan)
    }

    /// A flag that no column heeds is a mistake, and not to be passed over.
    fn check_flags(&self, reading: &Reading) -> Result<()> {
        let (options, gaussian, mixture) = (self.options, Family::Gaussian, Family::GaussianMixture);
        let parts_of = |family: Family| self.parts.iter().filter(move |part| part.family == family.name());
        let has = |family| parts_of(family).next().is_some();
        for (name, family) in &options.family {
            let column = name.as_deref().map(|name| reading.find(name)).transpose()?;
            if !parts_of(*family).any(|part| column.is_none_or(|column| part.columns.contains(&column))) {
                bail!(
                    "no column takes the family {0}: each holds text, or has been given another; \
                     give each column one, as in --family COLUMN={0}",
                    family.name()
                );
            }
        }
        let flags = [
            ("--lags", options.lags.is_some() && !has(Family::Categorical), gaussian),
            ("--covariates", !options.covariates.is_empty(), gaussian),
            ("--covariance", options.covariance.is_some() && !has(mixture), gaussian),
            ("--components", options.components.is_some(), mixture),
        ];
        match flags.into_iter().find(|&(_, is_given, family)| is_given && !has(family)) {
            Some((flag, _, family)) => {
                bail!("{flag} is for the {} family, which no column has", family.name())
            }
            None => Ok(()),
        }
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
        let mut model = self.unconstrained_model(states, emission_of)?;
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
        let emission = |part: &Part| {
            let names = || list(part.columns.iter().map(|&column| quoted(&self.names[column])));
            self.emission(part, states, emission_of).with_context(|| format!("column {}", names()))
        };
        let moves = Moves::all(states)?;
        let transitions = match self.names(&self.transition_covariates) {
            names if names.is_empty() => Transitions::new(moves)?,
            names => Transitions::logit(moves, names)?,
        };
        let start = if self.options.stationary { Start::Stationary } else { Start::free(states)? };
        Ok(Model::new(start, transitions, self.parts.iter().map(emission).collect::<Result<_>>()?)?)
    }

    fn emission(&self, part: &Part, states: usize, emission_of: &[usize]) -> Result<Emission> {
        let distributions =
            emission_of.iter().max().map_or(states, |last| last.saturating_add(1).min(states));
        let mut emission = Emission::of(self.family(part)?, distributions, part.columns.len())?;
        if !part.symbols.is_empty() {
            emission = emission.with_symbols(part.symbols.clone())?;
        }
        if !emission_of.is_empty() {
            emission = emission.tied(emission_of)?;
        }
        Ok(emission.named(self.names(&part.columns))?)
    }

    fn family(&self, part: &Part) -> Result<Arc<dyn rapidhmm::Family>> {
        let ModelOptions { covariance, components, lags, .. } = self.options;
        let mut settings = match &*part.family {
            "gaussian" => {
                json!({"covariance_type": covariance, "lags": lags, "covariates": self.names(&self.covariates)})
            }
            "gaussian-mixture" => json!({"covariance_type": covariance, "components": components}),
            "categorical" if part.symbols.is_empty() => bail!("it has no values"),
            // Beside Gaussian columns, `--lags` is for those alone.
            "categorical" => {
                let is_alone = self.parts.iter().all(|part| part.family != "gaussian");
                json!({"symbols": part.symbols.len(), "lags": lags.filter(|_| is_alone)})
            }
            _ => json!({}),
        };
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
