//! The columns that a model describes, as they are shown to people.

use std::borrow::Cow;

use rapidhmm::{Model, Support};

pub struct Observed<'a> {
    pub name: String,
    /// Its place among all the model's columns.
    pub place: usize,
    pub emission: usize,
    pub support: Support,
    texts: &'a [String],
}

impl<'a> Observed<'a> {
    pub fn all(model: &'a Model) -> Vec<Self> {
        let mut all = Vec::new();
        for (index, (emission, (places, _))) in
            model.emissions.iter().zip(model.emission_columns()).enumerate()
        {
            for (column, place) in places.enumerate() {
                let name =
                    emission.columns().get(column).cloned().unwrap_or_else(|| format!("x{}", all.len() + 1));
                let (support, texts) = (emission.family().support(), emission.symbols());
                all.push(Self { name, place, emission: index, support, texts });
            }
        }
        all
    }

    /// How many symbols the column has; none if it holds numbers.
    pub fn symbols(&self) -> usize {
        if let Support::Symbol(symbols) = self.support { symbols } else { self.texts.len() }
    }

    pub fn symbol(&self, code: usize) -> Cow<'a, str> {
        self.texts.get(code).map_or_else(|| code.to_string().into(), Cow::from)
    }
}
