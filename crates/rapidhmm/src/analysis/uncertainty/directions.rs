//! The directions in which a model's values are free to move.

use nalgebra::DVector;

use super::Uncertainty;
use super::surface::{FAINTEST, Probe, stationary_len, values};
use crate::error::require;
use crate::joint::Joint;
use crate::limits::MAX_UNCERTAIN;
use crate::{Domain, Parameter, Result, Status};

/// The free directions, and what is known so far of each of the model's [`values`].
#[derive(Default)]
pub(super) struct Directions {
    pub uncertainties: Vec<Uncertainty>,
    /// Where the parameters begin among the values. A stationary start comes before them.
    pub first_of_parameters: usize,
    /// The value that each free parameter stands for, whether it can move or not.
    pub free: Vec<usize>,
    /// The values that can move, and how far each is from the edge of its range.
    pub places: Vec<usize>,
    pub rooms: Vec<f64>,
    /// The directions in which the likelihood turned out not to change.
    pub flat: Vec<usize>,
    values: Vec<f64>,
    list: Vec<FreeDirection>,
}

/// One value that moves, with those that have to follow it and the sign of each. All are indices into `places`.
struct FreeDirection {
    slot: usize,
    followers: Vec<(usize, f64)>,
    domain: Domain,
}

impl Directions {
    pub fn of(model: &impl Joint) -> Result<Self> {
        let values = values(model)?;
        let mut all =
            Self { uncertainties: vec![Uncertainty::Fixed; values.len()], values, ..Self::default() };
        all.first_of_parameters = stationary_len(model);
        if model.members()[0].transitions.parameters().list().iter().any(|one| one.free_count() > 0) {
            (0..all.first_of_parameters).for_each(|place| _ = all.slot(place, f64::INFINITY));
        }
        let mut first = all.first_of_parameters;
        for parameter in model.parameters() {
            all.add_parameter(parameter, first)?;
            first += parameter.values().len();
        }
        Ok(all)
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// Adds the free values of a parameter whose own begin at `first`.
    fn add_parameter(&mut self, parameter: &Parameter, first: usize) -> Result<()> {
        let (free, values, side) = (parameter.free_values(), parameter.values(), parameter.row_len());
        let domain = parameter.domain();
        if domain == Domain::Simplex {
            // Each probability moves at the expense of the largest.
            for row in free.blocks.iter().map(|block| &free.indices[block.clone()]) {
                let largest =
                    row.iter().copied().fold(row[0], |a, b| if values[b] >= values[a] { b } else { a });
                let giving = self.slots(parameter, first, largest, values[largest], -1.0);
                for &index in row.iter().filter(|&&index| index != largest) {
                    self.add(parameter, first, index, values[index], giving.clone(), domain)?;
                }
            }
            return Ok(());
        }
        for &index in &free.indices {
            let (value, row, column) = (values[index], index / side % side, index % side);
            // A floor has a value for each column, and a value that all columns share has to clear them all.
            let floor = match &parameter.floor {
                floors if floors.len() == side => floors[column],
                floors => floors.iter().copied().reduce(f64::min).unwrap_or(0.0),
            };
            let above_floor = if value > floor * (1.0 + 1e-9) { value } else { 0.0 };
            let entry = |row: usize, column: usize| index - index % (side * side) + row * side + column;
            let (room, mirror, domain) = match domain {
                Domain::Real | Domain::Angle => (f64::INFINITY, Vec::new(), domain),
                Domain::Probability => (value.min(1.0 - value), Vec::new(), domain),
                Domain::Covariance if column < row => {
                    let room = values[entry(row, row)].sqrt() * values[entry(column, column)].sqrt();
                    (room, self.slots(parameter, first, entry(column, row), room, 1.0), domain)
                }
                Domain::Covariance => (above_floor, Vec::new(), Domain::Positive),
                _ => (above_floor, Vec::new(), domain),
            };
            self.add(parameter, first, index, room, mirror, domain)?;
        }
        Ok(())
    }

    /// Adds one free value, which can move unless it is on the edge of its range.
    fn add(
        &mut self,
        parameter: &Parameter,
        first: usize,
        index: usize,
        room: f64,
        mut followers: Vec<(usize, f64)>,
        domain: Domain,
    ) -> Result<()> {
        self.free.push(first + index);
        parameter.copies(index).for_each(|copy| self.uncertainties[first + copy] = Uncertainty::Boundary);
        // A probability this small has been driven towards zero: no data set is large enough to show it.
        let least = if matches!(domain, Domain::Simplex | Domain::Probability) { 1e-14 } else { 0.0 };
        if room > least && parameter.status(index) != Status::AtBound {
            require!(
                self.len() < MAX_UNCERTAIN,
                "standard errors are for at most {MAX_UNCERTAIN} free parameters; hold some fixed"
            );
            let slots = self.slots(parameter, first, index, room, 1.0);
            followers.extend(&slots[1..]);
            self.list.push(FreeDirection { slot: slots[0].0, followers, domain });
        }
        Ok(())
    }

    /// Lets a value and its copies in other states move, and returns their slots, each with `sign`.
    fn slots(
        &mut self,
        parameter: &Parameter,
        first: usize,
        index: usize,
        room: f64,
        sign: f64,
    ) -> Vec<(usize, f64)> {
        parameter.copies(index).map(|copy| (self.slot(first + copy, room), sign)).collect()
    }

    fn slot(&mut self, place: usize, room: f64) -> usize {
        self.uncertainties[place] = Uncertainty::Boundary;
        self.places.push(place);
        self.rooms.push(room);
        self.places.len() - 1
    }

    /// A guess at a short step along one direction.
    pub fn first_step(&self, index: usize, frames: usize) -> DVector<f64> {
        let (FreeDirection { slot, followers, .. }, mut step) =
            (&self.list[index], DVector::zeros(self.places.len()));
        let scales = [self.rooms[*slot], self.values[self.places[*slot]] / 4.0];
        step[*slot] =
            1e-3 * scales.into_iter().find(|scale| scale.is_normal()).unwrap_or(1.0) / (frames as f64).sqrt();
        for &(follower, sign) in followers {
            step[follower] = sign * step[*slot];
        }
        step
    }

    /// The probes, one for each direction, less those along which the likelihood has no peak in range.
    pub fn keep_interior(&mut self, probes: Vec<Probe>) -> Vec<Probe> {
        let interior = probes.into_iter().zip(self.list.iter().enumerate()).filter(
            |(probe, (index, FreeDirection { slot, followers, domain }))| {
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
                for slot in followers.iter().map(|follower| follower.0).chain([*slot]).filter(|_| flat) {
                    self.uncertainties[self.places[slot]] = Uncertainty::Undetermined;
                }
                self.flat.extend(flat.then_some(*index));
                !flat && !at_bound
            },
        );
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
