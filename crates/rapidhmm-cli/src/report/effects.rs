//! The model along each of its covariates, with confidence bands.

use rapidhmm::Role;
use rapidhmm::analysis::{Band, Effects};
use rapidhmm_table::{Sweep, source_columns};

use super::chart::{Axis, Chart, extent, state_class};
use super::page::Section;
use super::subject::{MOST_DRAWN, Subject};
use crate::terminal::list;

/// With more states than this, only the probabilities of staying are drawn.
const MOST_ORIGINS: usize = 4;

/// There is none for a model without covariates.
pub fn section(subject: &Subject) -> Option<Section> {
    let Subject { model, data, dataset, .. } = subject;
    let mut sources = source_columns(model, dataset.reading.schema());
    if sources.is_empty() {
        return None;
    }
    let hidden = sources.split_off(sources.len().min(MOST_DRAWN));
    let found = || -> Result<_, String> {
        subject.check_errors_are_quick()?;
        let sweeps = sources.iter().map(|source| dataset.reading.sweep(model, source, &[]));
        let sweeps = sweeps.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
        let grids: Vec<_> = sweeps.iter().map(|sweep| sweep.grid.clone()).collect();
        Ok((model.effects_by(data, &grids, 0.95, subject.errors).map_err(|error| error.to_string())?, sweeps))
    };
    let (effects, sweeps) = match found() {
        Ok(found) => found,
        Err(reason) => {
            return Some(Section::new("effects", "Effects", format!("There are no plots: {reason}.")));
        }
    };

    let mut text = String::from(
        "The model along each covariate, with pointwise 95% confidence bands, which hold only if it was fitted to \
         these data.",
    );
    let held = sources
        .iter()
        .chain(&hidden)
        .filter_map(|source| sweeps.iter().flat_map(|sweep| &sweep.held).find(|(name, _)| name == source));
    let held: Vec<_> = held.map(|(name, setting)| format!("{name} = {setting}")).collect();
    if !held.is_empty() {
        text += &format!(" The others are held at {}.", held.join(", "));
    }
    if let Some((_, elapsed)) = sweeps[0].held.last().filter(|_| model.transitions.is_continuous()) {
        text += &format!(" The moves are those over the median gap between rows, {elapsed}.");
    }
    if !hidden.is_empty() {
        text += &format!(" Not drawn: {}.", list(hidden));
    }
    let each = sources.iter().zip(&sweeps).zip(&effects);
    let charts = each.flat_map(|((name, sweep), effects)| Along { subject, name, sweep }.charts(effects));
    Some(Section { charts: charts.collect(), ..Section::new("effects", "Effects", text) })
}

/// The charts along one source.
struct Along<'a> {
    subject: &'a Subject<'a>,
    name: &'a str,
    sweep: &'a Sweep,
}

impl Along<'_> {
    /// Those of the parts of the model that depend on the source.
    fn charts(&self, effects: &Effects) -> Vec<Chart> {
        let (Subject { model, states, series, .. }, mut charts) = (self.subject, Vec::new());
        let (count, depends) = (model.states(), |role: Role| self.sweep.roles.contains(&role));
        let by_state = |place: &dyn Fn(usize) -> usize| -> Vec<_> {
            states.iter().map(|&state| (format!("state {state}"), state, place(state))).collect()
        };
        if depends(Role::Transition) {
            let title = match self.sweep.grid.rows_per_point {
                Some(_) => "Probability of each state through the cycle",
                None => "Long-run probability of each state",
            };
            // A state that is never left has it all in the long run.
            if (0..count)
                .all(|origin| model.transitions.moves().targets(origin).any(|target| target != origin))
            {
                charts.push(self.chart(title.into(), &effects.occupancy, by_state(&|state| state)));
            }
            for origin in (0..count).filter(|_| count <= MOST_ORIGINS) {
                let targets = model.transitions.moves().targets(origin).filter(|&target| target != origin);
                let lines: Vec<_> =
                    targets.map(|to| (format!("to state {to}"), to, origin * count + to)).collect();
                if !lines.is_empty() {
                    charts.push(self.chart(
                        format!("Moves from state {origin}"),
                        &effects.transitions,
                        lines,
                    ));
                }
            }
            if count > MOST_ORIGINS {
                let lines = by_state(&|state| state * count + state);
                charts.push(self.chart("Probability of staying".into(), &effects.transitions, lines));
            }
        }
        if depends(Role::Start) {
            charts.push(self.chart(
                "Probability of starting".into(),
                &effects.start,
                by_state(&|state| state),
            ));
        }
        for (column, series) in series.iter().enumerate() {
            let observed = &series.observed;
            match (&effects.probabilities[column], &effects.means[column]) {
                _ if !depends(Role::Covariate(observed.emission)) => {}
                (Some(band), _) => {
                    // Of two symbols, the second says it all.
                    let symbols = observed.support.symbols().unwrap_or(0);
                    for symbol in (usize::from(symbols == 2)..symbols).take(MOST_DRAWN) {
                        let title = format!("{}: probability of {}", observed.name, observed.symbol(symbol));
                        charts.push(self.chart(title, band, by_state(&|state| state * symbols + symbol)));
                    }
                }
                (None, Some(band)) => {
                    charts.push(self.chart(
                        format!("{}: mean", observed.name),
                        band,
                        by_state(&|state| state),
                    ));
                }
                (None, None) => {}
            }
        }
        charts
    }

    /// Each line has a name, the state whose colour it takes, and its place within each point of the band.
    fn chart(&self, title: String, band: &Band, lines: Vec<(String, usize, usize)>) -> Chart {
        let Sweep { values, levels, .. } = self.sweep;
        let stride = band.estimate.len() / values.len();
        let along =
            |table: &[f64], place: usize| Vec::from_iter(table[place..].iter().copied().step_by(stride));
        let range = |tables: &[&[f64]]| {
            let all = tables.iter().flat_map(|table| lines.iter().flat_map(|line| along(table, line.2)));
            extent(all.filter(|value| value.is_finite())).unwrap_or(0.0..1.0)
        };
        // A band that is far wider than the lines is cut off, so that it does not flatten them.
        let (inner, outer) = (range(&[&band.estimate]), range(&[&band.estimate, &band.lower, &band.upper]));
        let room = 5.0 * (inner.end - inner.start).max(inner.end.abs());
        let y = Axis::numeric(outer.start.max(inner.start - room)..outer.end.min(inner.end + room));
        let x = match levels.len() {
            0 => Axis::numeric(values[0]..values[values.len() - 1]),
            count => {
                let ticks = values.iter().copied().zip(levels.iter().cloned());
                Axis::bare(-0.5..count as f64 - 0.5).with_ticks(ticks.step_by(count.div_ceil(MOST_DRAWN)))
            }
        };
        let mut chart = Chart::new(title, "half", x.titled(self.name), y);
        for (index, (name, state, place)) in lines.iter().enumerate() {
            // A factor's lines stand side by side, as a short stroke at each level.
            let width = 0.7 / lines.len() as f64;
            let left = index as f64 * width - 0.35;
            let points = |table: &[f64]| -> Vec<_> {
                let pairs = values.iter().copied().zip(along(table, *place));
                let stroke = |(x, y)| [(x + left, y), (x + left + 0.8 * width, y), (x, f64::NAN)];
                if levels.is_empty() { pairs.collect() } else { pairs.flat_map(stroke).collect() }
            };
            chart.band(&state_class(*state), &points(&band.lower), &points(&band.upper));
            chart.named_line(name, &state_class(*state), points(&band.estimate));
        }
        chart
    }
}
