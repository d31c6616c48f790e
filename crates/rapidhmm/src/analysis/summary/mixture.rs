//! The tables of a mixture.

use super::{MOST_LINES, Summary, Table, coefficients, counted, left_out, probability};
use crate::Mixture;
use crate::analysis::{MixtureErrors, StandardErrors};

impl Mixture {
    /// The clusters, and the model of each, as tables.
    pub fn summary(&self) -> Summary {
        self.summary_with(&MixtureErrors { membership: StandardErrors(Vec::new()), clusters: Vec::new() })
    }

    /// The same, with each estimate's standard error.
    pub fn summary_with(&self, errors: &MixtureErrors) -> Summary {
        let (mut tables, none) = (self.cluster_tables(&errors.membership), StandardErrors(Vec::new()));
        for (cluster, model) in self.models().iter().enumerate().take(MOST_LINES) {
            let own = model.summary_with(errors.clusters.get(cluster).unwrap_or(&none));
            let titled = |table: &Table| Table {
                title: format!("Cluster {cluster}. {}", table.title),
                ..table.clone()
            };
            tables.extend(own.tables().map(titled));
        }
        Summary {
            durations: None,
            title: format!("Mixture of {}", counted(self.clusters(), "hidden Markov model")),
            facts: Vec::new(),
            states: Table::default(),
            start: None,
            transitions: Table::default(),
            emissions: Vec::new(),
            clusters: tables,
        }
    }

    /// The table of the clusters' weights, and that of their coefficients if they have covariates. `errors` are the
    /// [membership's](MixtureErrors::membership).
    pub fn cluster_tables(&self, errors: &StandardErrors) -> Vec<Table> {
        let row = |cluster: usize| {
            let (first, end) = (self.first_state(cluster), self.first_state(cluster + 1));
            let states = if end - first == 1 { first.to_string() } else { format!("{first} to {}", end - 1) };
            let weight = probability(self.weights()[cluster], errors.get(None, "startprob"), cluster);
            vec![cluster.to_string(), weight, states]
        };
        let numbering = "Each cluster's own tables number its states from 0.".into();
        let weights = Table {
            title: "Clusters".into(),
            header: ["cluster", "weight", "states in the mixture"].map(String::from).into(),
            rows: (0..self.clusters().min(MOST_LINES)).map(row).collect(),
            notes: [numbering].into_iter().chain(left_out(self.clusters(), MOST_LINES, "cluster")).collect(),
        };
        let parameter = self.membership().start.parameter().map(std::slice::from_ref);
        let logit = parameter.and_then(|parameter| coefficients::logit_of("cluster", parameter, errors));
        let logit = logit.filter(|_| self.clusters() > 1).map(|mut table| {
            table.title = "Clusters: coefficients of the log-odds".into();
            table.notes.insert(0, "Odds are against cluster 0.".into());
            table
        });
        [weights].into_iter().chain(logit).collect()
    }
}
