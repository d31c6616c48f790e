//! `rapidhmm decode`

use std::fmt::Write;

use anyhow::Result;

use super::inputs::Inputs;
use crate::binding::Bound;
use crate::output::Destination;
use crate::saved::StateNames;
use crate::states::{Segment, StatePath, posteriors};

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

    /// Give one line for each stay in a state; BED for a FASTA file
    #[arg(short, long, conflicts_with = "probabilities")]
    segments: bool,

    #[command(flatten)]
    inputs: Inputs,
}

impl Decode {
    pub fn run(self) -> Result<()> {
        let mut output = self.inputs.destination()?;
        let (model, states, source) = self.inputs.open()?;
        let bound = self.inputs.bind(&model, &source, self.segments)?;
        let path = StatePath::decode(&model, &bound)?;
        let segments = path.segments(&bound.dataset.sequences.lengths);

        if self.segments && source.is_fasta() {
            write_bed(&mut output, &bound, segments)?;
        } else if self.segments {
            write_segments(&mut output, &bound, &states, segments)?;
        } else {
            let width = if self.probabilities { model.states() } else { 0 };
            let smoothed = self.probabilities.then(|| posteriors(&model, &bound)).transpose()?;
            let smoothed = smoothed.as_ref().map_or(&[][..], |(table, _)| table);
            let added = std::iter::once("state".into()).chain(states.probability_columns().take(width));
            let header = output.begin_like(&source.table)?.with_header(&source.table.names, added);
            output.write(header)?;
            bound.dataset.annotate(&mut output, 1 + width, |line, row| {
                states.write(line, path.get(row));
                line.numbers(&smoothed[row * width..][..width]);
            })?;
        }
        output.commit()
    }
}

/// BED counts from 0, and leaves the end out.
fn write_bed(output: &mut Destination, bound: &Bound, segments: impl Iterator<Item = Segment>) -> Result<()> {
    let mut lines = String::new();
    for Segment { sequence, origin, rows, state } in segments {
        let name = bound.dataset.sequences.name(sequence);
        writeln!(lines, "{name}\t{}\t{}\tstate_{state}", rows.start - origin, rows.end - origin)?;
        if lines.len() >= 1 << 16 {
            output.write(std::mem::take(&mut lines))?;
        }
    }
    output.write(lines)
}

/// Both ends are included. They are times if the table has a time axis, and else rows counted from 1.
fn write_segments(
    output: &mut Destination,
    bound: &Bound,
    states: &StateNames,
    segments: impl Iterator<Item = Segment>,
) -> Result<()> {
    let table = &bound.dataset.source.table;
    let group = table.group.map(|column| table.names[column].clone());
    let header = group.into_iter().chain(["start", "end", "rows", "state"].map(String::from));
    output.write_rows(table, header, segments, |line, Segment { sequence, origin, rows, state }| {
        if table.group.is_some() {
            line.text(bound.dataset.sequences.name(sequence));
        }
        for row in [rows.start, rows.end - 1] {
            match bound.captions() {
                Some(times) => line.text(times.get(row)),
                None => line.integer(row - origin + 1),
            }
        }
        line.integer(rows.len());
        states.write(line, state);
    })
}
