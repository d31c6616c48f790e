//! A grid along one source of a model's covariates, with the others held at typical values.

use rapidhmm::analysis::Grid;
use rapidhmm::emission::Trials;
use rapidhmm::regression::NEW_LEVEL;
use rapidhmm::schema::Derived;
use rapidhmm::{Model, Result, Role, Sequences};

use crate::{Column, Design, Reading, Table, covariates_at, quoted, refuse, source_columns};

/// The points of a grid of numbers, and the most of one along a cycle.
const POINTS: usize = 101;
const MOST_CYCLE_POINTS: f64 = 1440.0;
/// A cycle of more rows than this turns so slowly that its points stand alone.
const MOST_CYCLE_ROWS: f64 = 1e6;
/// How far from the usual step a regular one may be, as a share of it.
const JITTER: f64 = 0.25;

/// What the time that the transitions of rates span is called among the sources that are held.
const ELAPSED: &str = "elapsed";

/// A value of a source of covariates.
#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    /// That of a column of numbers.
    Number(f64),
    /// A level of a factor.
    Level(String),
}

/// One source of a model's covariates along its range, and the others at one value each.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sweep {
    /// The source's value at each point. For a factor, it is the number of the level.
    pub values: Vec<f64>,
    /// Its levels, if it is a factor.
    pub levels: Vec<String>,
    /// The value of each other source.
    pub held: Vec<(String, Setting)>,
    /// The model's covariates at the points.
    pub grid: Grid,
    /// The parts of the model that depend on the source.
    pub roles: Vec<Role>,
}

