//! Arrays of numbers as nested JSON lists.

use std::fmt;

use serde::de::{self, DeserializeSeed, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::value::RawValue;

/// Values with their shape, last axis fastest.
pub(super) struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

/// A list that is written on one line.
#[derive(Deserialize)]
pub(super) struct Line<T>(pub T);

impl<T: Serialize> Serialize for Line<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let line =
            serde_json::to_string(&self.0).and_then(|text| RawValue::from_string(text.replace(',', ", ")));
        line.map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl Serialize for Array {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Nested(&self.shape, &self.values).serialize(serializer)
    }
}

struct Nested<'a>(&'a [usize], &'a [f64]);

impl Serialize for Nested<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self([], values) => values[0].serialize(serializer),
            Self([_], values) => Line(values).serialize(serializer),
            Self([len, inner @ ..], values) => {
                serializer.collect_seq(values.chunks(values.len() / len).map(|part| Nested(inner, part)))
            }
        }
    }
}

impl<'de> Deserialize<'de> for Array {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut values = Vec::new();
        let shape = Flatten(&mut values).deserialize(deserializer)?;
        Ok(Self { shape, values })
    }
}

/// Appends the numbers of nested lists to one vector, and yields their shape.
struct Flatten<'a>(&'a mut Vec<f64>);

impl<'de> DeserializeSeed<'de> for Flatten<'_> {
    type Value = Vec<usize>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Vec<usize>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Flatten<'_> {
    type Value = Vec<usize>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number or a list of numbers")
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Vec<usize>, E> {
        self.0.push(value);
        Ok(Vec::new())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Vec<usize>, E> {
        self.visit_f64(value as f64)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Vec<usize>, E> {
        self.visit_f64(value as f64)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<usize>, A::Error> {
        let mut shape = vec![0];
        while let Some(inner) = items.next_element_seed(Flatten(self.0))? {
            if shape[0] == 0 {
                shape.extend(inner);
            } else if !shape[1..].iter().eq(&inner) {
                return Err(de::Error::custom("the rows of an array differ in length"));
            }
            shape[0] += 1;
        }
        Ok(shape)
    }
}
