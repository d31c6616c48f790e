//! A table's values as the numbers that the engine reads: in place wherever they already are such.

use std::collections::hash_map::Entry;
use std::sync::Mutex;

use bytemuck::Pod;
use foldhash::{HashMap, HashSet};
use rapidhmm::{Block, Data, Error, Result, Role, Runtime};

use crate::column::with_slice;
use crate::fill_codes::Extent;
use crate::formula::{Before, Deriver};
use crate::store::Store;
use crate::symbols::{MissingCodes, Vocabulary, first_rows, truth_value, used_entries};
use crate::wording::{number, quoted, quoted_list};
use crate::{Codes, Field, FrontEnd, Note, Numbers, Past, Purpose, Reading, Text, Values, labels};

/// The values of some fields and of the labels, in the engine's order. Most stay in the table, so an encoding is
/// of use only with the [`Reading`] that made it.
pub struct Encoding {
    /// One for each of the engine's columns.
    fields: Vec<Field>,
    arrays: Vec<Array>,
    labels: Option<Array>,
}

/// The values of one or more neighbouring fields.
enum Array {
    /// The whole array that holds this column of the table, with its code for a missing value.
    InPlace {
        column: usize,
        missing: Option<f64>,
    },
    Floats(Store<f64>),
    /// Symbols, of which -1 is missing.
    Codes(Store<i32>),
    /// Symbols, of which 255 is missing.
    Bytes(Store<u8>),
}

/// What the values of a column are taken to mean.
struct Meaning<'a> {
    symbols: &'a [String],
    missing: MissingCodes<'a>,
    kind: Kind,
    /// Whether a text that is none of the symbols is a missing value.
    is_open: bool,
}

/// What the symbols of a column are to the model.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Symbols,
    States,
    Levels,
}

/// Gives a covariate its mean where it is missing at these positions, at which no density or move reads it. The engine
/// allows such gaps, but would make sure of each one at every step of a fit.
fn fill_unread(values: &mut [f64], positions: impl Iterator<Item = usize>) {
    let present = || values.iter().filter(|value| !value.is_nan());
    let mean = present().sum::<f64>() / present().count().max(1) as f64;
    for position in positions {
        if values[position].is_nan() && mean.is_finite() {
            values[position] = mean;
        }
    }
}

