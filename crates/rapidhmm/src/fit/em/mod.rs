//! Expectation-maximisation from one start: the M-step, its acceleration, and the rule that ends a run.

mod accelerator;
mod maximize;
mod metric;
mod run;
mod stopping;

pub(super) use maximize::step_towards;
pub(super) use run::{EmRun, is_invalid, unless_invalid};
pub(super) use stopping::Trace;
