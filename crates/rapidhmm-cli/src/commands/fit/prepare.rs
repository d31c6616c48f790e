//! Reads the data for a fit, and looks them over first.

use anyhow::{Context, Result, bail};
use rapidhmm::Block;

use super::options::ModelOptions;
use super::plan::Plan;
use crate::binding::Bound;
use crate::dataset::{Dataset, Field, tell_of_twins};
use crate::input::{Identity, Source, shell_word};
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

    if source.table.group.is_none() && !options.one_sequence {
        look_for_groups(&plan, &dataset).with_context(|| source.name.clone())?;
    }
    for &column in dataset.requests.iter().flat_map(|request| request.columns()) {
        let (Some((block, offset)), name) = (dataset.column(column), source.table.list([column])) else {
            continue;
        };
        if values(&block, offset).next().is_none() {
            bail!("{}: column {name} has no values", source.name);
        }
        if plan.is_gaussian_by_default(column)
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

/// Sequences that are joined end to end cost a few false moves, but mixed ones make every move false.
fn look_for_groups(plan: &Plan, dataset: &Dataset) -> Result<()> {
    let table = &dataset.source.table;
    let is_free = |&column: &usize| {
        !table.is_calendar[column]
            && table.time_axis() != Some(column)
            && (plan.unasked.contains(&column) || dataset.field_of(column).is_none())
    };
    for column in (0..table.identities.len()).filter(is_free) {
        let (name, word) = (table.list([column]), shell_word(&table.names[column]));
        let steps_up = || dataset.column(column).is_some_and(|(block, offset)| only_steps_up(&block, offset));
        match table.identities[column] {
            Identity::Interleaved => bail!(
                "column {name} seems to tell sequences apart, and their rows are mixed; add --group {word}, \
                 or --one-sequence if each row does follow the one above"
            ),
            Identity::None => {}
            Identity::Possible if !steps_up() => {}
            _ => note(format_args!("if column {name} tells sequences apart, add --group {word}")),
        }
    }
    Ok(())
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
