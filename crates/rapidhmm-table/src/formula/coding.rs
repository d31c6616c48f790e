//! From the terms of a formula to named columns.
//!
//! A term with factors spans a block of columns for each subset of them, with each factor in the subset coded against
//! its first level. A term adds only the blocks that no earlier term has, so the columns have full rank. Two blocks that
//! differ by one factor are then written as one that has all its levels: `site:x` alone is a slope for each site.

use std::collections::BTreeMap;

use rapidhmm::Result;
use rapidhmm::limits::MAX_LEVELS;
use rapidhmm::regression::{Predictor, RandomTerm};
use rapidhmm::schema::{Derived, Expansion};

use super::{Effect, Formula, Survey, Term, Variable, spline};
use crate::{Covariates, Design, quoted, refuse};

/// More than any fit could estimate for each state. A factor with more levels is likely a column of identifiers.
const MOST_COLUMNS: usize = 2000;

/// A covariate's name and its definition.
type Named = (String, Derived);

/// The factors of a block by their places in the term, each with whether its first level is there too.
type Block = BTreeMap<usize, bool>;

/// The covariates that each formula stands for. Their definitions are added to the design.
///
/// Whatever the design holds already stays as it is, but for the levels of random terms, which are always those of
/// the survey. Without a survey of the data, every other column is taken to
/// hold numbers.
pub fn expand(
    design: &mut Design,
    formulas: &[Covariates],
    survey: Option<&Survey>,
) -> Result<Vec<Predictor>> {
    let mut read_as_they_are = Vec::new();
    let mut predictor = |written: &Covariates| {
        design.formulas.retain(|known| {
            survey.is_none() || known.written != *written || known.predictor.random.is_empty()
        });
        if let Some(known) = design.formulas.iter().find(|known| known.written == *written) {
            return Ok(known.predictor.clone());
        }
        let formula = Formula::new(written, survey.and_then(|survey| survey.names.as_deref()))?;
        let predictor = Coder { design, survey, formula: &formula }.predictor()?;
        read_as_they_are.extend(formula.sources());
        let is_evident = match written {
            Covariates::List(names) => predictor == Predictor::of(names),
            Covariates::Formula(text) => predictor == Predictor::of([text]) && Formula::spell(text) == *text,
        };
        if !is_evident {
            design.formulas.push(Expansion { written: written.clone(), predictor: predictor.clone() });
        }
        Ok(predictor)
    };
    let predictors = formulas.iter().map(&mut predictor).collect::<Result<_>>()?;
    match read_as_they_are.iter().find(|&name| design.columns.contains_key(name)) {
        Some(name) => refuse!("{} is the name of both a column and a term; rename the column", quoted(name)),
        None => Ok(predictors),
    }
}

/// The definition of a variable that is one number in each row.
pub(super) fn scalar(variable: &Variable) -> Derived {
    let value = Derived::Column(variable.source().into());
    Vec::from_iter(variable.chain()).into_iter().rfold(value, |value, step| match *step {
        Variable::Log(_) => Derived::Log(value.into()),
        Variable::Lag(_, rows) => Derived::Lag(value.into(), rows),
        _ => value,
    })
}

struct Coder<'a> {
    design: &'a mut Design,
    survey: Option<&'a Survey>,
    formula: &'a Formula,
}

