//! The directions in which a model's values are free to move.

use std::ops::Range;

use nalgebra::DVector;

use super::Uncertainty;
use super::gradient::values;
use super::surface::{FAINTEST, Probe};
use crate::error::require;
use crate::limits::MAX_UNCERTAIN;
use crate::transition::{Logit, Rule};
use crate::{Domain, Model, Parameter, Result, Start};

/// The free directions, and what is known so far of each of the model's [`values`].
#[derive(Default)]
pub(super) struct Coordinates {
    pub uncertainties: Vec<Uncertainty>,
    /// The values that can move, and how far each is from the edge of its range.
    pub places: Vec<usize>,
    pub rooms: Vec<f64>,
    values: Vec<f64>,
    list: Vec<Coordinate>,
}

/// One value that moves, with the one that has to follow it. Both are indices into `places`.
struct Coordinate {
    slot: usize,
    partner: Option<(usize, f64)>,
    domain: Domain,
}

impl Coordinates {
    pub fn of(model: &Model) -> Result<Self> {
        let values = values(model)?;
        let mut all =
            Self { uncertainties: vec![Uncertainty::Fixed; values.len()], values, ..Self::default() };
        let (moves, mut first) = (model.transitions.moves(), model.states());
        let transitions = model.transitions.parameter();
        match &model.start {
            Start::Free(startprob) => all.add_parameter(startprob, 0)?,
            Start::Stationary if transitions.is_some_and(|transmat| transmat.fixed) => {}
            Start::Stationary => (0..first).for_each(|place| _ = all.slot(place, f64::INFINITY)),
        }
        if let Some(parameter) = transitions {
            let terms = parameter.values().len() / moves.count();
            for origin in (0..moves.states()).filter(|_| !parameter.fixed) {
                let numbers = moves.out_of(origin);
                if let Rule::Logit(_) = model.transitions.rule() {
                    let free = numbers.filter(|&number| number != Logit::reference(moves, origin));
                    for place in free.flat_map(|number| number * terms..(number + 1) * terms) {
                        all.add(first + place, f64::INFINITY, None, Domain::Real)?;
                    }
                } else {
                    all.add_simplex(first + numbers.start..first + numbers.end)?;
                }
            }
            first += parameter.values().len();
        }
        for parameter in model.emissions.iter().flat_map(|emission| emission.parameters().list()) {
            all.add_parameter(parameter, first)?;
            first += parameter.values().len();
        }
        Ok(all)
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    fn add_parameter(&mut self, parameter: &Parameter, first: usize) -> Result<()> {
        let (values, domain) = (parameter.values(), parameter.domain());
        let last = parameter.shape().last().copied().unwrap_or(1);
        // A floor has a value for each column, and a value that all columns share has to clear them all.
        let floor = |column: usize| match &parameter.floor {
            floors if floors.len() == last => floors[column],
            floors => floors.iter().copied().reduce(f64::min).unwrap_or(0.0),
        };
        for (index, &value) in values.iter().enumerate().filter(|_| !parameter.fixed) {
            let (place, row, column) = (first + index, index / last % last, index % last);
            let above_floor = if value > floor(column) * (1.0 + 1e-9) { value } else { 0.0 };
            match domain {
                Domain::Real | Domain::Angle => self.add(place, f64::INFINITY, None, domain)?,
                Domain::Positive | Domain::NonNegative => self.add(place, above_floor, None, domain)?,
                Domain::Probability => self.add(place, value.min(1.0 - value), None, domain)?,
                Domain::Simplex if column == 0 => self.add_simplex(place..place + last)?,
                Domain::Covariance if column == row => {
                    self.add(place, above_floor, None, Domain::Positive)?
                }
                Domain::Covariance if column < row => {
                    let entry =
                        |row: usize, column: usize| index - index % (last * last) + row * last + column;
                    let room = values[entry(row, row)].sqrt() * values[entry(column, column)].sqrt();
                    let mirror = self.slot(first + entry(column, row), room);
                    self.add(place, room, Some((mirror, 1.0)), domain)?;
                }
                Domain::Simplex | Domain::Covariance => {}
            }
        }
        Ok(())
    }

    /// Each probability moves at the expense of the largest.
    fn add_simplex(&mut self, places: Range<usize>) -> Result<()> {
        let largest = places.clone().max_by(|&a, &b| self.values[a].total_cmp(&self.values[b]));
        let Some(largest) = largest.filter(|_| places.len() > 1) else { return Ok(()) };
        let partner = self.slot(largest, self.values[largest]);
        let mut others = places.filter(|&place| place != largest);
        others
            .try_for_each(|place| self.add(place, self.values[place], Some((partner, -1.0)), Domain::Simplex))
    }

    fn add(&mut self, place: usize, room: f64, partner: Option<(usize, f64)>, domain: Domain) -> Result<()> {
        self.uncertainties[place] = Uncertainty::Boundary;
        // A probability this small has been driven towards zero: no data set is large enough to show it.
        let least = if matches!(domain, Domain::Simplex | Domain::Probability) { 1e-14 } else { 0.0 };
        if room > least {
            require!(
                self.len() < MAX_UNCERTAIN,
                "standard errors are for at most {MAX_UNCERTAIN} free parameters; hold some fixed"
            );
            let slot = self.slot(place, room);
            self.list.push(Coordinate { slot, partner, domain });
        }
        Ok(())
    }

    fn slot(&mut self, place: usize, room: f64) -> usize {
        self.uncertainties[place] = Uncertainty::Boundary;
        self.places.push(place);
        self.rooms.push(room);
        self.places.len() - 1
    }

    /// A guess at a short step along one coordinate.
    pub fn first_step(&self, index: usize, frames: usize) -> DVector<f64> {
        let (Coordinate { slot, partner, .. }, mut step) =
            (&self.list[index], DVector::zeros(self.places.len()));
        let scales = [self.rooms[*slot], self.values[self.places[*slot]] / 4.0];
        step[*slot] =
            1e-3 * scales.into_iter().find(|scale| scale.is_normal()).unwrap_or(1.0) / (frames as f64).sqrt();
        if let Some((partner, sign)) = *partner {
            step[partner] = sign * step[*slot];
        }
        step
    }

    /// The probes, one for each coordinate, less those along which the likelihood has no peak in range.
    pub fn keep_interior(&mut self, probes: Vec<Probe>) -> Vec<Probe> {
        let interior =
            probes.into_iter().zip(&self.list).filter(|(probe, Coordinate { slot, partner, domain })| {
                // The slope and the drop over the whole distance to the bound.
                let (room, reach) = (self.rooms[*slot], self.rooms[*slot] / probe.step[*slot].abs());
                let (slope, drop) = (probe.slope.abs() * reach, probe.drop * reach * reach);
                let may_be_zero =
                    matches!(domain, Domain::NonNegative | Domain::Probability | Domain::Simplex);
                let (flat, at_bound) = if may_be_zero || *domain == Domain::Positive {
                    let faint = slope.max(drop.abs()) < 1e-6 || !reach.is_finite();
                    (faint && !(may_be_zero && room < 1e-3), faint || drop < slope.min(1.0))
                } else {
                    (probe.drop.abs() < FAINTEST, false)
                };
                for slot in partner.iter().map(|partner| partner.0).chain([*slot]).filter(|_| flat) {
                    self.uncertainties[self.places[slot]] = Uncertainty::Undetermined;
                }
                !flat && !at_bound
            });
        interior.map(|(probe, _)| probe).collect()
    }

    /// Takes in the standard error at each of the places, which is zero for one that no step has moved.
    pub fn record(&mut self, errors: &[f64]) {
        for (&place, &error) in self.places.iter().zip(errors).filter(|(_, error)| **error != 0.0) {
            let found = &mut self.uncertainties[place];
            let determined = error.is_finite() && *found != Uncertainty::Undetermined;
            *found = if determined { Uncertainty::Error(error) } else { Uncertainty::Undetermined };
        }
    }
}
