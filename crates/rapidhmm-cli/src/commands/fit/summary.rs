//! What a fit tells: as text for people, and as JSON for programs.

use std::collections::HashMap;

use anyhow::Result;
use indicatif::HumanCount;
use rapidhmm::AnyModel;
use rapidhmm::analysis::Table;
use serde_json::{Value, json};

use super::plan::Plan;
use crate::dataset::Dataset;
use crate::search::Search;
use crate::terminal::{count, list};

type Candidate = rapidhmm::fit::Candidate<AnyModel>;
type Selection = rapidhmm::fit::Selection<AnyModel>;

/// A wide table may have a note for each of thousands of columns, which "Not used" sums up.
const MOST_NOTES: usize = 20;

pub struct Outcome<'a> {
    pub plan: &'a Plan<'a>,
    pub dataset: &'a Dataset<'a>,
    pub selection: &'a Selection,
    pub search: &'a Search,
}

/// A modelled column.
struct ColumnSummary<'a> {
    name: &'a str,
    family: &'a str,
    missing: usize,
}

impl Outcome<'_> {
    pub fn text(&self) -> Result<String> {
        let (Self { dataset, .. }, Candidate { model, report, aic, bic, .. }) = (self, self.best());
        let reading = &dataset.reading;
        let names =
            |columns: &[usize]| list(columns.iter().map(|&column| &dataset.source.head.names[column]));
        let describe = |ColumnSummary { name, family, missing }| match missing {
            0 => format!("{name} ({family})"),
            _ => format!("{name} ({family}, {} missing)", HumanCount(missing as u64)),
        };
        let mut size =
            format!("{} in {}", count(dataset.rows(), "row"), count(reading.sequences().count(), "sequence"));
        if !reading.group_columns().is_empty() {
            size += &format!(", by {}", names(reading.group_columns()));
        }
        let label = |(state, name)| format!("state {state} is {name}");
        let ending = if report.converged { "converged" } else { "not converged" };
        let facts = [
            ("Data", format!("{}, {size}", dataset.source.name)),
            ("Columns", list(self.columns()?.into_iter().map(describe))),
            ("Time axis", names(reading.time_columns())),
            ("Weights", names(reading.weight_column().as_slice())),
            (
                "Not used",
                if dataset.source.is_fasta() { String::new() } else { names(&reading.unused_columns()) },
            ),
            ("Labels", list(reading.schema().states.iter().enumerate().map(label))),
            ("Log-likelihood", format!("{:.4} (BIC {bic:.2}, AIC {aic:.2})", report.log_likelihood)),
            ("Search", format!("{}; {ending} after {}", self.search.outcome(), count(report.steps, "step"))),
        ];
        // The time axis has a line of its own.
        let notes = dataset.notes().into_iter().filter(|note| !note.starts_with("the time is in"));
        let facts = facts
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .chain(notes.take(MOST_NOTES).map(|note| ("Note", note)));
        let summary = facts.fold(model.summary(), |summary, (name, value)| summary.with_fact(name, value));
        Ok(match self.selection.candidates.len() {
            1 => format!("{summary}\n"),
            _ => format!("{}\n\n{summary}\n", self.comparison()),
        })
    }

    pub fn json(&self) -> Result<Value> {
        let scores = |Candidate { model, report, aic, bic, .. }: &Candidate| {
            let mut scores = json!({
                "states": states(model),
                "log_likelihood": report.log_likelihood,
                "parameters": model.free_parameters(),
                "bic": bic,
                "aic": aic,
                "converged": report.converged,
                "degenerate": report.degenerate,
                "steps": report.steps,
                "starts": report.starts,
                "doubtful": report.is_doubtful(),
            });
            if let Some(mixture) = model.mixture() {
                (scores["clusters"], scores["cluster_weights"]) =
                    (mixture.clusters().into(), mixture.weights().into());
            }
            scores
        };
        let column = |ColumnSummary { name, family, missing }| json!({"name": name, "family": family, "missing": missing});
        let mut answer = scores(self.best());
        let (Dataset { source, reading, .. }, rows) = (self.dataset, self.dataset.rows());
        let names =
            |columns: &[usize]| columns.iter().map(|&column| source.head.names[column].clone()).collect();
        answer["reached"] = self.search.reached.into();
        answer["rows"] = rows.into();
        answer["sequences"] = reading.sequences().count().into();
        answer["columns"] = self.columns()?.into_iter().map(column).collect();
        answer["time"] = names(reading.time_columns());
        answer["labels"] = reading.schema().states.clone().into();
        answer["notes"] = self.dataset.notes().into();
        answer["selection"] = self.selection.candidates.iter().map(scores).collect();
        answer["model"] = serde_json::from_str(&self.best().model.to_json()?)?;
        Ok(answer)
    }

    /// Reasons not to take the fit as it is.
    pub fn cautions(&self) -> Vec<&'static str> {
        let (Candidate { model, report, .. }, all) = (self.best(), &self.selection.candidates);
        let is_most = |size: fn(&AnyModel) -> usize| {
            size(&all[0].model) < size(model) && size(model) == size(&all[all.len() - 1].model)
        };
        let cautions = [
            (
                !report.converged,
                "the fit stopped before it converged; if it ran out of steps, allow more with --max-steps",
            ),
            (
                report.degenerate,
                "a state rests on too few distinct values; try fewer --states, or another --family",
            ),
            (is_most(states), "the most states tried did best; try more with --states"),
            (
                is_most(|model| model.models().len()),
                "the most clusters tried did best; try more with --clusters",
            ),
        ];
        let cautions = cautions.into_iter().filter_map(|(applies, caution)| applies.then_some(caution));
        cautions.chain(self.search.warning()).collect()
    }

    fn best(&self) -> &Candidate {
        &self.selection.candidates[self.selection.best]
    }

    fn comparison(&self) -> Table {
        let row = |(index, Candidate { model, report, aic, bic, .. }): (usize, &Candidate)| {
            let remarks = [
                (index == self.selection.best, "chosen"),
                (report.degenerate, "degenerate: a state fits too few distinct values"),
                (!report.converged, "not converged"),
            ];
            let cells = [
                states(model).to_string(),
                format!("{:.4}", report.log_likelihood),
                model.free_parameters().to_string(),
                format!("{bic:.2}"),
                format!("{aic:.2}"),
                list(remarks.into_iter().filter_map(|(applies, remark)| applies.then_some(remark))),
            ];
            model.mixture().map(|mixture| mixture.clusters().to_string()).into_iter().chain(cells).collect()
        };
        let clusters = self.best().model.mixture().map(|_| "clusters");
        Table {
            title: if clusters.is_some() { "Numbers of clusters and states" } else { "Number of states" }.into(),
            header: clusters.into_iter().chain(["states", "log-likelihood", "parameters", "BIC", "AIC"]).map(String::from).collect(),
            rows: self.selection.candidates.iter().enumerate().map(row).collect(),
            notes: (self.selection.candidates.iter().any(|candidate| candidate.report.degenerate)
                && !self.best().report.degenerate)
                .then(|| "A degenerate fit is passed over, since such a state makes its score look better than it is.".into())
                .into_iter()
                .collect(),
        }
    }

    fn columns(&self) -> Result<Vec<ColumnSummary<'_>>> {
        let Dataset { source, reading, encoding, .. } = self.dataset;
        let counts = self.plan.fields.iter().zip(reading.count_missing(encoding)?);
        let own = counts.filter(|(field, _)| field.derivation.is_none());
        let missing: HashMap<_, _> = own.map(|(field, count)| (field.column, count)).collect();
        let each = self
            .plan
            .parts
            .iter()
            .flat_map(|part| part.columns.iter().map(move |column| (column, &part.family)));
        Ok(each
            .map(|(column, family)| ColumnSummary {
                name: &source.head.names[*column],
                family,
                missing: missing[column],
            })
            .collect())
    }
}

/// The number of states in the model, or in each of its clusters.
fn states(model: &AnyModel) -> usize {
    model.models()[0].states()
}