impl Coder<'_> {
    fn predictor(&mut self) -> Result<Predictor> {
        let intercept = Term { variables: Vec::new(), effect: Effect::Own };
        let (mut predictor, mut spanned) = (Predictor::default(), vec![intercept]);
        for term in &self.formula.terms {
            let columns = match (term.effect, &term.variables[..]) {
                (Effect::Offset, [variable]) => vec![(variable.to_string(), scalar(variable))],
                (Effect::Random { is_shared }, [variable]) => {
                    predictor
                        .random
                        .push(RandomTerm { shared: is_shared, ..self.random_term(variable.source())? });
                    continue;
                }
                _ => self.columns(term, &mut spanned)?,
            };
            for (name, definition) in columns {
                let names = match term.effect {
                    Effect::Shared => &mut predictor.shared,
                    Effect::Offset => &mut predictor.offsets,
                    _ => &mut predictor.covariates,
                };
                self.define(&name, definition)?;
                if !names.contains(&name) {
                    names.push(name);
                }
            }
            if !self.formula.is_list {
                check_size(predictor.columns().count(), term)?;
            }
        }
        Ok(predictor)
    }

    /// Adds a covariate to the design, unless it is a column of the table as it stands.
    fn define(&mut self, name: &str, definition: Derived) -> Result<()> {
        if !matches!(definition, Derived::Column(_))
            && *self.design.columns.entry(name.into()).or_insert_with(|| definition.clone()) != definition
        {
            refuse!("two different terms are called {}; rename the columns in them", quoted(name));
        }
        Ok(())
    }

    /// A random term has one column, of codes, however many levels there are.
    fn random_term(&mut self, source: &str) -> Result<RandomTerm> {
        if let Some(levels) = self.survey.and_then(|survey| survey.levels.get(source)) {
            self.design.random_levels.insert(source.into(), levels.found.clone());
        }
        let Some(levels) = self.design.random_levels.get(source).map(Vec::len) else {
            refuse!("the levels of {} have not been learnt from data", quoted(source));
        };
        if !(2..=MAX_LEVELS).contains(&levels) {
            refuse!("random() needs from 2 to {MAX_LEVELS} levels, but {} has {levels}", quoted(source));
        }
        let term = RandomTerm::new(source, levels);
        self.define(&term.column, Derived::Code(source.into())).map(|()| term)
    }

    /// The columns that a term adds to the blocks that are `spanned` already.
    fn columns(&mut self, term: &Term, spanned: &mut Vec<Term>) -> Result<Vec<Named>> {
        let places = 0..term.variables.len();
        let factors = Vec::from_iter(places.clone().filter(|&place| self.is_factor(&term.variables[place])));
        let members = |block: &Block| {
            Vec::from_iter(
                places.clone().filter(|place| !factors.contains(place) || block.contains_key(place)),
            )
        };
        let mut blocks = Vec::new();
        for subset in 0..1_usize << factors.len() {
            let chosen = factors.iter().enumerate().filter(|(bit, _)| subset >> bit & 1 == 1);
            let block: Block = chosen.map(|(_, &place)| (place, false)).collect();
            let variables = members(&block).into_iter().map(|place| term.variables[place].clone()).collect();
            let part = Term { variables, effect: term.effect };
            if !spanned.iter().any(|old| old.has_variables_of(&part)) {
                spanned.push(part);
                blocks.push(block);
            }
        }
        while join_two(&mut blocks) {}

        let mut columns = Vec::new();
        for block in blocks {
            let mut products = vec![(Vec::new(), Vec::new())];
            for place in members(&block) {
                let own = self.basis(&term.variables[place], block.get(&place) == Some(&true))?;
                check_size(columns.len() + products.len() * own.len(), term)?;
                let times = |(name, value): &Named| {
                    let extended = |(names, values): &(Vec<String>, Vec<Derived>)| {
                        let (mut names, mut values) = (names.clone(), values.clone());
                        names.push(name.clone());
                        values.push(value.clone());
                        (names, values)
                    };
                    Vec::from_iter(products.iter().map(extended))
                };
                products = own.iter().flat_map(times).collect();
            }
            columns.extend(products.into_iter().map(|(names, mut values)| {
                (names.join(":"), if values.len() == 1 { values.remove(0) } else { Derived::Product(values) })
            }));
        }
        Ok(columns)
    }

    fn is_factor(&self, variable: &Variable) -> bool {
        let levels = self.survey.and_then(|survey| survey.levels.get(variable.source()));
        let holds_levels =
            levels.is_some_and(|own| own.is_symbolic && !(self.formula.is_list && own.are_numbers()));
        variable.is_declared_factor() || (variable.may_be_factor() && holds_levels)
    }

    /// The columns of one variable.
    fn basis(&mut self, variable: &Variable, with_first_level: bool) -> Result<Vec<Named>> {
        let is_factor = self.is_factor(variable);
        let name = |label: String| {
            if label.is_empty() { variable.to_string() } else { format!("{variable}[{label}]") }
        };
        let columns = self.labelled(variable, is_factor)?.into_iter();
        let columns = columns.skip(usize::from(is_factor && !with_first_level));
        Ok(columns.map(|(label, value)| (name(label), value)).collect())
    }

    /// The columns of a variable, each with what tells it from the others.
    fn labelled(&mut self, variable: &Variable, is_factor: bool) -> Result<Vec<Named>> {
        Ok(match variable {
            Variable::Column(source) if is_factor => {
                let indicator =
                    |level: &String| (level.clone(), Derived::Level(source.clone(), level.clone()));
                self.levels(source)?.iter().map(indicator).collect()
            }
            Variable::Column(_) | Variable::Log(_) => vec![(String::new(), scalar(variable))],
            Variable::Factor(of) => self.labelled(of, is_factor)?,
            Variable::Lag(of, rows) => {
                let lagged = |(label, value): Named| (label, Derived::Lag(value.into(), *rows));
                self.labelled(of, is_factor)?.into_iter().map(lagged).collect()
            }
            Variable::Cyclic { of, period, harmonics } => {
                let waves = |harmonic: usize| {
                    let period = period / harmonic as f64;
                    [
                        (format!("sin{harmonic}"), Derived::Sine(scalar(of).into(), period)),
                        (format!("cos{harmonic}"), Derived::Cosine(scalar(of).into(), period)),
                    ]
                };
                (1..=*harmonics).flat_map(waves).collect()
            }
            Variable::Spline { of, df } => {
                let name = variable.to_string();
                self.place_knots(&name, df + 1)?;
                let curve =
                    |knot: usize| (knot.to_string(), Derived::Spline(scalar(of).into(), name.clone(), knot));
                (1..=*df).map(curve).collect()
            }
        })
    }

    fn levels(&mut self, source: &str) -> Result<&[String]> {
        if !self.design.levels.contains_key(source) {
            let Some(levels) = self.survey.and_then(|survey| survey.levels.get(source)) else {
                refuse!("the levels of {} have not been learnt from data", quoted(source));
            };
            if levels.found.len() < 2 {
                let found =
                    levels.found.first().map_or("no values".into(), |one| format!("only {}", quoted(one)));
                refuse!("the factor {} has {found}, so it can have no effect; leave it out", quoted(source));
            }
            self.design.levels.insert(source.into(), levels.found.clone());
        }
        Ok(&self.design.levels[source])
    }

    fn place_knots(&mut self, name: &str, count: usize) -> Result<()> {
        if !self.design.knots.contains_key(name) {
            let Some(values) = self.survey.and_then(|survey| survey.values.get(name)) else {
                refuse!("the knots of {name} have not been learnt from data");
            };
            let Some(knots) = spline::knots(values, count) else {
                refuse!(
                    "{name} needs {count} different values, but the data have {}; lower df",
                    values.len()
                );
            };
            self.design.knots.insert(name.into(), knots);
        }
        Ok(())
    }
}

/// Finds a block that is another with one more factor, and makes the two one. Returns whether there was one.
fn join_two(blocks: &mut Vec<Block>) -> bool {
    let added = |short: &Block, long: &Block| {
        let is_within =
            short.len() + 1 == long.len() && short.iter().all(|(place, all)| long.get(place) == Some(all));
        long.iter()
            .find(|(place, all)| is_within && !**all && !short.contains_key(place))
            .map(|(&place, _)| place)
    };
    let mut pairs = (0..blocks.len()).flat_map(|short| (0..blocks.len()).map(move |long| (short, long)));
    let found = pairs.find_map(|(short, long)| Some((short, long, added(&blocks[short], &blocks[long])?)));
    let Some((short, long, place)) = found else { return false };
    blocks[long].insert(place, true);
    blocks.remove(short);
    true
}

fn check_size(columns: usize, term: &Term) -> Result<()> {
    if columns > MOST_COLUMNS {
        let name = Vec::from_iter(term.variables.iter().map(Variable::to_string)).join(":");
        refuse!(
            "with {}, the regression has over {MOST_COLUMNS} columns; use fewer terms or levels",
            quoted(&name)
        );
    }
    Ok(())
}
