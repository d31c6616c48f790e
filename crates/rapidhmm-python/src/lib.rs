//! `rapidhmm._native`: converts Python's arrays, releases the GIL and calls the library.
//!
//! A call takes a [`model::Model`] and its [`data::Data`], and runs through `Model::run`. The module's types
//! are declared in `python/rapidhmm/_native.pyi`.

mod analysis;
mod array;
mod cache;
mod columns;
mod command;
mod constraints;
mod data;
mod effects;
mod error;
mod file;
mod fit;
mod formula;
mod inference;
mod matrix;
mod mixture;
mod model;
mod online;
mod parts;
mod prediction;
mod random;
mod rates;
mod recursions;
mod remote;
mod runtime;
mod sample;
mod schema;
mod steps;
mod symbols;
mod table;
mod textbook;
mod time_to;
mod variational;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        analysis::{Stream, estimates, residuals, standard_errors, summary},
        array::last_axis,
        cache::Cache,
        command::run_command,
        data::Data,
        effects::{effects, histograms, residual_checks},
        file::{load, save},
        fit::{Options, Report, best_of, criteria, fit, fit_with, keep_events_possible},
        formula::{Past, Survey, formula_sources},
        inference::{decode, filter, log_densities, posteriors, sample_paths, score, score_sequences},
        mixture::{cluster_probabilities, cluster_weights_at, mixture, mixture_errors, mixture_parts},
        model::Model,
        online::{Online, partial_fit, remember},
        parts::count,
        prediction::{Forecast, OneStep, symbol_columns},
        random::{random_terms, take_random_effects},
        rates::{exact_states, rate_estimates, rate_matrix},
        recursions::{
            own_filter, own_forward_backward, own_log_likelihood, own_log_likelihoods, own_viterbi,
        },
        remote::{expect_packed, pack, unpack},
        sample::sample,
        schema::Schema,
        steps::{expect, log_lattices, maximize_chain, maximize_emission, weighted_chain},
        symbols::factorize,
        table::{Reading, column_names, find_columns, future_columns, plain_data, sorted_symbols},
        textbook::Trellis,
        time_to::TimeTo,
        variational::{dirichlet_terms, fit_variational},
    };

    #[pymodule_export]
    const MOST_CLUSTERS: usize = rapidhmm::limits::MAX_CLUSTERS;

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "Python's name for it")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