impl Reading<'_> {
    /// Converts these fields and the labels. A code such as -999 that has not been explained is refused on the
    /// command line. Python has no way to explain one, and gets a warning in a fit.
    pub fn encode(&self, fields: &[Field]) -> Result<Encoding> {
        self.encode_after(fields, Before::Nothing)
    }

    /// As [`encode`](Self::encode), for rows that continue sequences which have these pasts.
    pub fn encode_continuing(&self, fields: &[Field], pasts: &[Past]) -> Result<Encoding> {
        self.check_pasts(pasts)?;
        self.encode_after(fields, Before::Pasts(pasts))
    }

    /// The past of each sequence after these rows. `earlier` has each one's before them, unless they begin here.
    pub fn pasts(&self, encoding: &Encoding, earlier: Option<&[Past]>) -> Result<Vec<Past>> {
        earlier.into_iter().try_for_each(|pasts| self.check_pasts(pasts))?;
        let mut deriver = self.deriver(&encoding.fields, earlier.map_or(Before::Nothing, Before::Pasts));
        deriver.pasts = vec![Past::default(); self.sequences().count()];
        for derivation in
            encoding.fields.iter().flat_map(|field| &field.derivation).filter(|own| own.remembers())
        {
            deriver.column(derivation, None)?;
        }
        for field in encoding.fields.iter().filter(|field| field.role == Some(Role::Elapsed)) {
            self.remember_times(field.column, &mut deriver.pasts);
        }
        Ok(deriver.pasts)
    }

    fn check_pasts(&self, pasts: &[Past]) -> Result<()> {
        match (self.sequences().count(), pasts.len()) {
            (found, known) if found != known => crate::refuse!("{found} sequences cannot continue {known}"),
            _ => Ok(()),
        }
    }

    pub(crate) fn encode_after(&self, fields: &[Field], before: Before) -> Result<Encoding> {
        let encoding = self.convert(fields, before)?;
        let is_command = self.table().front_end == FrontEnd::Command;
        if is_command || (self.request.purpose == Purpose::Fit && !self.request.as_given) {
            match self.find_fill_code(fields, &mut Vec::new()) {
                Some(complaint) if is_command => return Err(complaint),
                complaint => {
                    complaint.into_iter().for_each(|error| self.note(Note::warning(error.to_string())))
                }
            }
        }
        Ok(encoding)
    }

    /// Adds the table's numbers to the extents of the rows before them, and complains of the first stray code.
    pub(crate) fn find_fill_code(&self, fields: &[Field], extents: &mut Vec<Extent>) -> Option<Error> {
        let (table, mut seen) = (self.table(), HashSet::default());
        let sources = fields.iter().filter(|field| field.symbols.is_empty()).flat_map(Field::sources);
        let sources = Vec::from_iter(sources.filter(|&(column, _)| seen.insert(column)));
        extents.resize(sources.len(), Extent::default());
        let mut measured = Vec::new();
        for ((column, name), extent) in sources.into_iter().zip(extents) {
            if let Values::Numbers(numbers) = &table.columns[column].values {
                measured.push((column, numbers, self.missing_codes(column, name).numbers, extent));
            }
        }
        // The columns of a matrix take turns at each stretch of rows, while it is in the cache.
        for start in (0..table.rows()).step_by(Extent::STRETCH) {
            let stretch = start..table.rows().min(start + Extent::STRETCH);
            for (column, numbers, missing, extent) in &mut measured {
                extent.add(&table.columns[*column], numbers, stretch.clone(), missing);
            }
        }
        measured.iter().find_map(|(column, .., extent)| extent.stray_code(table, *column, self.schema()))
    }

    /// The codes of a column, which a model may know by another name.
    fn missing_codes(&self, column: usize, name: Option<&str>) -> MissingCodes<'_> {
        let own = self.table().name(column);
        MissingCodes::new(self.schema(), &[own, name.unwrap_or(own)])
    }

    fn deriver<'s>(&'s self, fields: &[Field], before: Before<'s>) -> Deriver<'s> {
        let mut deriver = Deriver::new(self, before);
        let is_open = |field: &&Field| {
            field.known_symbols.is_some() || (self.request.allow_unseen && !field.symbols.is_empty())
        };
        deriver.open_columns = fields.iter().filter(is_open).map(|field| field.column).collect();
        deriver
    }

    pub(crate) fn convert(&self, fields: &[Field], before: Before) -> Result<Encoding> {
        // For each emission that has lags, 1 at the positions that lack one. Its values are missing there.
        let (mut deriver, mut lacks_lag) =
            (self.deriver(fields, before), HashMap::<usize, Store<u8>>::default());
        let mut derived = Vec::new();
        for (field, derivation) in fields.iter().filter_map(|field| Some((field, field.derivation.as_ref()?)))
        {
            let flags = match field.role {
                Some(Role::Covariate(emission)) if derivation.has_lags() => {
                    Some(match lacks_lag.entry(emission) {
                        Entry::Occupied(flags) => flags.into_mut(),
                        Entry::Vacant(place) => place.insert(self.table().allocate(self.table().rows())?),
                    })
                }
                _ => None,
            };
            derived.push(deriver.column(derivation, flags.map(|flags| &mut flags[..]))?);
        }
        if self.request.purpose == Purpose::Fit {
            for (field, values) in fields.iter().filter(|field| field.derivation.is_some()).zip(&mut derived)
            {
                match field.role {
                    Some(Role::Covariate(emission)) if lacks_lag.contains_key(&emission) => {
                        let flags = lacks_lag[&emission].iter().enumerate();
                        fill_unread(
                            values,
                            flags.filter(|(_, flag)| **flag != 0).map(|(position, _)| position),
                        );
                    }
                    Some(Role::Transition) => {
                        fill_unread(values, self.sequences().iter().map(|rows| rows.start))
                    }
                    _ => {}
                }
            }
        }
        let blanks = |field: &Field| match field.role {
            Some(Role::Observed(emission)) => lacks_lag.get(&emission),
            _ => None,
        };

        let (mut arrays, mut left, mut derived) = (Vec::new(), fields, derived.into_iter());
        while let [field, ..] = left {
            let (array, width) = if field.derivation.is_some() {
                (derived.next().map(Array::Floats), 1)
            } else if field.role == Some(Role::Elapsed) {
                (Some(Array::Floats(self.elapsed(field.column, before)?)), 1)
            } else if let Some((whole, width)) = self.whole_matrix(left).filter(|_| lacks_lag.is_empty()) {
                (Some(whole), width)
            } else {
                (Some(self.convert_field(field, blanks(field))?), 1)
            };
            arrays.extend(array);
            left = &left[width..];
        }
        let labels = self.label_column().map(|column| {
            let (symbols, missing) = (&self.schema().states, self.missing_codes(column, None));
            self.convert_column(column, &Meaning { symbols, missing, kind: Kind::States, is_open: false })
        });
        Ok(Encoding { fields: fields.to_vec(), arrays, labels: labels.transpose()? })
    }

    /// The values of one of the table's own columns, which are missing wherever `blanks` is not 0.
    fn convert_field(&self, field: &Field, blanks: Option<&Store<u8>>) -> Result<Array> {
        let (symbols, missing) = (&field.symbols, self.missing_codes(field.column, field.name.as_deref()));
        let is_open = self.request.allow_unseen || field.known_symbols.is_some();
        let array =
            self.convert_column(field.column, &Meaning { symbols, missing, kind: Kind::Symbols, is_open })?;
        // Symbols that are numbers have no vocabulary to be absent from.
        let first_unknown = field.known_symbols.filter(|_| symbols.is_empty());
        if blanks.is_none() && first_unknown.is_none() {
            return Ok(array);
        }
        let mut values = self.floats(array)?;
        for (position, value) in values.iter_mut().enumerate() {
            let is_unknown =
                first_unknown.is_some_and(|first| *value >= first as f64 && value.fract() == 0.0);
            if is_unknown || blanks.is_some_and(|blanks| blanks[position] != 0) {
                *value = f64::NAN;
            }
        }
        Ok(Array::Floats(values))
    }

    /// The numbers in a source of covariates, or the number of each row's level if it has `levels`.
    pub(crate) fn source(
        &self,
        column: usize,
        name: &str,
        levels: &[String],
        is_open: bool,
    ) -> Result<Store<f64>> {
        let missing = self.missing_codes(column, Some(name));
        self.floats(
            self.convert_column(column, &Meaning { symbols: levels, missing, kind: Kind::Levels, is_open })?,
        )
    }

    /// The values of one column as floats that can be changed.
    fn floats(&self, array: Array) -> Result<Store<f64>> {
        if let Array::Floats(values) = array {
            return Ok(values);
        }
        let (block, mut values) = (self.block(&array)?, self.table().allocate(self.table().rows())?);
        values.iter_mut().enumerate().for_each(|(position, value)| *value = block.get(position, 0));
        Ok(values)
    }

    /// The array that the first fields make up, and its width, if the engine can read it as it is.
    fn whole_matrix(&self, fields: &[Field]) -> Option<(Array, usize)> {
        let plain_numbers = |field: &Field| match &self.table().columns[field.column] {
            crate::Column {
                values: Values::Numbers(numbers) | Values::Booleans(numbers),
                nulls: None,
                ..
            } => Some(*numbers).filter(|_| {
                field.symbols.is_empty()
                    && field.known_symbols.is_none()
                    && field.derivation.is_none()
                    && field.role != Some(Role::Elapsed)
            }),
            _ => None,
        };
        let address = |numbers: Numbers| with_slice!(numbers.matrix, values => values.as_ptr().addr());
        let codes_of = |field: &Field| self.missing_codes(field.column, field.name.as_deref()).numbers;
        let (first, codes) = (plain_numbers(&fields[0])?, codes_of(&fields[0]));
        let is_in_place = |(place, field): (usize, &Field)| {
            plain_numbers(field).is_some_and(|own| {
                (address(own), own.width, own.column) == (address(first), first.width, place)
            }) && codes_of(field) == codes
        };
        let is_whole = !self.is_reordered()
            && codes.len() <= 1
            && fields.get(..first.width)?.iter().enumerate().all(is_in_place);
        is_whole.then(|| {
            (Array::InPlace { column: fields[0].column, missing: codes.first().copied() }, first.width)
        })
    }

    fn convert_column(&self, index: usize, meaning: &Meaning) -> Result<Array> {
        let (table, column) = (self.table(), &self.table().columns[index]);
        let spells_a_number = |symbol: &String| symbol.parse().is_ok_and(f64::is_finite);
        let matches_by_value = match column.values {
            _ if meaning.kind == Kind::Levels => !meaning.symbols.is_empty(),
            Values::Booleans(_) => {
                meaning.symbols.iter().any(|s| truth_value(s).is_some() || spells_a_number(s))
            }
            Values::Numbers(_) => meaning.symbols.iter().any(spells_a_number),
            _ => !meaning.symbols.is_empty(),
        };
        match &column.values {
            Values::Text(text) => self.convert_text(index, text, meaning),
            Values::Other(what) => Err(table.bad_cell(
                0,
                index,
                format!("the column holds {what}, and not real numbers or symbols"),
            )),
            _ if matches_by_value => {
                let vocabulary = Vocabulary::new(meaning.symbols, false);
                let mut codes = HashMap::default();
                for row in first_rows(column, table.rows()) {
                    let text = column.spelled(row);
                    let text = match column.values {
                        Values::Booleans(_) if vocabulary.code(&text).is_none() => {
                            number(column.number(row)).into()
                        }
                        _ => text,
                    };
                    let code = self
                        .value_of(&text, meaning, &vocabulary)
                        .map_err(|problem| table.bad_cell(row, index, problem))?;
                    codes.insert(column.key(row), if code.is_nan() { -1 } else { code as i32 });
                }
                self.gather(|row| codes.get(&column.key(row)).copied().unwrap_or(-1)).map(Array::Codes)
            }
            Values::Times(_) => {
                Err(table.bad_cell(0, index, format!("{} is a time, and not a number", column.spelled(0))))
            }
            // Numbers that spell none of the symbols are the symbols' own numbers.
            Values::Numbers(numbers) | Values::Booleans(numbers) => {
                let (codes, Numbers { width, column: offset, .. }) = (&meaning.missing.numbers, *numbers);
                if column.nulls.is_none() && codes.is_empty() {
                    with_slice!(numbers.matrix, values => {
                        self.gather(|row| rapidhmm::Number::widen(values[row * width + offset]))
                    })
                } else {
                    self.gather(|row| {
                        Some(column.number(row)).filter(|value| !codes.contains(value)).unwrap_or(f64::NAN)
                    })
                }
                .map(Array::Floats)
            }
        }
    }

    fn convert_text(&self, index: usize, text: &Text, meaning: &Meaning) -> Result<Array> {
        let (table, column) = (self.table(), &self.table().columns[index]);
        let vocabulary = Vocabulary::new(
            meaning.symbols,
            self.schema().alphabet.is_some() && meaning.kind == Kind::Symbols,
        );
        let values: Vec<_> =
            text.dictionary.iter().map(|entry| self.value_of(entry, meaning, &vocabulary)).collect();
        let is_unchanged = |code: usize| values[code] == Ok(code as f64);
        let is_used = match (0..values.len()).all(is_unchanged) {
            true => Vec::new(),
            false => used_entries(column, text, table.rows()),
        };
        if is_used.iter().zip(&values).any(|(&is_used, value)| is_used && value.is_err()) {
            for row in 0..table.rows() {
                if let Some(Err(problem)) = column.key(row).map(|code| &values[code as usize]) {
                    return Err(table.bad_cell(row, index, problem));
                }
            }
        }
        let is_narrow = matches!(text.codes, Codes::Narrow(_));
        if !self.is_reordered()
            && column.nulls.is_none()
            && (0..is_used.len()).all(|code| !is_used[code] || is_unchanged(code))
        {
            return Ok(Array::InPlace { column: index, missing: Some(if is_narrow { 255.0 } else { -1.0 }) });
        }
        let values: Vec<_> = values.into_iter().map(|value| value.unwrap_or(f64::NAN)).collect();
        let value =
            |row| text.code(row).filter(|_| !column.is_null(row)).map_or(f64::NAN, |code| values[code]);
        let code = |row| Some(value(row)).filter(|code| !code.is_nan());
        match meaning.symbols.len() {
            0 => self.gather(value).map(Array::Floats),
            1..255 => self.gather(|row| code(row).map_or(u8::MAX, |code| code as u8)).map(Array::Bytes),
            _ => self.gather(|row| code(row).map_or(-1, |code| code as i32)).map(Array::Codes),
        }
    }

    /// The number that a text stands for, which is NaN if it is missing; or else what is wrong with it.
    fn value_of(
        &self,
        text: &str,
        meaning: &Meaning,
        vocabulary: &Vocabulary,
    ) -> std::result::Result<f64, String> {
        let is_missing =
            meaning.missing.has_text(text) || (meaning.kind == Kind::States && labels::is_unknown(text));
        if meaning.symbols.is_empty() {
            let zero = || self.schema().zero.iter().any(|word| word == text).then_some(0.0);
            let value = is_missing.then_some(f64::NAN).or_else(|| text.trim().parse().ok()).or_else(zero);
            return value
                .or_else(|| truth_value(text))
                .ok_or_else(|| format!("{} is not a number", quoted(text)));
        }
        // A model that has learnt the empty text as a symbol keeps it.
        match vocabulary.code(text).filter(|_| !is_missing || text.is_empty()) {
            Some(code) => Ok(code as f64),
            None if is_missing || meaning.is_open => Ok(f64::NAN),
            None if meaning.kind == Kind::Levels => Err(format!(
                "{} is not one of the levels that the model was fitted to ({}), so it has no coefficient",
                quoted(text),
                quoted_list(meaning.symbols)
            )),
            None if meaning.kind == Kind::States => Err(format!(
                "{} is not one of the model's states ({})",
                quoted(text),
                quoted_list(meaning.symbols)
            )),
            None => Err(format!(
                "{} is not one of the model's {} symbols ({}); correct it, or {}",
                quoted(text),
                meaning.symbols.len(),
                quoted_list(meaning.symbols),
                self.table().front_end.choose("make it missing", "add --allow-unseen")
            )),
        }
    }

    /// The value of each row, in the engine's order.
    #[inline]
    fn gather<T: Pod + Send>(&self, value: impl Fn(usize) -> T + Sync) -> Result<Store<T>> {
        /// Fewer rows than this are not worth a thread.
        const FEWEST_ROWS: usize = 1 << 20;
        let (mut values, rows) = (self.table().allocate(self.table().rows())?, &self.grouping.rows);
        let share = values.len().div_ceil(Runtime::current().thread_count()).max(FEWEST_ROWS);
        let (threads, parts) =
            (values.len().div_ceil(share), Mutex::new(values.chunks_mut(share).enumerate()));
        let fill = || {
            while let Some((number, part)) = parts.lock().ok().and_then(|mut parts| parts.next()) {
                part.iter_mut()
                    .zip(number * share..)
                    .for_each(|(slot, position)| *slot = value(rows.get(position)));
            }
        };
        std::thread::scope(|scope| {
            // If the system has no thread to spare, this one does the work.
            (1..threads).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, fill)));
            fill();
        });
        Ok(values)
    }

    fn block<'s>(&'s self, array: &'s Array) -> Result<Block<'s>> {
        let (block, missing) = match array {
            Array::Floats(values) => (Block::column(&values[..]), None),
            Array::Codes(codes) => (Block::column(&codes[..]), Some(-1.0)),
            Array::Bytes(codes) => (Block::column(&codes[..]), Some(255.0)),
            &Array::InPlace { column, missing } => {
                match self.table().columns.get(column).map(|column| &column.values) {
                    Some(Values::Numbers(numbers) | Values::Booleans(numbers)) => (
                        with_slice!(numbers.matrix, values => Block::matrix(values, numbers.width)?),
                        missing,
                    ),
                    Some(&Values::Text(Text { codes: Codes::Narrow(codes), .. })) => {
                        (Block::column(codes), missing)
                    }
                    Some(&Values::Text(Text { codes: Codes::Wide(codes), .. })) => {
                        (Block::column(codes), missing)
                    }
                    _ => crate::refuse!("the encoding belongs to another table"),
                }
            }
        };
        Ok(missing.into_iter().fold(block, Block::with_missing))
    }

    /// The encoded fields, side by side.
    pub fn blocks<'s>(&'s self, encoding: &'s Encoding) -> Result<Vec<Block<'s>>> {
        encoding.arrays.iter().map(|array| self.block(array)).collect()
    }

    /// The known state at each position, if there are labels.
    pub fn labels<'s>(&'s self, encoding: &'s Encoding) -> Result<Option<Block<'s>>> {
        encoding.labels.as_ref().map(|labels| self.block(labels)).transpose()
    }

    /// The engine's data, with their sequences, labels and weights.
    pub fn data<'s>(&'s self, encoding: &'s Encoding) -> Result<Data<'s>> {
        let data = Data::new(self.blocks(encoding)?)?.with_sequences(self.sequences().view())?;
        let data = self.labels(encoding)?.into_iter().try_fold(data, Data::with_labels)?;
        self.weights().into_iter().try_fold(data, Data::with_weights)
    }

    /// Calls the engine, and words any refusal in the terms of the table.
    pub fn call<T>(&self, encoding: &Encoding, work: impl FnOnce(&Data) -> Result<T>) -> Result<T> {
        work(&self.data(encoding)?).map_err(|error| self.explain(encoding, error))
    }

    /// An error of the engine's, with the place of a bad value as the user knows it.
    pub fn explain(&self, encoding: &Encoding, error: Error) -> Error {
        let (table, front_end) = (self.table(), self.table().front_end);
        match error {
            Error::Observation { row, column, value, ref expected, .. } if row < table.rows() => {
                let field = encoding.fields.get(column);
                if let Some(Field { derivation: Some(derivation), name: Some(name), .. }) = field {
                    return derivation.explain(self, name, row, value);
                }
                let Some(column) = field.map(|field| field.column).or(self.label_column()) else {
                    return error;
                };
                let problem = match value.is_nan() {
                    true => {
                        format!("a missing value is not {expected}{}", front_end.choose("", "; fill it in"))
                    }
                    false => {
                        let advice = front_end
                            .choose("", "; correct it, name it in --missing, or fit another --family");
                        format!("{} is not {expected}{advice}", number(value))
                    }
                };
                table.bad_cell(self.input_row(row), column, problem)
            }
            Error::Impossible { sequence, .. } if front_end == FrontEnd::Command => Error::Input(format!(
                "the model cannot produce {}: every path of states has probability zero; check the \
                 labels, and any zeros or last states that the model was given",
                self.sequence_name(sequence)
                    .map_or("these data".into(), |name| format!("sequence {}", quoted(&name)))
            )),
            other => other,
        }
    }

    /// How many values each encoded field lacks.
    pub fn count_missing(&self, encoding: &Encoding) -> Result<Vec<usize>> {
        let count =
            |block: &Block, column| (0..block.rows()).filter(|&row| block.get(row, column).is_nan()).count();
        let blocks = self.blocks(encoding)?;
        Ok(blocks
            .iter()
            .flat_map(|block| (0..block.width()).map(move |column| count(block, column)))
            .collect())
    }
}
