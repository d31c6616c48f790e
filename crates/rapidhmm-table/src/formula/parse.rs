//! The grammar of formulas.
//!
//! ```text
//! sum         = crossing { "+" crossing }
//! crossing    = interaction { "*" interaction }
//! interaction = group { ":" group }
//! group       = "(" sum ")" | "shared(" sum ")" | "offset(" variable ")" | "random(" name ")" | variable
//! variable    = name | `any name` | function "(" variable { "," [ keyword "=" ] number } ")"
//! ```

use rapidhmm::{Error, Result};

use super::{Effect, Term, Variable};
use crate::quoted;

/// The limits keep a short text from asking for unbounded work.
const DEEPEST: usize = 24;
const MOST_TERMS: usize = 1000;
const MOST_IN_INTERACTION: usize = 8;
const MOST_BASIS_FUNCTIONS: usize = 100;
const LONGEST_LAG: usize = 1_000_000;

/// The distinct terms of a formula, with main effects before interactions.
pub(super) fn terms(text: &str) -> Result<Vec<Term>> {
    let mut parser = Parser { text, rest: text, depth: 0 };
    parser.take('~');
    let mut terms = parser.sum()?;
    if !parser.rest.trim().is_empty() {
        return Err(parser.unexpected("+, : or *"));
    }
    terms.sort_by_key(|term| term.variables.len());
    Ok(terms)
}

pub(super) fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(is_in_name) && !is_number(name)
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || "_.".contains(c) || unicode_normalization::char::is_combining_mark(c)
}

