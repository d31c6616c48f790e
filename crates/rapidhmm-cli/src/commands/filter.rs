//! `rapidhmm filter`

use std::ops::Range;

use anyhow::{Result, anyhow};
use rapidhmm::analysis::Streams;
use rapidhmm::{Block, Data, Error};

use super::inputs::Inputs;
use crate::binding::{Binding, place_of, refusal};
use crate::dataset::{Dictionary, Extents, Parsed, ParsedBatch, Request, translate};
use crate::input::{Batch, Source, Table};
use crate::output::{Piece, Rows};
use crate::store::Store;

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
        let header = output.begin_like(&source.table)?.with_header(&source.table.names, added);
        output.write(header)?;

        let (table, width) = (&source.table, model.states());
        let answer = |lines: &mut Rows, filtered: &[f64], row: usize| {
            let probabilities = &filtered[row * width..][..width];
            let likeliest = probabilities.iter().enumerate().rev().max_by(|a, b| a.1.total_cmp(b.1));
            states.write(lines, likeliest.map_or(0, |(state, _)| state));
            lines.numbers(probabilities);
        };
        // The first row's past is then the whole file.
        if table.is_newest_first {
            let bound = binding.load(&source, None)?;
            let mut filtered = Store::zeroed(bound.dataset.rows() * width)?;
            bound.call(|data| model.filter_into(data, &mut filtered))?;
            bound.dataset.annotate(&mut output, 1 + width, |lines, row| answer(lines, &filtered, row))?;
            return output.commit();
        }

        let (mut names, mut extents) = (Dictionary::default(), Extents::default());
        let mut follower = Follower { table, binding: &binding, streams: model.streams()?, width };
        let batches = source.batches(|_| true)?.map(|batch| {
            let batch = batch?;
            let parsed = parse(&*batch, table, &binding, &mut names)?;
            extents.add(&parsed, &binding.requests);
            extents.check(table)?;
            let rows = parsed.rows;
            Ok(((batch, parsed), rows))
        });
        // Filtering has to go in order, but writing the numbers out takes longer, and any thread can do that.
        let jobs = batches.flat_map(|batch| Piece::split(batch, width)).map(|piece| {
            let piece = piece?;
            Ok((follower.advance(&*piece.batch.0, &piece.batch.1, piece.rows.clone())?, piece))
        });
        source.share(
            jobs,
            |(filtered, piece)| {
                piece.echo(table, &*piece.batch.0, |lines, row| answer(lines, &filtered, row))
            },
            |lines| output.write(lines),
        )?;
        output.commit()
    }
}

/// A batch's values, with the model's codes for its symbols, and its sequences numbered as in `names`.
fn parse(batch: &dyn Batch, table: &Table, binding: &Binding, names: &mut Dictionary) -> Result<ParsedBatch> {
    let mut parsed = ParsedBatch::new(batch, table, &binding.requests)?;
    for (index, field) in parsed.fields.iter_mut().enumerate() {
        match binding.codes(index, &std::mem::take(&mut field.dictionary).into_names()) {
            Ok(codes) => translate(&mut field.codes, &codes),
            Err(unseen) => {
                let row = field.codes.iter().position(|&code| code as usize == unseen).unwrap_or(0);
                let column = binding.requests[index].columns()[0];
                return Err(table.bad_row(batch, row, column, |cell| binding.unseen(index, cell)));
            }
        }
    }
    names.absorb(&parsed.groups.dictionary, &mut parsed.groups.codes);
    // Without a group column, all rows belong to one sequence.
    parsed.groups.codes.resize(parsed.rows, 0);
    Ok(parsed)
}

/// Keeps the state of each sequence that has begun.
struct Follower<'a> {
    table: &'a Table,
    binding: &'a Binding,
    streams: Streams,
    /// The number of states.
    width: usize,
}

impl Follower<'_> {
    /// The state probabilities of some rows of a batch. A call costs as much as dozens of rows, so each sequence's
    /// rows go together.
    fn advance(&mut self, batch: &dyn Batch, parsed: &ParsedBatch, rows: Range<usize>) -> Result<Vec<f64>> {
        let (sequences, requests) = (&parsed.groups.codes, &self.binding.requests);
        let (mut order, mut filtered): (Vec<_>, _) =
            (rows.clone().collect(), vec![0.0; rows.len() * self.width]);
        order.sort_by_key(|&row| sequences[row]);
        for run in order.chunk_by(|&a, &b| sequences[a] == sequences[b]) {
            let blocks =
                parsed.fields.iter().zip(requests).map(|(field, request)| gather(field, request, run));
            let data = Data::new(blocks.collect::<Result<Vec<_>, _>>()?)?;
            let answers =
                self.streams.update(sequences[run[0]] as usize, &data).map_err(|error| match error {
                    Error::Observation { row, column, expected, .. } => {
                        let column = place_of(requests, column).unwrap_or(0);
                        self.table
                            .bad_row(batch, run[row], column, |cell| refusal(self.table, cell, &expected))
                    }
                    other => anyhow!(other),
                })?;
            for (row, answer) in run.iter().zip(answers.chunks_exact(self.width)) {
                filtered[(row - rows.start) * self.width..][..self.width].copy_from_slice(answer);
            }
        }
        Ok(filtered)
    }
}

fn gather(field: &Parsed, request: &Request, rows: &[usize]) -> rapidhmm::Result<Block<'static>> {
    let Request::Numbers(columns) = request else {
        return Ok(
            Block::column(rows.iter().map(|&row| field.codes[row]).collect::<Vec<_>>()).with_missing(-1.0)
        );
    };
    let (width, mut values) = (columns.len(), Vec::with_capacity(rows.len() * columns.len()));
    rows.iter().for_each(|row| values.extend(field.numbers[row * width..][..width].iter().copied()));
    Block::matrix(values, width)
}
