//! The M-step of a regression: one damped Newton step.
//!
//! Each unit's part of Q is taken as a quadratic in its coefficients of z. Adding the same coefficients to all units
//! of a softmax changes nothing, so the step may also choose such a *common shift*, which tightens the quadratic bound
//! and is then thrown away. Units that have no coefficient in common are solved, and damped, apart.

use std::collections::BTreeMap;
use std::ops::Range;

use super::skyline::Skyline;
use super::{Layout, Slot, Sums};
use crate::Parameter;

/// The largest change of a predictor over the data is taken as this many times its root mean square.
const REACH: f64 = 2.0;

/// A Newton step that is yet to be taken.
pub(crate) struct Newton<'a> {
    pub layout: &'a Layout<'a>,
    pub list: &'a [Parameter],
    /// Q loses half of this times the square of each coefficient but the intercepts.
    pub penalty: f64,
    /// Whether the curvature changes exponentially with the predictor, so that a long step has to be shortened.
    pub is_damped: bool,
}

/// A number that the step chooses: a free coefficient, or a term of a common shift.
struct Variable {
    /// None for a common shift. Copies of a shared coefficient go by the first state's.
    slot: Option<Slot>,
    term: usize,
    /// Whether the intercepts can make up for a change in it, so that the predictors at the centre stay put.
    is_centred: bool,
}

/// Some units that are solved together.
#[derive(Default)]
struct System {
    variables: Vec<Variable>,
    /// Each unit, with its group and the variables that act on it, in ascending order.
    units: Vec<(usize, usize, Vec<usize>)>,
}

