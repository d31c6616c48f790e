//! Which columns a fit models when the user does not say, and with which families.

use foldhash::HashSet;
use rapidhmm::Result;

use crate::symbols::{MissingCodes, first_rows, merge_lookalikes, note_dna, note_twins, symbols_of};
use crate::time::{Candidates, kind_of};
use crate::wording::{quoted, quoted_list, shell_word};
use crate::{Note, Reading, Rest, Schema, Table, Text, TimeKind, Values, refuse};

/// The families whose one distribution covers several columns together.
const JOINT_FAMILIES: [&str; 4] = ["gaussian", "gaussian-mixture", "multinomial", "multivariate-t"];

/// How many of a column's distinct texts show whether it holds numbers.
const STUDIED_TEXTS: usize = 1000;
/// Fewer distinct numbers than this, beside some words, are taken as grades or answers.
const MOST_GRADES: usize = 20;

/// One emission of a model that is yet to be built.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// The name of its family, as in a model file.
    pub family: String,
    /// The columns that it describes.
    pub columns: Vec<usize>,
    /// The text of each symbol, if it has symbols.
    pub symbols: Vec<String>,
}

/// Why a model could learn nothing from a column, if that is so.
fn reason_to_leave_out(table: &Table, index: usize, schema: &Schema) -> Option<String> {
    let (column, rows) = (&table.columns[index], table.rows());
    let missing = MissingCodes::new(schema, &[&column.name]);
    let is_missing_entry: Vec<_> = match &column.values {
        Values::Other(what) => return Some(format!("it holds {what}")),
        Values::Times(_) => return Some("it holds times".into()),
        Values::Text(text) => text.dictionary.iter().map(|entry| missing.has_text(entry)).collect(),
        _ => Vec::new(),
    };
    let is_present = |&(row, key): &(usize, i64)| match column.values {
        Values::Text(_) => !is_missing_entry[key as usize],
        _ => !missing.numbers.contains(&column.number(row)),
    };
    let keys =
        || (0..rows).filter_map(|row| Some((row, column.key(row)?))).filter(is_present).map(|(_, key)| key);
    let Some(first) = keys().next() else { return Some("it has no values".into()) };
    if keys().all(|key| key == first) {
        return Some("it has only one value".into());
    }
    let Values::Text(text) = &column.values else { return None };
    if mostly_numbers(text).is_some_and(|numbers| numbers.iter().any(|number| number.fract() != 0.0)) {
        return None;
    }
    // Counting stops as soon as it shows that the text is common and repeats.
    let filled = keys().take(text.dictionary.len().max(rows / 10) + 1).count();
    if 10 * filled < rows {
        Some("its text is rarely there".into())
    } else {
        let never_repeats = filled <= text.dictionary.len() && keys().collect::<HashSet<_>>().len() == filled;
        (filled >= 20 && never_repeats).then(|| "its text never repeats".into())
    }
}

/// The numbers that the first texts of a column spell, if nearly all do and they are too many to be a few grades.
pub(crate) fn mostly_numbers(text: &Text) -> Option<Vec<f64>> {
    let first = &text.dictionary[..text.dictionary.len().min(STUDIED_TEXTS)];
    let numbers: Vec<_> = first.iter().filter_map(|entry| spelled_number(entry)).collect();
    (!text.is_ordered && numbers.len() >= MOST_GRADES && 5 * numbers.len() >= 4 * first.len())
        .then_some(numbers)
}

fn spelled_number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