impl Reading<'_> {
    /// A grid along the source of this `name`: the levels of a factor, one turn of a cycle, or else the range of the data.
    ///
    /// The other sources have the values `at`, or else their means and their commonest levels. If the source acts only
    /// through `cyclic` terms and advances in regular steps, the grid is a [cycle](Grid::cycle) of those steps. In
    /// continuous time, the transitions span the median gap, unless `at` has a value for "elapsed".
    pub fn sweep(&self, model: &Model, name: &str, at: &[(String, Setting)]) -> Result<Sweep> {
        let (design, sources) = (&self.schema().design, source_columns(model, self.schema()));
        if sources.is_empty() && !model.has_random_effects() {
            refuse!("the model has no covariates, and so no effects");
        }
        let is_elapsed = |held: &str| {
            held == ELAPSED
                && model.transitions.is_continuous()
                && !sources.iter().any(|source| source == held)
        };
        for asked in at.iter().map(|(name, _)| name.as_str()).filter(|held| !is_elapsed(held)).chain([name]) {
            if !sources.iter().any(|source| source == asked) {
                if design.random_levels.contains_key(asked) {
                    refuse!(
                        "effects are those of a level whose random({asked}) is zero; estimates gives each level's own"
                    );
                }
                let known =
                    Vec::from_iter(sources.iter().map(|source| quoted(source).to_string())).join(", ");
                refuse!("the model does not depend on a column {}; it depends on {known}", quoted(asked));
            }
        }
        if at.iter().any(|(held, _)| held == name) {
            refuse!("{} runs along the grid, so it cannot also be held at one value", quoted(name));
        }
        let covariates = model.columns().into_iter().filter(|one| !matches!(one.role, Role::Observed(_)));
        let (names, roles): (Vec<_>, Vec<_>) =
            covariates.filter_map(|one| Some((one.name?, one.role))).unzip();
        let is_fixed = |covariate: &str| design.factor_of(covariate).is_none();
        let reads = |one: &str| is_fixed(one) && design.reads(one).iter().any(|&(source, _)| source == name);
        let mut roles =
            Vec::from_iter(names.iter().zip(roles).filter(|(one, _)| reads(one)).map(|pair| pair.1));
        roles.dedup();

        let (levels, seen) = (levels_of(design, name).to_vec(), self.seen(design, name)?);
        let (values, rows_per_point) = match period(design, &names, name) {
            _ if !levels.is_empty() => ((0..levels.len()).map(|level| level as f64).collect(), None),
            Some(period) => along_cycle(&seen, self.sequences(), period),
            None => (along_range(&seen), None),
        };
        let (mut held, mut columns) = (Vec::new(), vec![(name, values.clone())]);
        for source in sources.iter().filter(|&source| source != name) {
            let levels = levels_of(design, source);
            let value = match at.iter().find(|(held, _)| held == source) {
                Some((_, setting)) => setting.coded(source, levels)?,
                None => self.typical(model, source, levels.len())?,
            };
            let level = levels.get(value as usize).cloned();
            held.push((source.clone(), level.map_or(Setting::Number(value), Setting::Level)));
            columns.push((source, vec![value; values.len()]));
        }
        let fixed = Vec::from_iter(names.iter().copied().filter(|name| is_fixed(name)));
        let mut covariates = self.covariates_of(&fixed, &columns)?;
        for place in (0..names.len()).filter(|&place| !is_fixed(names[place])) {
            covariates.insert(place, vec![NEW_LEVEL; values.len()]);
        }
        if model.transitions.is_continuous() {
            let given = at.iter().find(|(held, _)| is_elapsed(held));
            let elapsed =
                given.map_or_else(|| self.usual_gap(), |(held, setting)| setting.coded(held, &[]))?;
            held.push((ELAPSED.into(), Setting::Number(elapsed)));
            covariates.insert(names.len() - model.start.covariates().len(), vec![elapsed; values.len()]);
        }
        let grid = match rows_per_point {
            Some(rows) => Grid::cycle(covariates, rows),
            None => Grid::new(covariates),
        };
        Ok(Sweep { values, levels, held, grid, roles })
    }

    /// A source's value at each position, if it has any.
    fn seen(&self, design: &Design, source: &str) -> Result<Vec<f64>> {
        let values = self.source_values(design, source)?;
        if !values.iter().any(|value| value.is_finite()) {
            refuse!("column {} has no values", quoted(source));
        }
        Ok(values)
    }

    /// The mean of a source, or the number of the commonest of its `levels`. A number of trials is whole.
    fn typical(&self, model: &Model, source: &str, levels: usize) -> Result<f64> {
        let values = self.seen(&self.schema().design, source)?;
        let (mut counts, mut mean, mut total) = (vec![0.0; levels], 0.0, 0.0);
        for (sequence, rows) in self.sequences().iter().enumerate() {
            let weight = self.weights().map_or(1.0, |weights| weights[sequence]);
            for &value in values[rows].iter().filter(|value| value.is_finite() && weight > 0.0) {
                total += weight;
                mean += (value - mean) * (weight / total);
                counts.get_mut(value as usize).into_iter().for_each(|count| *count += weight);
            }
        }
        let commonest = (0..levels).rev().max_by(|&a, &b| f64::total_cmp(&counts[a], &counts[b]));
        let mut trials = model.emissions.iter().filter_map(|emission| emission.family().trials());
        let is_trials = trials.any(|trials| matches!(trials, Trials::Column(name) if name == source));
        Ok(commonest.map_or(if is_trials { mean.round() } else { mean }, |level| level as f64))
    }

    /// The covariates of these `names`, given the values of their sources. A factor has the numbers of its levels.
    fn covariates_of(&self, names: &[&str], sources: &[(&str, Vec<f64>)]) -> Result<Vec<Vec<f64>>> {
        let design = &self.schema().design;
        let forms = sources.iter().map(|(source, values)| {
            let (codes, levels) =
                (Vec::from_iter(values.iter().map(|&code| code as i32)), levels_of(design, source));
            // A factor of numbers stays numbers, since another term may use them as such.
            let numbers = codes.iter().map(|&code| levels.get(code as usize)?.parse::<f64>().ok());
            let is_text = self.find(source).is_ok_and(|column| self.table().columns()[column].is_symbolic());
            let numbers = if levels.is_empty() {
                Some(values.clone())
            } else {
                numbers.collect::<Option<Vec<_>>>().filter(|_| !is_text)
            };
            (*source, numbers, codes, levels)
        });
        let forms: Vec<_> = forms.collect();
        let columns = forms.iter().map(|(source, numbers, codes, levels)| match numbers {
            Some(numbers) => Column::numbers(*source, numbers),
            None => Column::text(*source, codes, levels),
        });
        let table = Table::new(columns.collect(), self.table().front_end)?;
        covariates_at(self.schema(), names, table.with_places(|_| "the grid".into()))
    }
}

impl Setting {
    /// The number, or the number of the level among those of a factor.
    fn coded(&self, source: &str, levels: &[String]) -> Result<f64> {
        let is_meant = |level: &String| match self {
            Self::Number(number) => level.parse() == Ok(*number),
            Self::Level(name) => level == name,
        };
        match (self, levels.iter().position(is_meant)) {
            (_, Some(level)) => Ok(level as f64),
            (&Self::Number(number), _) if levels.is_empty() && number.is_finite() => Ok(number),
            _ if levels.is_empty() => {
                refuse!("{} must be held at a finite number, not {self}", quoted(source))
            }
            _ => refuse!("{} has no level {self}; its levels are {}", quoted(source), levels.join(", ")),
        }
    }
}

