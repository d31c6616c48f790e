//! The recursions as the books print them, with every intermediate table: for teaching, and for checking
//! the tuned engine. The notation is that of Bishop, *Pattern Recognition and Machine Learning*, 13.2.
//!
//! ```
//! use rapidhmm::textbook::{Method, Trellis};
//!
//! // Two states and three frames; each row of `likelihoods` is bₜ(j) = p(xₜ | zₜ = j).
//! let likelihoods = [0.9, 0.2, 0.9, 0.2, 0.1, 0.8];
//! let trellis = Trellis::new(&[0.5, 0.5], &[0.7, 0.3, 0.3, 0.7], &likelihoods)?;
//! let (forward, backward) = (trellis.forward(Method::Scaled)?, trellis.backward(Method::Scaled)?);
//! let gamma = trellis.expectations()?.gamma;
//! assert!((forward.alpha[1][0] * backward.beta[1][0] - gamma[1][0]).abs() < 1e-15);
//! assert_eq!(trellis.viterbi()?.1, [0, 0, 1]);
//! # Ok::<(), rapidhmm::Error>(())
//! ```

mod baum_welch;
mod linear;
mod logarithmic;
mod trellis;
mod viterbi;

pub use baum_welch::{Estimates, Expectations};
pub use logarithmic::log_sum_exp;
pub use trellis::Trellis;

use crate::{Error, Result};

/// Numbers by row and column: `grid[t][j]` belongs to frame t and state j.
pub type Grid = Vec<Vec<f64>>;

/// The arithmetic of a recursion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Probabilities as they are, which underflow after some hundreds of frames.
    Plain,
    /// Each frame is divided by cₜ. This underflows only where later frames need a state whose share had
    /// fallen below 10⁻³⁰⁸.
    Scaled,
    /// Logarithms, added by log-sum-exp. Nothing underflows.
    Log,
}

/// The result of the forward recursion.
#[derive(Clone, Debug, PartialEq)]
pub struct Forward {
    /// αₜ(j) = p(x₁..xₜ, zₜ = j) if plain, α̂ₜ(j) = p(zₜ = j | x₁..xₜ) if scaled, and otherwise ln αₜ(j).
    pub alpha: Grid,
    /// The scaling factors cₜ = p(xₜ | x₁..xₜ₋₁), which only the scaled method has.
    pub scale: Option<Vec<f64>>,
    /// ln p(x); -∞ if the sequence is impossible.
    pub log_likelihood: f64,
}

/// The result of the backward recursion.
#[derive(Clone, Debug, PartialEq)]
pub struct Backward {
    /// βₜ(i) = p(xₜ₊₁.. | zₜ = i) if plain, β̂ₜ(i) = βₜ(i) / (cₜ₊₁ cₜ₊₂ ⋯) if scaled, and otherwise ln βₜ(i).
    pub beta: Grid,
    /// ln p(x); -∞ if the sequence is impossible.
    pub log_likelihood: f64,
}

impl Trellis {
    /// The forward recursion. Fails where the plain or scaled form leaves the range of a float.
    pub fn forward(&self, method: Method) -> Result<Forward> {
        let logs = self.log_filter();
        let (found, exact) = match method {
            Method::Plain => (self.plain_forward(), logs.log_alpha()),
            Method::Scaled => (self.scaled_forward(), logs.filtered.clone()),
            Method::Log => {
                let (alpha, log_likelihood) = (logs.log_alpha(), logs.log_likelihood());
                return Ok(Forward { alpha, scale: None, log_likelihood });
            }
        };
        verify(method, (&found.alpha, found.log_likelihood), (&exact, logs.log_likelihood()))?;
        Ok(found)
    }

    /// The backward recursion. Fails where the plain or scaled form leaves the range of a float.
    pub fn backward(&self, method: Method) -> Result<Backward> {
        let logs = self.log_filter();
        let (found, exact) = match method {
            Method::Plain => (self.plain_backward(), self.log_backward(&logs).beta),
            Method::Scaled => (self.scaled_backward(), self.log_scaled_beta(&logs)),
            Method::Log => return Ok(self.log_backward(&logs)),
        };
        verify(method, (&found.beta, found.log_likelihood), (&exact, logs.log_likelihood()))?;
        Ok(found)
    }
}

/// Holds a table and its log-likelihood against the log form's. An underflow is often harmless, and only
/// the comparison tells whether it was.
fn verify(method: Method, found: (&Grid, f64), logs: (&Grid, f64)) -> Result<()> {
    let agree = |row: &[f64], logs: &[f64]| {
        let largest = logs.iter().fold(f64::MIN, |largest, &log| largest.max(log));
        row.iter().zip(logs).all(|(x, log)| ((x.ln() - largest).exp() - (log - largest).exp()).abs() < 1e-9)
    };
    let tables_agree = found.0.iter().zip(logs.0).all(|(row, logs)| agree(row, logs));
    if tables_agree && (found.1 == logs.1 || (found.1 - logs.1).abs() < 1e-10 * logs.1.abs().max(1.0)) {
        return Ok(());
    }
    let (name, remedy) = if method == Method::Plain { ("plain", "scaled or log") } else { ("scaled", "log") };
    let overflows = found.0.iter().flatten().any(|x| x.is_infinite());
    let fault = if overflows { "overflows" } else { "underflows" };
    Err(Error::Input(format!("the {name} recursion {fault} on this sequence; use the {remedy} method")))
}
