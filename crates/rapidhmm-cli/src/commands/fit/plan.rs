//! Which columns to model, with which families.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use rapidhmm::{Domain, Emission, Model, Moves, Prior, Start, Transitions};
use serde_json::json;

use super::options::{Family, ModelOptions};
use crate::dataset::{Dataset, Field, Request};
use crate::input::{Kind, Table, quoted};

/// One emission, and the columns that it describes.
pub struct Part {
    pub family: Family,
    pub request: Request,
}

pub struct Plan<'a> {
    options: &'a ModelOptions,
    table: &'a Table,
    pub parts: Vec<Part>,
    covariates: Vec<usize>,
    transition_covariates: Vec<usize>,
    pub labels: Option<usize>,
    /// The columns that are modelled only because nothing was said against it.
    pub unasked: Vec<usize>,
}

impl<'a> Plan<'a> {
    /// Unless asked for, the `idle` columns are left out.
    pub fn new(options: &'a ModelOptions, table: &'a Table, idle: &[usize]) -> Result<Self> {
        let find = |names: &[String]| names.iter().map(|name| table.find(name)).collect::<Result<Vec<_>>>();
        let (covariates, transition_covariates) =
            (find(&options.covariates)?, find(&options.transition_covariates)?);
        let labels = options.labels.as_deref().map(|name| table.find(name)).transpose()?;
        let named = options
            .family
            .iter()
            .filter_map(|(name, family)| Some(table.find(name.as_ref()?).map(|column| (column, *family))));
        let named = named.collect::<Result<Vec<_>>>()?;

        let (mut columns, mut unasked) = (find(&options.columns)?, Vec::new());
        if columns.is_empty() {
            let taken = [&covariates, &transition_covariates, labels.as_slice(), idle].concat();
            unasked = table.observed_columns();
            unasked
                .retain(|column| !taken.contains(column) && named.iter().all(|(other, _)| other != column));
            columns = unasked.iter().copied().chain(named.iter().map(|&(column, _)| column)).collect();
            columns.sort_unstable();
        }
        if columns.is_empty() {
            bail!(
                "no column is left to model, since each is constant or tells the time; choose from {} with --columns",
                table.list(0..table.names.len())
            );
        }
        if let Some(&(column, _)) = named.iter().find(|(column, _)| !columns.contains(column)) {
            bail!("--family names {}, which is not among --columns", table.list([column]));
        }

        let mut plan =
            Self { options, table, parts: Vec::new(), covariates, transition_covariates, labels, unasked };
        let mut is_used = std::collections::HashSet::new();
        for column in columns {
            if !is_used.insert(&table.names[column]) {
                bail!(
                    "the column name {} comes twice; give each column its own",
                    quoted(&table.names[column])
                );
            }
            plan.add(column, named.iter().find(|(other, _)| *other == column).map(|&(_, family)| family));
        }
        plan.check_flags()?;
        Ok(plan)
    }

    fn add(&mut self, column: usize, family: Option<Family>) {
        let is_text = !matches!(self.table.kinds[column], Kind::Numbers | Kind::Index);
        let usual = self.options.family.iter().rfind(|(name, _)| name.is_none()).map(|&(_, family)| family);
        let family = family.or(usual.filter(|&usual| !is_text || usual == Family::Bernoulli));
        let family = family.unwrap_or(if is_text { Family::Categorical } else { Family::Gaussian });
        let is_symbolic = family == Family::Categorical || (family == Family::Bernoulli && is_text);
        match self.parts.iter_mut().find(|part| part.family == family && family.is_joint()) {
            Some(Part { request: Request::Numbers(columns), .. }) => columns.push(column),
            _ if is_symbolic => self.parts.push(Part { family, request: Request::Symbols(column) }),
            _ => self.parts.push(Part { family, request: Request::Numbers(vec![column]) }),
        }
    }

