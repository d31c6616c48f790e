//! `rapidhmm filter`

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use rapidhmm::analysis::Stream;
use rapidhmm::{Block, Data, Error};

use super::inputs::Inputs;
use crate::binding::{Binding, place_of, refusal};
use crate::dataset::{Parsed, ParsedBatch, Request, translate};
use crate::input::{Batch, Source, Table};
use crate::output::{Destination, Rows};
use crate::saved::StateNames;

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
        let (model, states, source) = self.inputs.open_with(Source::open_live)?;
        let binding = Binding::new(&model, &source, &self.inputs.matching)?;
        let added = std::iter::once("state".into()).chain(states.probability_columns());
        output.write(Rows::header(&source.table.names, added))?;

        let (table, fresh) = (&source.table, model.stream(0)?);
        let mut follower = Follower { table, states, binding, fresh, streams: HashMap::new() };
        for batch in source.batches(|_| true)? {
            batch
                .and_then(|batch| follower.answer(&*batch, &mut output))
                .with_context(|| source.name.clone())?;
        }
        output.commit()
    }
}

/// Keeps a stream for each sequence that has begun.
struct Follower<'a> {
    table: &'a Table,
    states: StateNames,
    binding: Binding,
    fresh: Stream,
    streams: HashMap<String, Stream>,
}

impl Follower<'_> {
    fn answer(&mut self, batch: &dyn Batch, output: &mut Destination) -> Result<()> {
        let ParsedBatch { rows, mut fields, mut groups } =
            ParsedBatch::new(batch, self.table, &self.binding.requests)?;
        self.encode_symbols(batch, &mut fields)?;

        // Without a group column, all rows belong to one sequence with no name.
        groups.codes.resize(rows, 0);
        let (names, width) = (groups.dictionary.into_names(), self.fresh.model().states());
        let (mut filtered, mut start) = (Vec::with_capacity(rows * width), 0);
        for run in groups.codes.chunk_by(|a, b| a == b) {
            let name = names.get(run[0] as usize).cloned().unwrap_or_default();
            filtered.extend(self.advance(name, batch, &fields, start, run.len())?);
            start += run.len();
        }
        let (lines, _) = Rows::echo(self.table, batch, |lines, row| {
            let probabilities = &filtered[row * width..][..width];
            let likeliest = probabilities.iter().enumerate().rev().max_by(|a, b| a.1.total_cmp(b.1));
            self.states.write(lines, likeliest.map_or(0, |(state, _)| state));
            lines.numbers(probabilities);
            Ok(())
        })?;
        output.write(lines)
    }

    fn encode_symbols(&self, batch: &dyn Batch, fields: &mut [Parsed]) -> Result<()> {
        for (index, field) in fields.iter_mut().enumerate() {
            match self.binding.codes(index, &std::mem::take(&mut field.dictionary).into_names()) {
                Ok(codes) => translate(&mut field.codes, &codes),
                Err(unseen) => {
                    let row = field.codes.iter().position(|&code| code as usize == unseen).unwrap_or(0);
                    let column = self.binding.requests[index].columns()[0];
                    return Err(self
                        .table
                        .bad_row(batch, row, column, |cell| self.binding.unseen(index, cell)));
                }
            }
        }
        Ok(())
    }

    /// Takes some rows of the batch into the stream of the sequence with this name.
    fn advance(
        &mut self,
        name: String,
        batch: &dyn Batch,
        fields: &[Parsed],
        start: usize,
        rows: usize,
    ) -> Result<Vec<f64>> {
        let Self { table, binding, fresh, streams, .. } = self;
        let blocks = fields.iter().zip(&binding.requests).map(|(field, request)| match request {
            Request::Numbers(columns) => {
                Block::matrix(&field.numbers[start * columns.len()..][..rows * columns.len()], columns.len())
            }
            _ => Ok(Block::column(&field.codes[start..][..rows]).with_missing(-1.0)),
        });
        let data = Data::new(blocks.collect::<Result<Vec<_>, _>>()?)?;
        streams.entry(name).or_insert_with(|| fresh.clone()).update(&data).map_err(|error| match error {
            Error::Observation { row, column, expected, .. } => {
                let column = place_of(&binding.requests, column).unwrap_or(0);
                table.bad_row(batch, start + row, column, |cell| refusal(table, cell, &expected))
            }
            other => anyhow!(other),
        })
    }
}
