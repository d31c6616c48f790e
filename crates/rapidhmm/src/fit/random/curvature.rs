//! A cheap guess at the curvature of the marginal likelihood, for its ascent to begin from.
//!
//! The joint information of the parameters and the effects is an arrow: a dense corner, and a block-diagonal shaft.
//! The Schur complement of the shaft is the marginal information but for the curvature of ln det A, and a column of it
//! takes two E-steps. Each standard deviation gets its expected information, and no cross terms.

use nalgebra::{DMatrix, DVector};

use super::ascent::pulled_back;
use super::spreads::tallies;
use crate::fit::em::{step_towards, unless_invalid};
use crate::parameter::Coordinates;
use crate::regression::Slot;
use crate::regression::laplace::Laplace;
use crate::{Domain, Result, runtime};

/// The curvature over a step that is both short enough and well above rounding, and how often a length is corrected.
const WANTED_DROP: f64 = 1e-6;
const TRIES: usize = 5;
/// On a unit diagonal, curvatures below `WEAK` are measured again along their own axes, at most `REFINEMENTS` times.
const WEAK: f64 = 1e-3;
const REFINEMENTS: usize = 2;

/// A positive semi-definite stand-in for the inverse information at `point`. Its null space is what no step should
/// move: the common scale of a distribution's coordinates, and values that the `gradient` presses against a floor.
pub(super) fn inverse_information(
    laplace: &Laplace,
    coordinates: &Coordinates,
    point: &DVector<f64>,
    gradient: &DVector<f64>,
) -> Result<DMatrix<f64>> {
    let (model, size) = (&laplace.model, point.len());
    let (mut inverse, mut steps, mut first) = (DMatrix::zeros(size, size), Vec::new(), 0);
    let tallies = tallies(laplace);
    for (number, parameter) in model.parameters().enumerate() {
        let free = parameter.free_values();
        for (within, &index) in free.indices.iter().enumerate() {
            let (place, mut step) = (first + within, DVector::zeros(size));
            if parameter.is_spread() {
                // The coordinate is √σ, so the expected information in σ² is multiplied by (4 σ^1.5)².
                let (root, tally) = (point[place], tallies.get(&Slot { parameter: number, index }));
                let expected = 8.0 * tally.map_or(0.0, |tally| tally.explained_squares) / root.powi(2);
                let curvature = expected + 3.0 * (gradient[place] / root).abs();
                inverse[(place, place)] = if curvature.is_normal() { curvature.recip() } else { 0.0 };
                continue;
            }
            step[place] = (1e-4 * point[place].abs().max(1e-2)).copysign(gradient[place]);
            let block = free.blocks.iter().find(|block| block.contains(&within));
            if let Some(block) = block.filter(|_| parameter.domain() == Domain::Simplex) {
                // Each probability moves at the expense of the largest.
                let largest = first + block.start + point.rows(first + block.start, block.len()).imax();
                step[largest] -= step[place] * point[place] / point[largest];
            }
            let mut moved = model.clone();
            step_towards(&mut moved, coordinates, point.as_slice(), (point + &step).as_slice());
            let reached = coordinates.read(moved.parameters(), point.as_slice())[place];
            if step[place] != 0.0 && (reached - point[place]).abs() > 1e-9 * point[place].abs() {
                steps.push(step);
            }
        }
        first += free.indices.len();
    }

    let here = pulled_back(model, coordinates, point, &laplace.gradient_at_modes()?);
    let bend = |step: &DVector<f64>| {
        let (mut moved, point) = (model.clone(), point + step);
        coordinates.write(moved.parameters_mut(), point.as_slice());
        let slopes = unless_invalid(laplace.gradient_at_modes_of(moved.clone()))?;
        Ok(slopes.map(|slopes| &here - pulled_back(&moved, coordinates, &point, &slopes)))
    };
    for round in 0..=REFINEMENTS {
        let probes = runtime::map(steps.len(), |index| probe(steps[index].clone(), bend))?;
        let (along, bends): (Vec<_>, Vec<_>) = probes.into_iter().flatten().unzip();
        if along.is_empty() {
            break;
        }
        let along = DMatrix::from_columns(&along);
        let information = along.tr_mul(&DMatrix::from_columns(&bends));
        let principal = ((&information + information.transpose()) / 2.0).symmetric_eigen();
        let lengths = principal.eigenvalues.map(|curvature| curvature.abs().max(WEAK * WEAK).sqrt().recip());
        let axes = along * principal.eigenvectors * DMatrix::from_diagonal(&lengths);
        if principal.eigenvalues.amin() > WEAK || round == REFINEMENTS {
            return Ok(inverse + &axes * axes.transpose());
        }
        steps = axes.column_iter().map(|axis| axis * WANTED_DROP.sqrt()).collect();
    }
    Ok(inverse)
}

type Vector = DVector<f64>;

/// A step in this direction over which the curvature is one, with the fall of the gradient over it. There is none if the
/// likelihood does not bend that way.
fn probe(
    mut step: Vector,
    bend: impl Fn(&Vector) -> Result<Option<Vector>>,
) -> Result<Option<(Vector, Vector)>> {
    for _ in 0..TRIES {
        let Some(bend) = bend(&step)?.filter(|bend| bend.dot(&step).is_finite()) else {
            step *= 1e-3;
            continue;
        };
        let length = bend.dot(&step).abs().sqrt();
        let factor = WANTED_DROP.sqrt() / length;
        if (0.03..300.0).contains(&factor) {
            return Ok(Some((step / length, bend / length)));
        }
        step *= factor.clamp(1e-4, 1e3);
    }
    Ok(None)
}