    /// A flag that no column heeds is a mistake, and not to be passed over.
    fn check_flags(&self) -> Result<()> {
        let (options, gaussian, mixture) = (self.options, Family::Gaussian, Family::GaussianMixture);
        let has = |family| self.parts.iter().any(|part| part.family == family);
        for (name, family) in &options.family {
            let column = name.as_deref().map(|name| self.table.find(name)).transpose()?;
            let heeds = |part: &Part| {
                part.family == *family && column.is_none_or(|column| part.request.columns().contains(&column))
            };
            if !self.parts.iter().any(heeds) {
                bail!(
                    "no column takes the family {0}: each holds text, or has been given another; \
                     give each column one, as in --family COLUMN={0}",
                    family.name()
                );
            }
        }
        let flags = [
            ("--lags", options.lags.is_some(), gaussian),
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

    pub fn is_gaussian_by_default(&self, column: usize) -> bool {
        let has_it =
            |part: &Part| part.family == Family::Gaussian && part.request.columns().contains(&column);
        self.options.family.is_empty() && self.parts.iter().any(has_it)
    }

    /// What to read: the model's columns in its own order, and then the labels.
    pub fn requests(&self) -> Vec<Request> {
        let numbers = |columns: &Vec<usize>| (!columns.is_empty()).then(|| Request::Numbers(columns.clone()));
        let mut requests = Vec::new();
        for part in &self.parts {
            requests.push(part.request.clone());
            requests.extend(numbers(&self.covariates).filter(|_| part.family == Family::Gaussian));
        }
        requests.extend(numbers(&self.transition_covariates));
        requests.extend(self.labels.map(|column| match self.table.kinds[column] {
            Kind::Numbers | Kind::Index => Request::Numbers(vec![column]),
            _ => Request::Symbols(column),
        }));
        requests
    }

    /// The model with this many states, before its fit.
    pub fn model(&self, states: usize, dataset: &Dataset) -> Result<Model> {
        let emission = |part: &Part| {
            let field = dataset.field(&part.request);
            let symbols = if let Some(Field::Symbols(symbols)) = field { &symbols.names[..] } else { &[] };
            self.emission(part, states, symbols)
                .with_context(|| format!("column {}", self.table.list(part.request.columns().to_vec())))
        };
        let moves = Moves::all(states)?;
        let transitions = match self.names(&self.transition_covariates) {
            names if names.is_empty() => Transitions::new(moves)?,
            names => Transitions::logit(moves, names)?,
        };
        let start = if self.options.stationary { Start::Stationary } else { Start::free(states)? };
        let mut model =
            Model::new(start, transitions, self.parts.iter().map(emission).collect::<Result<_>>()?)?;
        if let Some(count) = self.options.pseudocount {
            model.update_all(|table| {
                let size = table.values().len();
                let prior = Prior { total: vec![count; size], weight: vec![0.0; size] };
                if table.domain() == Domain::Simplex { table.set_prior(prior) } else { Ok(()) }
            })?;
        }
        Ok(model)
    }

    fn emission(&self, part: &Part, states: usize, symbols: &[String]) -> Result<Emission> {
        let columns = part.request.columns();
        let mut emission = Emission::of(self.family(part.family, symbols.len())?, states, columns.len())?;
        if !symbols.is_empty() {
            emission = emission.with_symbols(symbols.to_vec())?;
        }
        Ok(emission.named(self.names(columns))?)
    }

    fn family(&self, family: Family, symbols: usize) -> Result<Arc<dyn rapidhmm::Family>> {
        let ModelOptions { covariance, components, lags, .. } = self.options;
        let mut settings = match family {
            Family::Gaussian => {
                json!({"covariance_type": covariance, "lags": lags, "covariates": self.names(&self.covariates)})
            }
            Family::GaussianMixture => json!({"covariance_type": covariance, "components": components}),
            Family::Categorical => json!({"symbols": symbols}),
            _ => json!({}),
        };
        settings
            .as_object_mut()
            .into_iter()
            .for_each(|settings| settings.retain(|_, value| !value.is_null()));
        Ok(rapidhmm::emission::family(&family.name(), settings)?)
    }

    fn names(&self, columns: &[usize]) -> Vec<String> {
        columns.iter().map(|&column| self.table.names[column].clone()).collect()
    }
}
