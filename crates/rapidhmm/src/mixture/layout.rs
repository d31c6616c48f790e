//! Which of a mixture's columns each of its members reads.

use std::mem::discriminant;

use super::Mixture;
use crate::error::require;
use crate::regression::Predictor;
use crate::{Column, Data, Error, Model, Result, Role, Start, Support};

#[derive(Debug)]
pub(super) struct Layout {
    /// The cluster that reads most, with all that only others read added to the covariates of its start.
    pub reader: Model,
    /// For each member, the places of its columns among the reader's. The membership has only its covariates.
    places: Vec<Vec<usize>>,
}

fn is_observed(column: &Column) -> bool {
    matches!(column.role, Role::Observed(_))
}

impl Layout {
    pub fn new(models: &[Model], covariates: &[String]) -> Result<Self> {
        let extent = |model: &&Model| (model.transition_columns().len(), model.start_columns().end);
        let widest = models.iter().rev().max_by_key(extent).unwrap_or(&models[0]);
        let (known, mut added) = (widest.columns(), Vec::<String>::new());
        let mut add = |name: &str| {
            let place = added.iter().position(|other| other == name).unwrap_or_else(|| {
                added.push(name.into());
                added.len() - 1
            });
            known.len() + place
        };
        let mut places = vec![Vec::from_iter(covariates.iter().map(|name| add(name)))];
        for (cluster, model) in models.iter().enumerate() {
            check_observed(&models[0], model, cluster)?;
            let columns = model.columns();
            let mut observed = (0..known.len()).filter(|&place| is_observed(&known[place]));
            let mut unnamed = widest.transition_columns().filter(|&place| known[place].name.is_none());
            let place = |(own, column): (usize, &Column)| {
                let is_same = |other: &Column| {
                    (other.name, other.support, discriminant(&other.role))
                        == (column.name, column.support, discriminant(&column.role))
                };
                let found = match column.name {
                    _ if is_observed(column) => observed.next(),
                    _ if columns == known => Some(own),
                    None => unnamed.find(|&place| is_same(&known[place])),
                    Some(name) => known
                        .iter()
                        .position(is_same)
                        .or_else(|| (column.support == Support::Covariate).then(|| add(name))),
                };
                found.ok_or_else(|| {
                    Error::Input(format!(
                        "the transitions of cluster {cluster} read column {}, which those of the other clusters do \
                         not; give all clusters the same kind of transitions",
                        column.title(own)
                    ))
                })
            };
            places.push(columns.iter().enumerate().map(place).collect::<Result<_>>()?);
        }
        let mut reader = widest.clone();
        if !added.is_empty() {
            let names = widest.start.covariates().iter().cloned().chain(added);
            reader.parts.start = Start::regression(widest.states(), Predictor::of(names))?;
        }
        Ok(Self { reader, places })
    }
}

/// Likelihoods can be weighed against each other only if they are of the same values, coded in the same way.
fn check_observed(first: &Model, model: &Model, cluster: usize) -> Result<()> {
    fn observed(model: &Model) -> Vec<(Column<'_>, &[String])> {
        let with_symbols = model.columns().into_iter().filter_map(|column| match column.role {
            Role::Observed(index) => Some((column, model.emissions[index].symbols())),
            _ => None,
        });
        with_symbols.collect()
    }
    let (ours, theirs) = (observed(first), observed(model));
    let titles = |all: &[(Column, _)]| Vec::from_iter((0..).zip(all).map(|(place, one)| one.0.title(place)));
    let (expected, found) = (titles(&ours), titles(&theirs));
    require!(
        expected == found,
        "all clusters must describe the same columns in the same order, but cluster 0 has {} and cluster {cluster} has {}",
        expected.join(", "),
        found.join(", ")
    );
    for (((ours, our_symbols), (theirs, their_symbols)), title) in ours.iter().zip(&theirs).zip(expected) {
        require!(
            ours.support.is_discrete() == theirs.support.is_discrete(),
            "column {title} has a probability in one of clusters 0 and {cluster} and a density in the other, which \
             cannot be compared; give it a discrete family in all clusters, or in none"
        );
        require!(
            (ours.support == Support::Angle) == (theirs.support == Support::Angle),
            "column {title} must be an angle in all clusters, or in none"
        );
        require!(
            our_symbols == their_symbols && ours.support.symbols() == theirs.support.symbols(),
            "column {title} must have the same symbols in clusters 0 and {cluster}"
        );
    }
    Ok(())
}

impl Mixture {
    /// The places of a member's columns in the mixture's data.
    pub(super) fn places(&self, member: usize) -> &[usize] {
        &self.layout.places[member]
    }

    /// The mixture's data as one cluster reads them.
    pub(crate) fn view<'a>(&self, cluster: usize, data: &'a Data) -> Result<Data<'a>> {
        self.layout().check_width(data)?;
        Ok(data.with_columns(self.places(cluster + 1)))
    }

    /// Runs `work` on a cluster's model and its [`view`](Self::view). A bad value is named by its place in the `data`.
    pub(crate) fn in_cluster<T>(
        &self,
        cluster: usize,
        data: &Data,
        work: impl FnOnce(&Model, &Data) -> Result<T>,
    ) -> Result<T> {
        work(&self.models()[cluster], &self.view(cluster, data)?).map_err(|mut error| {
            if let Error::Observation { column, .. } = &mut error {
                *column = self.places(cluster + 1).get(*column).copied().unwrap_or(data.width());
            }
            error
        })
    }

    /// A member's part of the covariates of rows to come, which lack the observed columns. Those of a sample are
    /// `with_start`, and those of a forecast are not.
    pub(crate) fn covariates_of<'a>(
        &self,
        member: usize,
        covariates: Option<&'a Data>,
        with_start: bool,
    ) -> Result<Option<Data<'a>>> {
        let (all, places) = (self.layout().columns(), self.places(member));
        let needed = if with_start { places.len() } else { self.members[member].transition_columns().end };
        let mut chosen = Vec::new();
        for &place in places[..needed].iter().filter(|&&place| !is_observed(&all[place])) {
            let title = all[place].title(place);
            require!(
                with_start || all[place].role != Role::Start,
                "a forecast needs one cluster that reads the covariates of all the others, but {title} is not among \
                 those of the cluster that reads most; give it that term too"
            );
            let given = all[..place].iter().filter(|column| !is_observed(column)).count();
            require!(
                covariates.is_some_and(|data| given < data.width()),
                "the mixture depends on column {title}: give its future values"
            );
            chosen.push(given);
        }
        Ok(covariates.filter(|_| !chosen.is_empty()).map(|data| data.with_columns(&chosen)))
    }
}
