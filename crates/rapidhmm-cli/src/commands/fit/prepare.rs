//! Reads the data for a fit, and looks them over first.

use anyhow::{Context, Result, bail};
use rapidhmm::Block;

use super::options::ModelOptions;
use super::plan::Plan;
use crate::binding::Bound;
use crate::dataset::{Dataset, Field, tell_of_twins};
use crate::input::Source;
use crate::terminal::note;

/// Reads the columns to model. One that never varies is left out, unless it was asked for.
pub fn load<'a>(options: &'a ModelOptions, source: &'a Source) -> Result<(Plan<'a>, Bound<'a>)> {
    let read = |idle: &[usize]| -> Result<_> {
        let plan = Plan::new(options, &source.table, idle).with_context(|| source.name.clone())?;
        Ok((Dataset::load(source, plan.requests())?, plan))
    };
    let (mut dataset, mut plan) = read(&[])?;
    let is_idle =
        |&column: &usize| dataset.column(column).is_some_and(|(block, offset)| !varies(&block, offset));
    let idle: Vec<_> = plan.unasked.iter().copied().filter(is_idle).collect();
    if !idle.is_empty() {
        drop(dataset);
        (dataset, plan) = read(&idle)?;
    }

    for &column in dataset.requests.iter().flat_map(|request| request.columns()) {
        let (Some((block, offset)), name) = (dataset.column(column), source.table.list([column])) else {
            continue;
        };
        if values(&block, offset).next().is_none() {
            bail!("{}: column {name} has no values", source.name);
        }
        if plan.unasked.contains(&column) && source.table.group.is_none() && only_steps_up(&block, offset) {
            note(format_args!(
                "column {name} is modelled as data; if it tells sequences apart, add --group {name}"
            ));
        } else if plan.is_gaussian_by_default(column)
            && values(&block, offset).all(|value| value == 0.0 || value == 1.0)
        {
            note(format_args!(
                "column {name} holds only 0 and 1, which suits --family {name}=bernoulli better"
            ));
        }
    }
    for field in &mut dataset.fields {
        if let Field::Symbols(symbols) = field {
            symbols.sort();
            tell_of_twins("symbols", &symbols.names);
        }
    }
    let labels = plan.labels.map(|_| dataset.fields.len() - 1);
    Ok((plan, Bound { dataset, labels }))
}

/// How many states the labels tell of.
pub fn labelled_states(bound: &Bound) -> Option<usize> {
    let labels = bound.dataset.fields[bound.labels?].block()?;
    Some(values(&labels, 0).fold(0.0, f64::max).min(u32::MAX.into()) as usize + 1)
}

fn values(block: &Block, offset: usize) -> impl Iterator<Item = f64> {
    (0..block.rows()).map(move |row| block.get(row, offset)).filter(|value| !value.is_nan())
}

fn varies(block: &Block, offset: usize) -> bool {
    let mut values = values(block, offset);
    values.next().is_some_and(|first| values.any(|value| value != first))
}

/// Whether the values never go back. Symbols are numbered as they appear, so this is how an identifier looks.
fn only_steps_up(block: &Block, offset: usize) -> bool {
    block.rows() >= 20
        && values(block, offset).is_sorted()
        && values(block, offset).all(|value| value.fract() == 0.0)
}
