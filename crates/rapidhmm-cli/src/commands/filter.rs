//! `rapidhmm filter`

use anyhow::{Context, Result, bail};
use rapidhmm::{AnyModel, Data};
use rapidhmm_table::store::Store;
use rapidhmm_table::{Follower, Purpose, RowOrder};

use super::inputs::{Inputs, Job};
use crate::dataset::column_uses;
use crate::output::{Destination, Echo, Rows};
use crate::read::Source;
use crate::states::{StateNames, likeliest};
use crate::terminal::note;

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
        let job = self.inputs.open_with(Purpose::Decode, true)?;
        if job.source.is_live() {
            let name = job.source.name.clone();
            follow(job, &mut output, &name)?;
        } else {
            job.with_dataset(|dataset| {
                let width = job.model.states();
                let mut filtered = Store::zeroed(dataset.rows() * width)?;
                dataset.call(|data| job.model.filter_into(data, &mut filtered))?;
                write_header(&job, &mut output)?;
                dataset.annotate(&mut output, 1 + width, |line, position| {
                    answer(line, &job.states, &filtered, position)
                })
            })?;
        }
        output.commit()
    }
}

fn write_header(Job { states, source, .. }: &Job, output: &mut Destination) -> Result<()> {
    let added = states.columns().chain(states.probability_columns());
    let header = output.begin_like(&source.head)?.with_header(&source.head.names, added);
    output.write(header)
}

/// Adds the likeliest state and the probabilities of one row of `filtered`.
fn answer(line: &mut Rows, states: &StateNames, filtered: &[f64], row: usize) {
    let probabilities = &filtered[row * states.0.len()..][..states.0.len()];
    states.write(line, likeliest(probabilities).unwrap_or(0));
    line.numbers(probabilities);
}

/// Takes in more rows of a sequence, by its number, and gives their state probabilities.
type Update = Box<dyn FnMut(usize, &Data) -> rapidhmm::Result<Vec<f64>>>;

fn streams(model: &AnyModel) -> Result<Update> {
    let Some(mixture) = model.mixture() else {
        let mut streams = model.layout().streams()?;
        return Ok(Box::new(move |sequence, rows| streams.update(sequence, rows)));
    };
    let (fresh, mut streams) = (mixture.stream()?, Vec::new());
    Ok(Box::new(move |sequence, rows| {
        streams.resize_with(streams.len().max(sequence + 1), || fresh.clone());
        streams[sequence].update(rows)
    }))
}

/// Answers each batch of a pipe as soon as it has arrived, and keeps the state of each sequence that has begun.
fn follow(mut job: Job, output: &mut Destination, name: &str) -> Result<()> {
    if matches!(job.request.told.order, Some(RowOrder::Time | RowOrder::Reversed)) {
        bail!(
            "a pipe is answered as it arrives, so its rows cannot be put in another order; name a file in its place"
        );
    }
    write_header(&job, output)?;
    let mut batches = job.source.live_batches()?.peekable();
    // The first batch may hold nothing but the header.
    while job.source.head.sample.is_empty()
        && let Some(Ok(batch)) = batches.peek()
    {
        job.source.sample_from(&**batch)?;
        batches.next_if(|_| job.source.head.sample.is_empty());
    }
    let Job { model, states, source, request, .. } = &job;
    let parser = source
        .parser(&request.schema(), column_uses(source, request, job.expectations()))
        .context(name.to_owned())?;
    let (mut follower, mut streams, width) =
        (Follower::new(model.layout(), request.clone()), streams(model)?, model.states());
    let mut told = std::collections::HashSet::new();
    let mut advance = |batch: &dyn crate::read::Batch| -> Result<()> {
        let loaded = Source::load_batch(&parser, batch)?;
        loaded.notes.iter().for_each(note);
        if loaded.rows == 0 {
            return Ok(());
        }
        let (read, mut filtered) = (follower.read(loaded.table()?)?, Store::zeroed(loaded.rows * width)?);
        let warnings = read.reading().notes().into_iter().filter(|note| note.is_warning);
        warnings.filter(|warning| told.len() < 10 && told.insert(warning.text.clone())).for_each(note);
        read.for_each_sequence(|sequence, data, rows| {
            for (row, answer) in rows.iter().zip(streams(sequence, data)?.chunks_exact(width)) {
                filtered[row * width..][..width].copy_from_slice(answer);
            }
            Ok(())
        })?;
        let echo = Echo::new(&loaded, read.reading().requested(), 1 + width);
        echo.pieces(0).try_for_each(|rows| {
            output.write(echo.lines(batch, rows, |line, row| answer(line, states, &filtered, row))?)
        })
    };
    batches.try_for_each(|batch| advance(&*batch?)).context(name.to_owned())
}