impl std::fmt::Display for Setting {
    /// A number has about five digits.
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{}", format!("{number:.4e}").parse().unwrap_or(*number)),
            Self::Level(level) => f.write_str(level),
        }
    }
}

fn levels_of<'a>(design: &'a Design, source: &str) -> &'a [String] {
    design.levels.get(source).map_or(&[], Vec::as_slice)
}

/// The longest period of the `covariates` in a source, if they depend on it through cyclic terms alone.
fn period(design: &Design, covariates: &[&str], source: &str) -> Option<f64> {
    /// Zero if it does not read the source, and infinite if it never repeats.
    fn of(derived: &Derived, source: &str) -> f64 {
        fn is_plain(derived: &Derived, source: &str) -> bool {
            match derived {
                Derived::Lag(inner, _) => is_plain(inner, source),
                other => matches!(other, Derived::Column(name) if name == source),
            }
        }
        match derived {
            Derived::Sine(inner, period) | Derived::Cosine(inner, period) if is_plain(inner, source) => {
                *period
            }
            Derived::Product(factors) => factors.iter().map(|factor| of(factor, source)).fold(0.0, f64::max),
            Derived::Lag(inner, _) => of(inner, source),
            other if other.reads().iter().any(|&(name, _)| name == source) => f64::INFINITY,
            _ => 0.0,
        }
    }
    let each = covariates.iter().map(|&name| match design.columns.get(name) {
        Some(derived) => of(derived, source),
        None => of(&Derived::Column(name.into()), source),
    });
    Some(each.fold(0.0, f64::max)).filter(|period| period.is_normal())
}

fn extent(values: &[f64]) -> (f64, f64) {
    let finite = values.iter().filter(|value| value.is_finite());
    finite.fold((f64::MAX, f64::MIN), |(least, most), &value| (least.min(value), most.max(value)))
}

/// Evenly spaced points from the least value to the greatest. They are whole numbers if all the values are.
fn along_range(values: &[f64]) -> Vec<f64> {
    let ((least, most), are_whole) =
        (extent(values), values.iter().all(|x| !x.is_finite() || x.fract() == 0.0));
    let shares = (0..POINTS).map(|point| point as f64 / (POINTS - 1) as f64);
    let points = shares.map(|share| (least * (1.0 - share) + most * share).clamp(least, most));
    let mut points: Vec<_> = points.map(|point| if are_whole { point.round() } else { point }).collect();
    points.dedup();
    points
}

/// The points of one turn; and how many rows the chain spends at each, if the values advance in regular steps.
fn along_cycle(values: &[f64], sequences: &Sequences, period: f64) -> (Vec<f64>, Option<usize>) {
    let ((least, most), median) = (extent(values), |all: &mut [f64]| {
        (!all.is_empty()).then(|| *all.select_nth_unstable_by(all.len() / 2, f64::total_cmp).1)
    });
    let (mut steps, mut stays) = (Vec::new(), Vec::new());
    for rows in sequences.iter() {
        let runs: Vec<_> = values[rows].chunk_by(|a, b| a == b).collect();
        steps.extend(runs.windows(2).map(|pair| (pair[1][0] - pair[0][0]).rem_euclid(period)));
        stays.extend(runs.iter().map(|run| run.len() as f64));
    }
    steps.retain(|step| step.is_finite());
    let usual = median(&mut steps).zip(median(&mut stays)).filter(|&(usual, stay)| {
        let regular = steps.iter().filter(|&step| (step - usual).abs() <= JITTER * usual).count();
        3 * regular > 2 * steps.len() && usual <= period / 2.0 && period / usual * stay <= MOST_CYCLE_ROWS
    });
    let Some((step, stay)) = usual else {
        let first = if least < 0.0 && most - least <= period { least } else { 0.0 };
        return (
            (0..POINTS).map(|point| first + period * point as f64 / (POINTS - 1) as f64).collect(),
            None,
        );
    };
    // Neighbouring steps of a long cycle share a point.
    let merged = ((period / step).round() / MOST_CYCLE_POINTS).ceil();
    let points = (period / step / merged).round();
    let step = period / points;
    // The turn begins where the values do if they fill it, as hours from 1 to 24 do, and otherwise near zero.
    let fills_turn = (most - least + step - period).abs() < step / 2.0;
    let first = if fills_turn { least } else { least - step * (least / step + 1e-6).floor() };
    ((0..points as usize).map(|point| first + point as f64 * step).collect(), Some((stay * merged) as usize))
}
