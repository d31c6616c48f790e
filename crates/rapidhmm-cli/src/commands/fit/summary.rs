//! What a fit tells: as text for people, and as JSON for programs.

use anyhow::Result;
use indicatif::HumanCount;
use rapidhmm::analysis::Table;
use rapidhmm::fit::{Candidate, Selection};
use serde_json::{Value, json};

use super::plan::{Part, Plan};
use crate::binding::Bound;
use crate::dataset::Field;
use crate::terminal::{count, list};

pub struct Outcome<'a> {
    pub plan: &'a Plan<'a>,
    pub bound: &'a Bound<'a>,
    pub selection: &'a Selection,
}

/// A modelled column.
struct Column<'a> {
    name: &'a str,
    family: String,
    missing: usize,
}

impl Outcome<'_> {
    pub fn text(&self) -> String {
        let (dataset, Candidate { model, report, aic, bic, .. }) = (&self.bound.dataset, self.best());
        let table = &dataset.source.table;
        let describe = |Column { name, family, missing }| match missing {
            0 => format!("{name} ({family})"),
            _ => format!("{name} ({family}, {} missing)", HumanCount(missing as u64)),
        };
        let by_group = table
            .group
            .filter(|_| !dataset.source.is_fasta())
            .map_or_else(String::new, |group| format!(", by {}", table.names[group]));
        let size = format!(
            "{} in {}",
            count(dataset.rows(), "row"),
            count(dataset.sequences.lengths.len(), "sequence")
        );
        let times = table.time_columns();
        let is_unused = |column: &usize| {
            let is_read = dataset.requests.iter().any(|request| request.columns().contains(column));
            !is_read && table.group != Some(*column) && !times.contains(column)
        };
        let label = |(state, name)| format!("state {state} is {name}");
        let ending = if report.converged { "converged" } else { "not converged" };
        let facts = [
            ("Data", format!("{}, {size}{by_group}", dataset.source.name)),
            ("Columns", list(self.columns().into_iter().map(describe))),
            ("Time axis", list(times.iter().map(|&column| &table.names[column]))),
            ("Not used", list((0..table.names.len()).filter(is_unused).map(|column| &table.names[column]))),
            ("Labels", list(self.labels().iter().enumerate().map(label))),
            ("Log-likelihood", format!("{:.4} (BIC {bic:.2}, AIC {aic:.2})", report.log_likelihood)),
            (
                "Search",
                format!(
                    "{ending} after {}, from the best of {}",
                    count(report.steps, "step"),
                    count(report.starts, "start")
                ),
            ),
        ];
        let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
        let summary = facts.fold(model.summary(), |summary, (name, value)| summary.with_fact(name, value));
        match self.selection.candidates.len() {
            1 => format!("{summary}\n"),
            _ => format!("{}\n\n{summary}\n", self.comparison()),
        }
    }

    pub fn json(&self) -> Result<Value> {
        let scores = |Candidate { model, report, aic, bic, .. }: &Candidate| {
            json!({
                "states": model.states(),
                "log_likelihood": report.log_likelihood,
                "parameters": model.free_parameters(),
                "bic": bic,
                "aic": aic,
                "converged": report.converged,
                "degenerate": report.degenerate,
                "steps": report.steps,
                "starts": report.starts,
            })
        };
        let column =
            |Column { name, family, missing }| json!({"name": name, "family": family, "missing": missing});
        let mut answer = scores(self.best());
        answer["rows"] = self.bound.dataset.rows().into();
        answer["sequences"] = self.bound.dataset.sequences.lengths.len().into();
        answer["columns"] = self.columns().into_iter().map(column).collect();
        answer["labels"] = self.labels().into();
        answer["selection"] = self.selection.candidates.iter().map(scores).collect();
        answer["model"] = serde_json::from_str(&self.best().model.to_json()?)?;
        Ok(answer)
    }

    /// Reasons not to take the fit as it is.
    pub fn cautions(&self) -> Vec<&'static str> {
        let (report, tried) = (&self.best().report, self.selection.candidates.len());
        let cautions = [
            (!report.converged, "the fit stopped before it converged; allow more with --max-steps"),
            (
                report.degenerate,
                "a state rests on too few distinct values; try fewer --states, or another --family",
            ),
            (
                tried > 1 && self.selection.best + 1 == tried,
                "the most states tried did best; try more with --states",
            ),
        ];
        cautions.into_iter().filter_map(|(applies, caution)| applies.then_some(caution)).collect()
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
            vec![
                model.states().to_string(),
                format!("{:.4}", report.log_likelihood),
                model.free_parameters().to_string(),
                format!("{bic:.2}"),
                format!("{aic:.2}"),
                list(remarks.into_iter().filter_map(|(applies, remark)| applies.then_some(remark))),
            ]
        };
        Table {
            title: "Number of states".into(),
            header: ["states", "log-likelihood", "parameters", "BIC", "AIC"].map(String::from).into(),
            rows: self.selection.candidates.iter().enumerate().map(row).collect(),
            notes: (self.selection.candidates.iter().any(|candidate| candidate.report.degenerate)
                && !self.best().report.degenerate)
                .then(|| "A degenerate fit is passed over, since such a state makes its score look better than it is.".into())
                .into_iter()
                .collect(),
        }
    }

    fn columns(&self) -> Vec<Column<'_>> {
        let (dataset, mut columns) = (&self.bound.dataset, Vec::new());
        for Part { family, request } in &self.plan.parts {
            let missing = dataset.field(request).map(Field::count_missing).unwrap_or_default();
            let names = request.columns().iter().map(|&column| &dataset.source.table.names[column]);
            columns.extend(names.zip(missing).map(|(name, missing)| Column {
                name,
                family: family.name(),
                missing,
            }));
        }
        columns
    }

    /// The name of each state, if the labels are names.
    pub fn labels(&self) -> &[String] {
        match self.bound.labels.map(|field| &self.bound.dataset.fields[field]) {
            Some(Field::Symbols(symbols)) => &symbols.names,
            _ => &[],
        }
    }
}