impl Reading<'_> {
    /// Fails if a column that would be categorical by default holds measurements as text, as it does when one bad
    /// cell has kept another program from reading its numbers. Whole numbers throughout may be codes, and pass.
    fn check_symbols(&self, index: usize) -> Result<()> {
        let (table, column) = (self.table(), &self.table().columns[index]);
        let Values::Text(text) = &column.values else { return Ok(()) };
        let Some(numbers) = mostly_numbers(text) else { return Ok(()) };
        let missing = MissingCodes::new(self.schema(), &[&column.name]);
        let is_word = |entry: &str| !missing.has_text(entry) && spelled_number(entry).is_none();
        let word = first_rows(column, table.rows()).into_iter().find(|&row| is_word(&column.spelled(row)));
        let as_symbols = table.front_end.choose(
            "give it the family Categorical".into(),
            format!("add --family {}=categorical", shell_word(&column.name)),
        );
        let way_out = format!("store the column as numbers, or if it does hold symbols, {as_symbols}");
        if let Some(row) = word {
            let problem =
                format!("{} is not a number as the others are; {way_out}", quoted(&column.spelled(row)));
            return Err(table.bad_cell(row, index, problem));
        }
        if numbers.iter().any(|number| number.fract() != 0.0) {
            refuse!("{} holds numbers as text; {way_out}", table.title(&[index]));
        }
        Ok(())
    }

    /// Sets apart the columns that have to do with time, and finds the model's columns among the others.
    pub(crate) fn choose_columns(&mut self) -> Result<Candidates> {
        let Self { table, request, .. } = &*self;
        let spare = self.roles.spare(table);
        let is_modelled_anyway = |column: usize| {
            let column = &table.columns[column];
            (request.as_given || request.rest == Rest::All && !column.is_index)
                && matches!(kind_of(column), None | Some(TimeKind::Duration))
        };
        let studied: Vec<_> = spare.iter().copied().filter(|&column| !is_modelled_anyway(column)).collect();
        let mut candidates = Candidates::find(table, &self.grouping, &studied);
        let others = |candidates: &Candidates| {
            let mut is_taken = vec![false; table.columns.len()];
            candidates.columns().into_iter().for_each(|column| is_taken[column] = true);
            Vec::from_iter(
                spare.iter().copied().filter(|&column| !is_taken[column] && !table.columns[column].is_index),
            )
        };
        let has_use = |&column: &usize| reason_to_leave_out(table, column, &self.schema).is_none();

        let mut rest = others(&candidates);
        if request.rest == Rest::Chosen {
            if !rest.iter().any(has_use) && self.roles.read.is_empty() {
                candidates.release_numbers(table, rest.is_empty());
                rest = others(&candidates);
            }
            // A table's only column is its data, even if it never varies or never repeats.
            let is_only_column = table.columns.iter().filter(|column| !column.is_index).count() == 1;
            rest.retain(|&column| match reason_to_leave_out(table, column, &self.schema) {
                Some(reason) if !is_only_column => {
                    self.note_unmodelled(format!("{} is left out, since {reason}", table.title(&[column])));
                    false
                }
                _ => true,
            });
        }
        if !self.roles.is_located {
            self.roles.locate_among(&self.table, &self.request, &rest)?;
        }
        let names = self.request.columns.iter().zip(&self.roles.read);
        self.aliases = names.filter_map(|(name, &column)| Some((name.clone()?, column))).collect();
        if self.request.rest != Rest::Unused {
            if rest.is_empty() && self.roles.read.is_empty() {
                refuse!(
                    "no column is left to model among {}, since each is constant, tells the time or has another use; {}",
                    quoted_list(self.table.columns()),
                    self.table.front_end.choose("name one in emissions", "choose with --columns")
                );
            }
            self.rest = rest;
        }
        Ok(candidates)
    }

    /// The emissions of these columns. A column has the family that `chosen` gives it, or else the `usual` one
    /// if it holds numbers. By default numbers are Gaussian, all together, and each other column is categorical.
    pub fn parts(
        &self,
        columns: &[usize],
        chosen: &[(usize, &str)],
        usual: Option<&str>,
    ) -> Result<Vec<Part>> {
        let (table, mut parts, mut names) = (self.table(), Vec::<Part>::new(), HashSet::default());
        for &index in columns {
            let column = &table.columns[index];
            if !names.insert(&column.name) {
                refuse!("the column name {} comes twice; give each column its own", quoted(&column.name));
            }
            let is_symbolic = column.is_symbolic();
            let own = chosen.iter().find(|choice| choice.0 == index).map(|choice| choice.1);
            let family = own.or(usual.filter(|&usual| !is_symbolic || usual == "bernoulli"));
            if family.is_none() {
                self.check_symbols(index)?;
            }
            let family = family.unwrap_or(if is_symbolic { "categorical" } else { "gaussian" });
            match parts.iter_mut().find(|part| part.family == family && JOINT_FAMILIES.contains(&family)) {
                Some(part) => part.columns.push(index),
                None => {
                    let has_symbols = family == "categorical" || (family == "bernoulli" && is_symbolic);
                    let symbols = if has_symbols { self.symbols(index)? } else { Vec::new() };
                    parts.push(Part { family: family.into(), columns: vec![index], symbols });
                }
            }
            let is_flag = |row| column.number(row).is_nan() || [0.0, 1.0].contains(&column.number(row));
            if (own, usual, is_symbolic) == (None, None, false) && (0..table.rows()).all(is_flag) {
                let name = quoted(&column.name);
                let advice = table
                    .front_end
                    .choose("the Bernoulli family".into(), format!("--family {name}=bernoulli"));
                self.note(Note::warning(format!(
                    "column {name} holds only 0 and 1, which suits {advice} better"
                )));
            }
        }
        Ok(parts)
    }

    /// Whether a column holds text or categories. As hmmlearn reads them, categories that are numbers are numbers.
    pub fn holds_text(&self, index: usize) -> bool {
        let Values::Text(text) = &self.table().columns[index].values else { return false };
        !(self.request.as_given
            && text.is_ordered
            && text.dictionary.iter().all(|entry| entry.parse::<f64>().is_ok()))
    }

    /// The symbols that a model of this column has. Declared categories keep their order. Other symbols are those
    /// that occur: first the numbers by value, and then the texts by their characters.
    pub fn symbols(&self, index: usize) -> Result<Vec<String>> {
        // More than any vocabulary. A column with more is likely one of identifiers.
        const MOST_SYMBOLS: usize = 2_000_000;
        let (table, column) = (self.table(), &self.table().columns[index]);
        let mut symbols =
            symbols_of(column, table.rows(), &MissingCodes::new(self.schema(), &[&column.name]), true);
        if !self.request.as_given && !matches!(column.values, Values::Text(Text { is_ordered: true, .. })) {
            merge_lookalikes(&mut symbols);
        }
        if symbols.len() > MOST_SYMBOLS {
            refuse!(
                "{} has over {MOST_SYMBOLS} different symbols; model the other columns",
                table.title(&[index])
            );
        }
        note_twins("symbols", &symbols)
            .into_iter()
            .chain(note_dna(&symbols))
            .for_each(|note| self.note(note));
        Ok(symbols)
    }
}
