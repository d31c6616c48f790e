//! What the training data say of a formula: which columns are factors, their levels, and where a spline's knots go.

use std::collections::BTreeMap;

use rapidhmm::Result;
use serde::{Deserialize, Serialize};

use super::coding::scalar;
use super::{Before, Derivation, Deriver, Effect, Formula, Variable};
use crate::choice::mostly_numbers;
use crate::symbols::{MissingCodes, first_rows, merge_lookalikes, note_twins, symbols_of, truth_value};
use crate::{Covariates, Design, Naming, Reading, Text, Values, quoted, sort_symbols};

/// The facts that formulas need of a table. Those of several parts of a table can be merged.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Survey {
    /// The names of the table's columns, if they are the user's own.
    pub(super) names: Option<Vec<String>>,
    pub(super) levels: BTreeMap<String, Levels>,
    /// The distinct values that each spline is taken of, rising, with how often each occurs.
    pub(super) values: BTreeMap<String, Vec<(f64, u64)>>,
}

/// The values of a column that may be a factor.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Levels {
    pub found: Vec<String>,
    /// The column's own list of categories, if it has one.
    declared: Vec<String>,
    /// Whether the column holds text, categories or booleans.
    pub is_symbolic: bool,
}

impl Levels {
    pub fn are_numbers(&self) -> bool {
        self.found.iter().all(|level| level.trim().parse::<f64>().is_ok() || truth_value(level).is_some())
    }
}

impl Survey {
    /// Takes in the survey of further rows.
    pub fn merge(&mut self, other: Self) {
        for (source, theirs) in other.levels {
            let ours = self.levels.entry(source).or_insert_with(|| theirs.clone());
            ours.is_symbolic |= theirs.is_symbolic;
            ours.found.extend(theirs.found);
            sort_symbols(&mut ours.found);
            ours.found.dedup();
            if ours.declared == theirs.declared && !ours.declared.is_empty() {
                let found = foldhash::HashSet::from_iter(std::mem::take(&mut ours.found));
                ours.found = ours.declared.iter().filter(|&level| found.contains(level)).cloned().collect();
            } else {
                ours.declared.clear();
                merge_lookalikes(&mut ours.found);
            }
        }
        for (spline, theirs) in other.values {
            let ours = self.values.entry(spline).or_default();
            ours.extend(theirs);
            tally(ours);
        }
    }

    /// Keeps about `most` values for each spline, so that the survey is small enough to send. The ends stay exact.
    pub fn thin(&mut self, most: usize) {
        for values in self.values.values_mut() {
            if let [first, inner @ .., last] = &values[..] {
                let runs = inner.chunks(inner.len() / most.max(1) + 1);
                let middles = runs.map(|run| (run[run.len() / 2].0, run.iter().map(|value| value.1).sum()));
                *values = [*first].into_iter().chain(middles).chain([*last]).collect();
            }
        }
    }
}

/// Sorts values, and adds up the counts of equal ones.
fn tally(values: &mut Vec<(f64, u64)>) {
    values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    values.dedup_by(|next, kept| {
        kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
        next.0 == kept.0
    });
}

impl Reading<'_> {
    /// What these formulas need to know of the table.
    pub fn survey(&self, formulas: &[Covariates]) -> Result<Survey> {
        let table = self.table();
        let names = table.columns().iter().map(|column| column.name.clone());
        let names = (table.naming == Naming::Given).then(|| names.collect());
        let mut survey = Survey { names, ..Survey::default() };
        for written in formulas {
            let formula = Formula::new(written, survey.names.as_deref())?;
            for (term, variable) in
                formula.terms.iter().flat_map(|term| std::iter::repeat(term).zip(&term.variables))
            {
                let (source, column) = (variable.source(), self.find(variable.source())?);
                let is_symbolic = table.columns[column].is_symbolic();
                let is_declared =
                    variable.is_declared_factor() || matches!(term.effect, Effect::Random { .. });
                if is_declared || (variable.may_be_factor() && is_symbolic) {
                    let levels = self.levels(column);
                    if !(is_declared || (formula.is_list && levels.are_numbers())) {
                        self.check_factor(column)?;
                    }
                    survey.levels.insert(source.into(), levels);
                }
                for spline in variable.chain() {
                    if let Variable::Spline { of, .. } = spline
                        && !survey.values.contains_key(&spline.to_string())
                    {
                        survey.values.insert(spline.to_string(), self.distinct_values(of)?);
                    }
                }
            }
        }
        Ok(survey)
    }

    /// Learns the levels and the knots of these formulas from the table, and adds them to its
    /// [`schema`](Self::schema). Returns the covariates that each formula stands for.
    pub fn learn(&mut self, formulas: &[Covariates]) -> Result<Vec<rapidhmm::regression::Predictor>> {
        let survey = self.survey(formulas)?;
        super::expand(&mut self.schema.design, formulas, Some(&survey))
    }

    fn levels(&self, index: usize) -> Levels {
        let (table, column) = (self.table(), &self.table().columns[index]);
        let mut found =
            symbols_of(column, table.rows(), &MissingCodes::new(self.schema(), &[&column.name]), false);
        let declared = match column.values {
            Values::Text(Text { dictionary, is_ordered: true, .. }) => dictionary.to_vec(),
            _ => {
                merge_lookalikes(&mut found);
                Vec::new()
            }
        };
        note_twins("levels", &found).into_iter().for_each(|note| self.note(note));
        Levels { found, declared, is_symbolic: column.is_symbolic() }
    }

    /// Fails if a column of text looks like measurements, as it does when one bad cell has kept another program
    /// from reading its numbers.
    fn check_factor(&self, index: usize) -> Result<()> {
        let (table, column) = (self.table(), &self.table().columns[index]);
        if !matches!(&column.values, Values::Text(text) if mostly_numbers(text).is_some()) {
            return Ok(());
        }
        let missing = MissingCodes::new(self.schema(), &[&column.name]);
        let is_word = |text: &str| !missing.has_text(text) && text.trim().parse::<f64>().is_err();
        let word = first_rows(column, table.rows()).into_iter().find(|&row| is_word(&column.spelled(row)));
        let problem =
            if word.is_some() { "is not a number as the others are" } else { "is a number held as text" };
        let (row, name) = (word.unwrap_or(0), Formula::spell(&column.name));
        let advice = format!("store the column as numbers, or if it is a factor, write C({name})");
        Err(table.bad_cell(row, index, format!("{} {problem}; {advice}", quoted(&column.spelled(row)))))
    }

    fn distinct_values(&self, variable: &Variable) -> Result<Vec<(f64, u64)>> {
        let derivation =
            Derivation::new(&Design::default(), &scalar(variable), |name| self.find(name).map(Some))?;
        let values = Deriver::new(self, Before::Nothing).column(&derivation, None)?;
        let mut values =
            Vec::from_iter(values.iter().filter(|value| value.is_finite()).map(|&value| (value, 1)));
        tally(&mut values);
        Ok(values)
    }
}
