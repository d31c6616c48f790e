//! `rapidhmm filter`

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use rapidhmm::analysis::Stream;
use rapidhmm::{Block, Data, Error, Model};

use super::inputs::Inputs;
use crate::binding::{Binding, place_of, refusal};
use crate::dataset::{Parsed, ParsedBatch, Request, translate};
use crate::input::{Batch, Source, Table};
use crate::output::{Rows, probability_names};

/// Give each row its state probabilities from the past alone, as the rows arrive
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rapidhmm filter model.json flow.csv
  tail -n +1 -f sensor.csv | rapidhmm filter model.json -")]
pub struct Filter {
    #[command(flatten)]
    inputs: Inputs,
}

impl Filter {
    pub fn run(self) -> Result<()> {
        let mut output = self.inputs.destination()?;
        let (model, source) = self.inputs.open_with(Source::open_live)?;
        let binding = Binding::new(&model, &source, &self.inputs.matching)?;
        let added = std::iter::once("state".into()).chain(probability_names(model.states()));
        output.write(Rows::header(&source.table.names, added))?;

        let (table, fresh) = (&source.table, model.stream(0)?);
        let mut follower = Follower { model: &model, table, binding, fresh, streams: HashMap::new() };
        for batch in source.batches(|_| true)? {
            output.write(
                batch.and_then(|batch| follower.answer(&*batch)).with_context(|| source.name.clone())?,
            )?;
        }
        output.commit()
    }
}

/// Keeps a stream for each sequence that has begun.
struct Follower<'a> {
    model: &'a Model,
    table: &'a Table,
    binding: Binding,
    fresh: Stream,
    streams: HashMap<String, Stream>,
}

impl Follower<'_> {
    fn answer(&mut self, batch: &dyn Batch) -> Result<Rows> {
        let filtered = self.advance(batch)?;
        let (mut rows, mut filtered) = (Rows::default(), filtered.chunks(self.model.states()));
        batch.rows(&mut |_, cells| {
            let probabilities = filtered.next().unwrap_or_default();
            let likeliest = probabilities.iter().enumerate().rev().max_by(|a, b| a.1.total_cmp(b.1));
            rows.echo(self.table, cells);
            rows.integer(likeliest.map_or(0, |(state, _)| state));
            rows.numbers(probabilities);
            rows.end_row();
            Ok(())
        })?;
        Ok(rows)
    }

    fn advance(&mut self, batch: &dyn Batch) -> Result<Vec<f64>> {
        let Self { table, binding, fresh, streams, .. } = self;
        let ParsedBatch { rows, mut fields, mut groups } = ParsedBatch::new(batch, table, &binding.requests)?;
        for (index, field) in fields.iter_mut().enumerate() {
            match binding.codes(index, &std::mem::take(&mut field.dictionary).into_names()) {
                Ok(codes) => translate(&mut field.codes, &codes),
                Err(unseen) => {
                    let row = field.codes.iter().position(|&code| code as usize == unseen).unwrap_or(0);
                    return Err(table.bad_row(batch, row, binding.requests[index].columns()[0], |cell| {
                        binding.unseen(index, cell)
                    }));
                }
            }
        }

        // Without a group column, all rows belong to one sequence with no name.
        groups.codes.resize(rows, 0);
        let (names, mut filtered, mut start) = (groups.dictionary.into_names(), Vec::new(), 0);
        for run in groups.codes.chunk_by(|a, b| a == b) {
            let name = names.get(run[0] as usize).cloned().unwrap_or_default();
            let stream = streams.entry(name).or_insert_with(|| fresh.clone());
            let blocks = fields
                .iter()
                .zip(&binding.requests)
                .map(|(field, request)| block(field, request, start, run.len()));
            let data = Data::new(blocks.collect::<Result<Vec<_>, _>>()?)?;
            filtered.extend(stream.update(&data).map_err(|error| match error {
                Error::Observation { row, column, expected, .. } => {
                    let column = place_of(&binding.requests, column).unwrap_or(0);
                    table.bad_row(batch, start + row, column, |cell| refusal(table, cell, &expected))
                }
                other => anyhow!(other),
            })?);
            start += run.len();
        }
        Ok(filtered)
    }
}

fn block<'a>(field: &'a Parsed, request: &Request, start: usize, rows: usize) -> rapidhmm::Result<Block<'a>> {
    match request {
        Request::Numbers(columns) => {
            Block::matrix(&field.numbers[start * columns.len()..][..rows * columns.len()], columns.len())
        }
        _ => Ok(Block::column(&field.codes[start..][..rows]).with_missing(-1.0)),
    }
}