impl Newton<'_> {
    /// The change in each free coefficient. The scores among the `statistics` are rewritten about the new values.
    pub fn changes(&self, statistics: &mut [f64]) -> Vec<(Slot, f64)> {
        let (layout, centre) = (self.layout, self.layout.sums().centre(statistics));
        let alone =
            (0..if layout.sets.is_empty() { layout.units() } else { 0 }).map(|unit| (0, unit..unit + 1));
        let mut joined = BTreeMap::<_, Vec<_>>::new();
        for (group, set) in layout.sets.iter().cloned().enumerate().chain(alone) {
            let slots = set.clone().flat_map(|unit| layout.slots_of(unit)).flatten();
            let shared = slots.filter(|slot| self.is_shared(**slot)).map(|slot| self.first_copy(*slot)).min();
            joined.entry(shared.ok_or(set.start)).or_default().push((group, set));
        }
        let mut changes = Vec::new();
        for sets in joined.values() {
            self.solve(&self.system(sets), &centre, statistics, &mut changes);
        }
        changes
    }

    fn is_shared(&self, slot: Slot) -> bool {
        self.list[slot.parameter].is_shared()
    }

    fn is_free(&self, slot: Slot) -> bool {
        !self.list[slot.parameter].is_held(slot.index)
    }

    fn first_copy(&self, slot: Slot) -> Slot {
        Slot { index: slot.index % self.list[slot.parameter].state_len(), ..slot }
    }

    /// The variables of these sets: each set's own coefficients and then its common shift, and last those that the
    /// sets share. In that order, the factor of the Hessian stays sparse.
    fn system(&self, sets: &[(usize, Range<usize>)]) -> System {
        let System { mut variables, mut units } = System::default();
        let free = |unit: usize, shared: bool| {
            let slots = self.layout.slots_of(unit).iter().enumerate();
            let slots = slots.filter_map(|(term, slot)| Some((term, (*slot)?)));
            slots.filter(move |&(_, slot)| self.is_free(slot) && self.is_shared(slot) == shared)
        };
        let intercept = |unit: usize| self.layout.slots_of(unit)[0].filter(|&slot| self.is_free(slot));
        for (group, set) in sets {
            for unit in set.clone() {
                let (first, is_centred) =
                    (variables.len(), intercept(unit).is_some_and(|slot| !self.is_shared(slot)));
                let own =
                    free(unit, false).map(|(term, slot)| Variable { slot: Some(slot), term, is_centred });
                variables.extend(own);
                units.push((unit, *group, Vec::from_iter(first..variables.len())));
            }
            for term in 0..if self.layout.sets.is_empty() { 0 } else { self.layout.design.terms() } {
                units
                    .iter_mut()
                    .rev()
                    .take(set.len())
                    .for_each(|(_, _, acting)| acting.push(variables.len()));
                variables.push(Variable { slot: None, term, is_centred: true });
            }
        }
        let mut numbers = BTreeMap::new();
        for (unit, _, acting) in &mut units {
            for (term, slot) in free(*unit, true).map(|(term, slot)| (term, self.first_copy(slot))) {
                let number = *numbers.entry(slot).or_insert_with(|| {
                    variables.push(Variable { slot: Some(slot), term, is_centred: true });
                    variables.len() - 1
                });
                variables[number].is_centred &= intercept(*unit).is_some();
                acting.push(number);
            }
            acting.sort_unstable();
        }
        System { variables, units }
    }

    fn solve(&self, system: &System, centre: &[f64], statistics: &mut [f64], changes: &mut Vec<(Slot, f64)>) {
        let (System { variables, units }, sums) = (system, self.layout.sums());
        let step = self.full_step(system, centre, statistics);
        // The change in a unit's coefficients of z, with or without the common shift.
        let change_of = |acting: &[usize], with_shift: bool| {
            let mut change = vec![0.0; centre.len()];
            for &number in acting.iter().filter(|&&number| with_shift || variables[number].slot.is_some()) {
                change[variables[number].term] += step[number];
                change[0] += variables[number].lever(centre) * step[number];
            }
            change
        };
        // Where predictors change by up to r, curvature grows by up to eʳ, and Q is sure to rise over the first
        // ln(1 + r) / r of the step.
        let squares = units
            .iter()
            .map(|(_, group, acting)| sums.mean_square(statistics, *group, &change_of(acting, false)));
        let reach = squares.fold(0.0, f64::max).sqrt() * if centre.len() > 1 { REACH } else { 1.0 };
        if !(reach.is_normal() && step.iter().all(|step| step.is_finite())) {
            return;
        }
        let share = if self.is_damped { reach.ln_1p() / reach } else { 1.0 };

        let mut is_listed = vec![false; variables.len()];
        for (unit, _, acting) in units {
            let slopes = acting.iter().map(|&number| (&variables[number], step[number]));
            let made_up = slopes.filter(|(one, _)| one.slot.is_some() && one.is_centred);
            let made_up: f64 = made_up.map(|(one, step)| step * centre[one.term]).sum();
            for &number in acting.iter().filter(|&&number| !std::mem::replace(&mut is_listed[number], true)) {
                let Variable { slot: Some(slot), term, .. } = variables[number] else { continue };
                let change = share * if term == 0 { step[number] - made_up } else { step[number] };
                let copies = self.list[slot.parameter].copies(slot.index);
                changes.extend(copies.map(|index| (Slot { index, ..slot }, change)));
            }
            let change = change_of(acting, true);
            for (a, place) in sums.scores(*unit).enumerate() {
                let terms = change
                    .iter()
                    .enumerate()
                    .map(|(b, change)| change * self.curvature(sums, statistics, *unit, a, b));
                statistics[place] -= share * terms.sum::<f64>();
            }
        }
    }

    /// The value of each variable at the top of the quadratic.
    fn full_step(
        &self,
        System { variables, units }: &System,
        centre: &[f64],
        statistics: &[f64],
    ) -> Vec<f64> {
        let mut firsts = Vec::from_iter(0..variables.len());
        for (_, _, acting) in units {
            acting.iter().for_each(|&number| firsts[number] = firsts[number].min(acting[0]));
        }
        let (sums, mut hessian, mut step) =
            (self.layout.sums(), Skyline::new(&firsts), vec![0.0; firsts.len()]);
        for (unit, _, acting) in units {
            let scores = &statistics[sums.scores(*unit)];
            let curvature = |a, b| self.curvature(sums, statistics, *unit, a, b);
            for (place, &row) in acting.iter().enumerate() {
                let (a, lever) = (variables[row].term, variables[row].lever(centre));
                step[row] += scores[a] + lever * scores[0];
                let along = |b| curvature(a, b) + lever * curvature(0, b);
                for &column in &acting[..=place] {
                    let other = &variables[column];
                    hessian.add(row, column, along(other.term) + other.lever(centre) * along(0));
                }
            }
        }
        for (number, variable) in variables.iter().enumerate().filter(|(_, variable)| variable.term > 0) {
            if let Some(slot) = variable.slot {
                hessian.add(number, number, self.penalty);
                step[number] -= self.penalty * slot.value(self.list);
            }
        }
        hessian.solve(&mut step);
        step
    }

    /// One entry of a unit's quadratic. See [`softmax::scores`](super::softmax::scores) for the factor.
    fn curvature(&self, sums: Sums, statistics: &[f64], unit: usize, a: usize, b: usize) -> f64 {
        sums.information(statistics, unit, a, b) * if self.layout.sets.is_empty() { 1.0 } else { 2.0 }
    }
}

impl Variable {
    /// By how much the predictor at the centre changes with it.
    fn lever(&self, centre: &[f64]) -> f64 {
        if self.is_centred { 0.0 } else { centre[self.term] }
    }
}

impl Layout<'_> {
    /// Takes a damped Newton step with no penalty.
    pub fn maximize(&self, list: &mut [Parameter], statistics: &mut [f64]) {
        for (slot, change) in
            (Newton { layout: self, list, penalty: 0.0, is_damped: true }).changes(statistics)
        {
            list[slot.parameter].values_mut()[slot.index] += change;
        }
    }
}
