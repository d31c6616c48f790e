//! `rapidhmm decode`

use std::fmt::Write;

use anyhow::{Context, Result};
use rapidhmm_table::Purpose;

use super::inputs::{Inputs, Job};
use crate::dataset::Dataset;
use crate::output::Destination;
use crate::states::{Segment, StateNames, StatePath, posteriors};

/// Give each row its state, on the likeliest path
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rapidhmm decode model.json flow.csv -o states.csv
  rapidhmm decode model.json tracks.csv --group id --probabilities
  rapidhmm decode model.json genome.fasta --segments -o domains.bed")]
pub struct Decode {
    /// Add each state's probability, given all the data
    #[arg(short, long)]
    probabilities: bool,

    /// Give one line for each stay in a state; BED for a FASTA or BED file
    #[arg(short, long, conflicts_with = "probabilities")]
    segments: bool,

    #[command(flatten)]
    inputs: Inputs,
}

impl Decode {
    pub fn run(self) -> Result<()> {
        let mut output = self.inputs.destination()?;
        let job = self.inputs.open(Purpose::Decode)?;
        job.with_dataset(|dataset| self.write(&job, dataset, &mut output))?;
        output.commit()
    }

    fn write(
        &self,
        Job { model, states, source, .. }: &Job,
        dataset: &Dataset,
        output: &mut Destination,
    ) -> Result<()> {
        let path = StatePath::decode(model, dataset)?;
        let segments = path.segments(dataset.reading.sequences());
        if self.segments && (source.is_fasta() || source.interval.is_some()) {
            return write_bed(output, dataset, segments);
        } else if self.segments {
            return write_segments(output, dataset, states, segments);
        }
        let width = if self.probabilities { model.states() } else { 0 };
        let smoothed = self.probabilities.then(|| posteriors(model, dataset)).transpose()?;
        let smoothed = smoothed.as_ref().map_or(&[][..], |(table, _)| table);
        let added = states.columns().chain(states.probability_columns().take(width));
        let header = output.begin_like(&source.head)?.with_header(&source.head.names, added);
        output.write(header)?;
        dataset.annotate(output, 1 + width, |line, position| {
            states.write(line, path.get(position));
            line.numbers(&smoothed[position * width..][..width]);
        })
    }
}

/// BED counts from 0, and leaves the end out. A stay runs from the start of its first interval to the end of its last.
fn write_bed(
    output: &mut Destination,
    dataset: &Dataset,
    segments: impl Iterator<Item = Segment>,
) -> Result<()> {
    let interval = |columns: [usize; 2]| {
        dataset.captions(&columns, |cells| columns.map(|column| cells[column].text()).join("\t"))
    };
    let (intervals, mut lines) = (dataset.source.interval.map(interval).transpose()?, String::new());
    for Segment { sequence, origin, rows, state } in segments {
        let ends = intervals.as_ref().and_then(|intervals| {
            let [first, last] =
                [rows.start, rows.end - 1].map(|position| intervals.get(position).split_once('\t'));
            Some(format!("{}\t{}", first?.0, last?.1))
        });
        let ends = ends.unwrap_or_else(|| format!("{}\t{}", rows.start - origin, rows.end - origin));
        let name = dataset
            .reading
            .sequence_name(sequence)
            .context("segments are written as BED only by chromosome")?;
        writeln!(lines, "{name}\t{ends}\tstate_{state}")?;
        if lines.len() >= 1 << 16 {
            output.write(std::mem::take(&mut lines))?;
        }
    }
    output.write(lines)
}

/// Both ends are included. They are times if the table has a time axis, and else rows counted from 1.
fn write_segments(
    output: &mut Destination,
    dataset: &Dataset,
    states: &StateNames,
    segments: impl Iterator<Item = Segment>,
) -> Result<()> {
    let header = dataset
        .group_names()
        .into_iter()
        .chain(["start", "end", "rows"].map(String::from))
        .chain(states.columns());
    let times = dataset.time_captions()?;
    output.write_rows(
        &dataset.source.head,
        header,
        segments,
        |line, Segment { sequence, origin, rows, state }| {
            dataset.write_group(line, sequence);
            for position in [rows.start, rows.end - 1] {
                match &times {
                    Some(times) => line.text(times.get(position)),
                    None => line.integer(position - origin + 1),
                }
            }
            line.integer(rows.len());
            states.write(line, state);
        },
    )
}