/// "inf" and "nan" are names.
fn is_number(word: &str) -> bool {
    !word.starts_with(char::is_alphabetic) && word.parse::<f64>().is_ok()
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn sum(&mut self) -> Result<Vec<Term>> {
        let mut terms = self.crossing()?;
        while self.take('+') {
            let more = self.crossing()?;
            self.add(&mut terms, more)?;
        }
        Ok(terms)
    }

    fn crossing(&mut self) -> Result<Vec<Term>> {
        let mut terms = self.interaction()?;
        while self.take('*') {
            let right = self.interaction()?;
            let products = self.products(&terms, &right)?;
            self.add(&mut terms, right.into_iter().chain(products))?;
        }
        Ok(terms)
    }

    fn interaction(&mut self) -> Result<Vec<Term>> {
        let mut terms = self.group()?;
        while self.take(':') {
            let right = self.group()?;
            terms = self.products(&terms, &right)?;
        }
        Ok(terms)
    }

    fn group(&mut self) -> Result<Vec<Term>> {
        if self.take('(') {
            return self.enclosed(Self::sum);
        }
        if self.take_call("shared") {
            let terms = self.enclosed(Self::sum)?;
            let shared = |term: Term| match term.effect {
                Effect::Own => Ok(Term { effect: Effect::Shared, ..term }),
                Effect::Random { is_shared: false } => {
                    Ok(Term { effect: Effect::Random { is_shared: true }, ..term })
                }
                _ => Err(self.refusal("shared() cannot hold shared() or offset()")),
            };
            return terms.into_iter().map(shared).collect();
        }
        if self.take_call("random") {
            let variables = vec![self.enclosed(Self::factor)?];
            return Ok(vec![Term { variables, effect: Effect::Random { is_shared: false } }]);
        }
        let (variable, effect) = match self.take_call("offset") {
            true => (self.enclosed(|parser| parser.scalar("offset"))?, Effect::Offset),
            false => (self.variable()?, Effect::Own),
        };
        Ok(vec![Term { variables: vec![variable], effect }])
    }

    fn variable(&mut self) -> Result<Variable> {
        if self.take('`') {
            return self.quoted_name().map(Variable::Column);
        }
        match self.word() {
            "" => Err(self.unexpected("a column or a function")),
            function if self.take('(') => self.enclosed(|parser| parser.call(function)),
            number if is_number(number) => Err(self.refusal(format!(
                "{number} is no term, and the intercept is always there; a column of that name is `{number}`"
            ))),
            name => Ok(Variable::Column(name.into())),
        }
    }

    /// What is between the brackets of a function.
    fn call(&mut self, function: &str) -> Result<Variable> {
        Ok(match function {
            "C" => match self.variable()? {
                of if of.may_be_factor() => Variable::Factor(of.into()),
                of => return Err(self.refusal(format!("C() takes a column or its lag, and not {of}"))),
            },
            "log" => Variable::Log(self.scalar(function)?.into()),
            "lag" => {
                let (of, [rows]) = (self.variable()?.into(), self.numbers(function, ["k"])?);
                Variable::Lag(of, self.count("a lag", rows.unwrap_or(1.0), LONGEST_LAG)?)
            }
            "cyclic" => {
                let of = self.scalar(function)?.into();
                let [period, harmonics] = self.numbers(function, ["period", "harmonics"])?;
                let Some(period) = period.filter(|&period| period > 0.0) else {
                    return Err(self.refusal("cyclic() needs a period above zero, as in cyclic(hour, 24)"));
                };
                let harmonics = self.count("harmonics", harmonics.unwrap_or(1.0), MOST_BASIS_FUNCTIONS)?;
                Variable::Cyclic { of, period, harmonics }
            }
            "spline" => {
                let (of, [df]) = (self.scalar(function)?.into(), self.numbers(function, ["df"])?);
                Variable::Spline { of, df: self.count("df", df.unwrap_or(5.0), MOST_BASIS_FUNCTIONS)? }
            }
            "shared" | "offset" | "random" => {
                return Err(self.refusal(format!("{function}() must be outermost")));
            }
            _ => {
                return Err(self.refusal(format!(
                    "there is no function {}; the functions are C, log, lag, cyclic, spline, offset, shared and random",
                    quoted(function)
                )));
            }
        })
    }

    /// What is between the brackets of `random`.
    fn factor(&mut self) -> Result<Variable> {
        match self.variable() {
            Ok(column @ Variable::Column(_)) if self.rest.trim_start().starts_with(')') => Ok(column),
            _ => Err(self.refusal(
                "random() takes the name of one column, and gives each of its levels an intercept; there are no \
                 random slopes, and nested levels need a column that tells them all apart",
            )),
        }
    }

    fn scalar(&mut self, function: &str) -> Result<Variable> {
        match self.variable()? {
            of if of.is_scalar() => Ok(of),
            of => Err(self.refusal(format!("{function}() takes one column of numbers, and not {of}"))),
        }
    }

    /// The further arguments of a function, by position or by these keywords.
    fn numbers<const N: usize>(&mut self, function: &str, keywords: [&str; N]) -> Result<[Option<f64>; N]> {
        let (mut values, mut position) = ([None; N], 0);
        while self.take(',') {
            let (before, word) = (self.rest, self.word());
            let place = if self.take('=') {
                keywords.iter().position(|&keyword| keyword == word)
            } else {
                self.rest = before;
                Some(position)
            };
            let Some(slot) = place.and_then(|place| values.get_mut(place)).filter(|slot| slot.is_none())
            else {
                let keywords = keywords.join(" and ");
                return Err(
                    self.refusal(format!("after its column, {function}() takes only {keywords}, once"))
                );
            };
            let before = self.rest;
            *slot = self.span(|c| c.is_ascii_digit() || ".eE+-".contains(c)).parse().ok();
            if !slot.is_some_and(f64::is_finite) {
                self.rest = before;
                return Err(self.unexpected("a number"));
            }
            position += 1;
        }
        Ok(values)
    }

    fn count(&self, what: &str, value: f64, most: usize) -> Result<usize> {
        match value.fract() == 0.0 && (1.0..=most as f64).contains(&value) {
            true => Ok(value as usize),
            false => {
                Err(self.refusal(format!("{what} must be a whole number from 1 to {most}, not {value}")))
            }
        }
    }

    /// The name after a backtick, in which two backticks stand for one.
    fn quoted_name(&mut self) -> Result<String> {
        let mut name = String::new();
        loop {
            let (part, rest) =
                self.rest.split_once('`').ok_or_else(|| self.refusal("a backtick is not closed"))?;
            name += part;
            self.rest = rest.strip_prefix('`').unwrap_or(rest);
            if !rest.starts_with('`') {
                return Ok(name);
            }
            name.push('`');
        }
    }

    /// Reads what follows an opening bracket, and the closing one.
    fn enclosed<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(self.refusal(format!("brackets may be at most {DEEPEST} deep")));
        }
        let inside = read(self)?;
        self.depth -= 1;
        if self.take(')') { Ok(inside) } else { Err(self.unexpected("a closing bracket")) }
    }

    fn add(&self, terms: &mut Vec<Term>, more: impl IntoIterator<Item = Term>) -> Result<()> {
        for term in more {
            let is_twin = |old: &&Term| {
                let kind = |term: &Term| {
                    (term.effect == Effect::Offset, matches!(term.effect, Effect::Random { .. }))
                };
                old.has_variables_of(&term) && kind(old) == kind(&term)
            };
            match terms.iter().find(is_twin) {
                Some(old) if old.effect != term.effect => {
                    let name = Vec::from_iter(term.variables.iter().map(Variable::to_string)).join(":");
                    return Err(self.refusal(format!("{name} is both shared and not; keep one of the two")));
                }
                Some(_) => {}
                None if terms.len() < MOST_TERMS => terms.push(term),
                None => return Err(self.refusal(format!("there may be at most {MOST_TERMS} terms"))),
            }
        }
        Ok(())
    }

    fn products(&self, left: &[Term], right: &[Term]) -> Result<Vec<Term>> {
        if left.iter().chain(right).any(|term| matches!(term.effect, Effect::Random { .. })) {
            return Err(
                self.refusal("random() cannot be part of an interaction, since there are no random slopes")
            );
        }
        if left.iter().chain(right).any(|term| term.effect != Effect::Own) {
            return Err(self.refusal(
                "shared() and offset() cannot be part of an interaction; a shared one is written shared(a:b)",
            ));
        }
        let mut terms = Vec::new();
        for (first, second) in right.iter().flat_map(|second| left.iter().map(move |first| (first, second))) {
            let mut term = first.clone();
            term.variables
                .extend(second.variables.iter().filter(|&one| !first.variables.contains(one)).cloned());
            if term.variables.len() > MOST_IN_INTERACTION {
                return Err(self.refusal(format!("at most {MOST_IN_INTERACTION} variables may interact")));
            }
            self.add(&mut terms, [term])?;
        }
        Ok(terms)
    }

    fn take(&mut self, sign: char) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn take_call(&mut self, function: &str) -> bool {
        let before = self.rest;
        let is_there = self.word() == function && self.take('(');
        self.rest = if is_there { self.rest } else { before };
        is_there
    }

    fn word(&mut self) -> &'a str {
        self.span(is_in_name)
    }

    fn span(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let text = self.rest.trim_start();
        let (span, rest) = text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()));
        self.rest = rest;
        span
    }

    fn unexpected(&self, expected: &str) -> Error {
        let rest = self.rest.trim();
        let advice = match rest.chars().next() {
            None => return self.refusal(format!("{expected} is missing at the end")),
            Some('~') => "give only what follows the ~",
            Some('-' | '/' | '^' | '+' | '*') => "a formula does no arithmetic, and removes no terms",
            Some(_) => "a column whose name has spaces or signs goes in backticks",
        };
        self.refusal(format!("{expected} should come in place of {}; {advice}", quoted(rest)))
    }

    fn refusal(&self, problem: impl std::fmt::Display) -> Error {
        Error::Input(format!("in the formula {}, {problem}", quoted(self.text)))
    }
}
