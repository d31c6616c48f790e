//! Tells a state that truly rests on one value from one that has shrunk onto a few rows.

use super::Resolution;

/// Below this weight a state is unused rather than collapsed.
pub(super) const UNUSED: f64 = 1e-3;
/// The least weight that supports a mean and a spread: more than two rows.
const ROWS_FOR_A_SPREAD: f64 = 2.5;
/// Fewer equal values than this are stray points, unless they make up a quarter of the data.
pub(crate) const ROWS_FOR_ONE_VALUE: f64 = 7.5;

/// Whether the rows of a state support its spread, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Collapse {
    /// The state has a spread, or rests on a value that is frequent and stands apart from the others.
    None,
    /// The state rests on such a value, in data that show other regimes too. It is sound unless the fit has given
    /// those up for it, so that no state says anything of the next.
    OntoIsolatedValue,
    /// The state rests on one of the many values that rounding leaves, or follows a regression exactly. It is
    /// sound only if its transitions tell it from the other states, as they do for a sensor that sticks.
    OntoGridValue,
    /// The state, or a component of it, rests on rows that are too few or that nothing tells from the others.
    Unsupported,
}

/// What the rows of one column in one state say of a spread that the fit is free to choose.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    /// The weight of the rows, less any that other parameters use up.
    pub rows: f64,
    /// The value that the rows share, if they vary by less than the column's resolution. It is NaN if they share
    /// no value, but lie exactly on a line or a plane.
    pub resting_value: Option<f64>,
}

/// Whether a state of `zeros` has only a few other values. These must not become a spike, which would take rows from
/// the other states.
pub(super) fn are_few_among_zeros(others: f64, zeros: f64) -> bool {
    others < ROWS_FOR_ONE_VALUE.min(zeros)
}

/// Whether a state that may hold zeros is judged by the spread of its other values. One that holds mostly zeros is
/// supported by them, whatever its few other values are.
pub(super) fn rests_on_other_values(others: f64, zeros: f64) -> bool {
    others > 0.5 && zeros < others.max(ROWS_FOR_ONE_VALUE)
}

/// Whether each state has collapsed, from a table of states × `width` spreads, which lacks those that are held or unused.
pub(super) fn judge(spreads: &[Option<Spread>], width: usize, resolutions: &[Resolution]) -> Vec<Collapse> {
    let rows_in = |column: usize| spreads[column..].iter().step_by(width).flatten().map(|spread| spread.rows);
    let totals: Vec<f64> = (0..width).map(|column| rows_in(column).map(|rows| rows.max(0.0)).sum()).collect();
    let judge_state = |spreads: &[Option<Spread>]| {
        let (mut rests, mut is_isolated) = (false, false);
        for ((spread, resolution), &total) in spreads.iter().zip(resolutions).zip(&totals) {
            // A constant column says nothing of any state.
            let (Some(spread), Some(_)) = (spread, resolution.step()) else { continue };
            let needed = match spread.resting_value {
                Some(_) => (total / 4.0).clamp(ROWS_FOR_A_SPREAD, ROWS_FOR_ONE_VALUE),
                None => ROWS_FOR_A_SPREAD,
            };
            // A state that has all the rows has not collapsed, however few they are.
            if spread.rows >= total - UNUSED {
                continue;
            } else if spread.rows < needed {
                return Collapse::Unsupported;
            }
            rests |= spread.resting_value.is_some();
            is_isolated |= spread.resting_value.is_some_and(|value| resolution.is_isolated(value));
        }
        match (rests, is_isolated) {
            (true, false) => Collapse::OntoGridValue,
            (true, true) if resolutions[0].has_other_regimes => Collapse::OntoIsolatedValue,
            _ => Collapse::None,
        }
    };
    spreads.chunks(width).map(judge_state).collect()
}
