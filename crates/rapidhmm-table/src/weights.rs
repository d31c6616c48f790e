//! One weight for each sequence.

use rapidhmm::Result;

use crate::groups::Grouping;
use crate::wording::number;
use crate::{Table, Values, refuse};

const EXPECTED: &str = "a weight, which is a finite number of zero or more";

fn is_weight(value: f64) -> bool {
    (0.0..f64::INFINITY).contains(&value)
}

/// The weights in a column that is constant within each sequence.
pub(crate) fn from_column(table: &Table, grouping: &Grouping, index: usize) -> Result<Vec<f64>> {
    let column = &table.columns[index];
    if !matches!(column.values, Values::Numbers(_) | Values::Booleans(_)) {
        refuse!("{} must hold numbers to give the weights", table.title(&[index]));
    }
    let mut weights = Vec::with_capacity(grouping.sequences.count());
    for rows in grouping.each() {
        let mut first = None;
        for row in rows {
            let (weight, refusal) = (column.number(row), |problem| Err(table.bad_cell(row, index, problem)));
            let first = *first.get_or_insert(weight);
            if weight.is_nan() {
                return refusal(format!("a missing value is not {EXPECTED}"));
            } else if !is_weight(weight) {
                return refusal(format!("{} is not {EXPECTED}", number(weight)));
            } else if weight != first {
                return refusal(format!(
                    "the weight changes from {} to {}, but a sequence has one weight; give all its rows the same",
                    number(first),
                    number(weight)
                ));
            }
        }
        weights.extend(first);
    }
    Ok(weights)
}

/// Weights that were given as a list, once they are found to suit this many sequences.
pub(crate) fn from_list(weights: &[f64], sequences: usize) -> Result<Vec<f64>> {
    if weights.len() != sequences {
        refuse!("weights must have a value for each of the {sequences} sequences, but has {}", weights.len());
    }
    match weights.iter().position(|&weight| !is_weight(weight)) {
        Some(entry) => refuse!("weights, entry {entry}: {} is not {EXPECTED}", number(weights[entry])),
        None => Ok(weights.to_vec()),
    }
}
