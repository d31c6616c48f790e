//! What Parquet's own types leave out, and Arrow's writers store beside them: zones, durations and the order of
//! categories. The schema is a FlatBuffer, of which so little is needed that the `arrow` crates are not worth their
//! time to build.

use std::collections::HashMap;

use base64::Engine;

const TIMESTAMP: u8 = 10;
const DURATION: u8 = 18;

pub enum ArrowType {
    Zoned(String),
    /// With the nanoseconds of a tick.
    Duration(i64),
    OrderedCategories,
}

/// The columns that have one of these types, by name, given the value of the key `ARROW:schema`.
pub fn types(encoded: &str) -> Option<HashMap<String, ArrowType>> {
    let message = base64::engine::general_purpose::STANDARD.decode(encoded).ok()?;
    // A message begins with its length, which may follow a mark.
    let bytes = message.strip_prefix(&[0xff; 4]).unwrap_or(&message).get(4..)?;
    let fields = Node { bytes, at: 0 }.follow()?.field(2)?.follow()?.field(1)?.follow()?;
    let describe = |field: Node| {
        let (name, details) = (field.field(0)?.text()?, field.field(3)?.follow()?);
        let is_ordered = || Some(field.field(4)?.follow()?.field(2)?.read()? == [1]);
        let arrow_type = match field.field(2)?.read()? {
            _ if is_ordered() == Some(true) => ArrowType::OrderedCategories,
            [TIMESTAMP] => ArrowType::Zoned(details.field(1)?.text()?),
            [DURATION] => {
                let [unit] = details.field(0).and_then(Node::read).unwrap_or([1]);
                ArrowType::Duration(*[1_000_000_000, 1_000_000, 1000, 1].get(usize::from(unit))?)
            }
            _ => return None,
        };
        Some((name, arrow_type))
    };
    let each = (1..=fields.number()?).map_while(|index| Node { bytes, at: fields.at + 4 * index }.follow());
    Some(each.filter_map(describe).collect())
}

/// A place in a FlatBuffer.
#[derive(Clone, Copy)]
struct Node<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Node<'_> {
    fn read<const N: usize>(self) -> Option<[u8; N]> {
        self.bytes.get(self.at..)?.first_chunk().copied()
    }

    fn number(self) -> Option<usize> {
        usize::try_from(u32::from_le_bytes(self.read()?)).ok()
    }

    /// What the offset at this place points to.
    fn follow(self) -> Option<Self> {
        Some(Self { at: self.at.checked_add(self.number()?)?, ..self })
    }

    /// A field of the table at this place, unless it has its default value. A table begins with the distance to
    /// its directory, which holds its own size, the table's size, and the offset of each field.
    fn field(self, index: usize) -> Option<Self> {
        let directory =
            self.at.checked_add_signed((i32::from_le_bytes(self.read()?) as isize).checked_neg()?)?;
        let entry = |offset: usize| {
            Some(usize::from(u16::from_le_bytes(Self { at: directory + offset, ..self }.read()?)))
        };
        let offset = entry(4 + 2 * index).filter(|&offset| offset > 0 && entry(0) > Some(4 + 2 * index))?;
        Some(Self { at: self.at + offset, ..self })
    }

    fn text(self) -> Option<String> {
        let start = self.follow()?;
        Some(str::from_utf8(self.bytes.get(start.at + 4..)?.get(..start.number()?)?).ok()?.into())
    }
}
