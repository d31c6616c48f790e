//! The flags that describe the model to fit.

use clap::ValueEnum;

#[derive(clap::Args)]
#[command(next_help_heading = "The model")]
pub struct ModelOptions {
    /// The columns to model [default: all but the time axis]
    #[arg(short, long, value_name = "A,B", value_delimiter = ',')]
    pub columns: Vec<String>,

    #[arg(short, long, value_name = "[COLUMN=]FAMILY", value_delimiter = ',', value_parser = choice, help = family_help())]
    pub family: Vec<(Option<String>, Family)>,

    /// The form of the Gaussians' covariance
    #[arg(long, value_name = "FORM", value_parser = ["full", "diag", "spherical", "tied"])]
    pub covariance: Option<String>,

    /// The components of each state's Gaussian mixture [default: 2]
    #[arg(long, value_name = "N")]
    pub components: Option<usize>,

    /// Let the Gaussian means depend on this many earlier rows
    #[arg(long, value_name = "N")]
    pub lags: Option<usize>,

    /// Let the Gaussian means depend on these columns
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub covariates: Vec<String>,

    /// Let the move into each row depend on these of its columns
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub transition_covariates: Vec<String>,

    /// A column of known states, empty where unknown: numbers from 0, or names
    #[arg(long, value_name = "COLUMN")]
    pub labels: Option<String>,

    /// Take all rows as one sequence, though a column seems to tell several apart
    #[arg(long, conflicts_with = "group")]
    pub one_sequence: bool,

    /// Start each sequence from the chain's long-run distribution
    #[arg(long, conflicts_with = "transition_covariates")]
    pub stationary: bool,

    /// Count each start, move and symbol this much more often than it is seen, so that none is impossible
    #[arg(long, value_name = "COUNT", value_parser = positive)]
    pub pseudocount: Option<f64>,
}

impl ModelOptions {
    pub fn expected_names(&self) -> Vec<&str> {
        self.columns.iter().map(String::as_str).collect()
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Family {
    Gaussian,
    GaussianMixture,
    StudentT,
    #[value(alias = "lognormal")]
    LogNormal,
    Gamma,
    Beta,
    VonMises,
    Bernoulli,
    Categorical,
    Multinomial,
    Poisson,
    NegativeBinomial,
}

impl Family {
    pub fn name(self) -> String {
        self.to_possible_value().map_or_else(String::new, |value| value.get_name().into())
    }

    fn all_names() -> String {
        Self::value_variants().iter().map(|family| family.name()).collect::<Vec<_>>().join(", ")
    }

    /// Whether one distribution covers several columns together.
    pub fn is_joint(self) -> bool {
        matches!(self, Self::Gaussian | Self::GaussianMixture | Self::Multinomial)
    }
}

fn family_help() -> String {
    let names = Family::all_names();
    format!(
        "The family of the numeric columns, or of each one named: {names} [default: gaussian; categorical for text]"
    )
}

fn choice(text: &str) -> Result<(Option<String>, Family), String> {
    let (column, name) =
        text.rsplit_once('=').map_or((None, text), |(column, name)| (Some(column.trim().into()), name));
    let family = Family::from_str(&name.trim().replace('_', "-"), true);
    Ok((column, family.map_err(|_| format!("the families are {}", Family::all_names()))?))
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|&count: &f64| count > 0.0 && count.is_finite())
        .ok_or("give a number above 0, such as 0.1")
}
