//! Finds a model's columns in a table.

mod bound;

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail};
use rapidhmm::{Model, Role, Support};

pub use self::bound::{Bound, place_of, refusal};
use crate::dataset::{Dataset, Field, Request};
use crate::input::{Cell, Source, canonical, quoted};
use crate::terminal::{count, list};

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Matching the model")]
pub struct MatchOptions {
    /// The columns to read, in the model's order [default: those that the model names]
    #[arg(short, long, value_name = "A,B", value_delimiter = ',')]
    columns: Vec<String>,

    /// Take a symbol that the model has never seen as missing
    #[arg(long)]
    allow_unseen: bool,
}

impl MatchOptions {
    pub fn expected_names<'a>(&'a self, model: &'a Model) -> Vec<&'a str> {
        match self.columns.is_empty() {
            true => model.columns().iter().filter_map(|column| column.name).collect(),
            false => self.columns.iter().map(String::as_str).collect(),
        }
    }
}

/// Which columns of a table stand for a model's.
pub struct Binding {
    pub requests: Vec<Request>,
    /// For each request, the model's symbols, if it has any.
    vocabularies: Vec<Vec<String>>,
    allow_unseen: bool,
}

impl Binding {
    pub fn new(model: &Model, source: &Source, options: &MatchOptions) -> Result<Self> {
        let mut places = locate(model, source, options).with_context(|| source.name.clone())?.into_iter();
        let mut binding =
            Self { requests: Vec::new(), vocabularies: Vec::new(), allow_unseen: options.allow_unseen };
        for run in model.columns().chunk_by(|a, b| a.role == b.role) {
            let places: Vec<_> = places.by_ref().take(run.len()).collect();
            let symbols = match (run[0].role, run[0].support) {
                (Role::Observed(index), _) if !model.emissions[index].symbols().is_empty() => {
                    model.emissions[index].symbols().to_vec()
                }
                (_, Support::Symbol(4)) if source.is_fasta() => {
                    ["A", "C", "G", "T"].map(String::from).to_vec()
                }
                _ => Vec::new(),
            };
            let requests = if symbols.is_empty() {
                vec![Request::Numbers(places)]
            } else {
                places.into_iter().map(Request::Symbols).collect()
            };
            binding.requests.extend(requests);
            binding.vocabularies.resize(binding.requests.len(), symbols);
        }
        Ok(binding)
    }

    /// Reads the whole file. `extra` is read too, and the model does not see it.
    pub fn load<'a>(&self, source: &'a Source, extra: Option<Request>) -> Result<Bound<'a>> {
        let mut dataset = Dataset::load(source, self.requests.iter().cloned().chain(extra).collect())?;
        for (index, request) in self.requests.iter().enumerate() {
            let Field::Symbols(symbols) = &mut dataset.fields[index] else { continue };
            match self.codes(index, &symbols.names) {
                Ok(codes) => symbols.recode(&codes),
                Err(unseen) => {
                    let block = symbols.block();
                    let row = (0..block.rows()).find(|&row| block.get(row, 0) == unseen as f64).unwrap_or(0);
                    return Err(dataset.bad_value(row, request.columns()[0], |cell| self.unseen(index, cell)));
                }
            }
        }
        Ok(Bound { dataset, labels: None })
    }

    /// The model's code for each of the names found for a request, or the index of one that it lacks.
    pub fn codes(&self, request: usize, names: &[String]) -> Result<Vec<i32>, usize> {
        let vocabulary = || self.vocabularies[request].iter().zip(0..);
        let exact: HashMap<_, _> = vocabulary().collect();
        let loose: HashMap<_, _> = vocabulary().map(|(symbol, code)| (essence(symbol), code)).collect();
        let code = |name: &String| exact.get(name).or_else(|| loose.get(&essence(name))).copied();
        names
            .iter()
            .enumerate()
            .map(|(index, name)| code(name).or(self.allow_unseen.then_some(-1)).ok_or(index))
            .collect()
    }

    pub fn unseen(&self, request: usize, cell: Cell) -> String {
        let known = list(self.vocabularies[request].iter().map(|symbol| quoted(symbol)));
        format!(
            "{} is not one of the model's symbols ({known}); correct it, or add --allow-unseen",
            quoted(&cell.text())
        )
    }
}

/// What is left of a symbol that has been through other programs: 1.0 is 1, TRUE is True, `'=x` is `=x`, and an
/// accent is the same however it is stored.
fn essence(symbol: &str) -> String {
    let symbol = &*canonical(symbol.trim().into());
    match symbol.parse::<f64>() {
        Ok(number) if number.abs() < 1e15 => number.to_string(),
        _ if ["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(symbol)) => symbol.to_lowercase(),
        _ => symbol
            .strip_prefix('\'')
            .filter(|rest| rest.starts_with(['=', '+', '-', '@']))
            .unwrap_or(symbol)
            .into(),
    }
}

/// The table's column for each of the model's: by name, or by order where either side has no names.
fn locate(model: &Model, source: &Source, options: &MatchOptions) -> Result<Vec<usize>> {
    let (table, needed) = (&source.table, model.columns().len());
    let names = options.expected_names(model);
    let by_name = || names.iter().map(|name| table.find(name)).collect::<Result<Vec<_>>>();
    if !options.columns.is_empty() {
        if names.len() != needed {
            bail!("the model reads {}, but --columns names {}", count(needed, "column"), names.len());
        }
        return by_name();
    }
    if names.len() == needed && !source.is_fasta() && (table.has_header || by_name().is_ok()) {
        return by_name().map_err(|error| anyhow!("{error}; name those to read with --columns"));
    }
    let choices = [
        table.observed_columns(),
        (0..table.names.len()).filter(|&column| table.group != Some(column)).collect(),
    ];
    choices.into_iter().find(|columns| columns.len() == needed).with_context(|| {
        let all = table.list(0..table.names.len());
        format!("the model reads {}; choose from {all} with --columns", count(needed, "column"))
    })
}
