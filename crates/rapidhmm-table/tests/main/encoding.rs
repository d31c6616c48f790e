//! The choice of columns, and their values as the engine gets them.

use rapidhmm::emission::Poisson;
use rapidhmm::{Emission, Model};
use rapidhmm_table::{
    Alphabet, Column, Field, FrontEnd, Naming, Numbers, Purpose, Reading, Request, Table, Text, Values,
};

use crate::*;

/// The first values of a table's first column under these symbols, with -1 for missing.
fn encoded(reading: &Reading, symbols: &[&str], count: usize) -> rapidhmm::Result<Vec<f64>> {
    let encoding = reading.encode(&[Field { symbols: strings(symbols), ..Field::default() }])?;
    let block = reading.blocks(&encoding)?.remove(0);
    Ok((0..count)
        .map(|row| Some(block.get(row, 0)).filter(|value| !value.is_nan()).unwrap_or(-1.0))
        .collect())
}

pub fn counts_of(columns: &[&str]) -> Model {
    let emission =
        |name: &&str| Emission::new(Poisson, 2, 1).unwrap().with("rate", &[1.0, 9.0]).unwrap().named([*name]);
    Model::from_emissions(columns.iter().map(emission).collect::<Result<_>>().unwrap()).unwrap()
}

#[test]
fn a_fit_leaves_out_what_could_teach_it_nothing_and_says_so() {
    let cells = [
        ("x", noise()),
        ("constant", whole(|_| 3)),
        ("grade", text(|row| ["x", "10", "2", "ｘ"][scrambled(row, 4)])),
        ("blank", numbers(|_| f64::NAN)),
        ("remark", text(|row| if row % 50 == 7 { format!("dam {row}") } else { String::new() })),
        ("serial", text(|row| format!("s{row}"))),
        ("y", whole(|row| scrambled(row + 999, 50))),
    ];
    let reading = read(&cells, &Request::for_fit()).unwrap();
    let parts = reading.parts(reading.rest(), &[], None).unwrap();
    let parts =
        Vec::from_iter(parts.iter().map(|part| (&*part.family, &part.columns[..], part.symbols.join(" "))));
    assert_eq!(parts, [("gaussian", &[0, 6][..], "".into()), ("categorical", &[2], "2 10 x".into())]);
    assert_eq!((reading.unused_columns(), reading.notes().len()), (vec![1, 3, 4, 5], 4));
}

#[test]
fn categories_keep_their_order_and_masks_hold() {
    let (codes, nulls, dictionary) = ([2, 0, 0, -1], [0, 0, 1, 0], strings(&["poor", "fair", "good"]));
    let values = Values::Text(Text { is_ordered: true, ..Text::new(&codes, &dictionary) });
    let table =
        Table::new(vec![Column { nulls: Some(&nulls), ..Column::new("answer", values) }], FrontEnd::Python);
    let reading = Reading::new(table.unwrap(), &Request::for_fit()).unwrap();
    assert_eq!(reading.symbols(0).unwrap(), dictionary);
    assert_eq!(encoded(&reading, &["good", "poor"], 4).unwrap(), [0.0, 1.0, -1.0, -1.0]);
}

#[test]
fn symbols_are_found_however_another_program_has_saved_them() {
    let later = Request { columns: vec![None], ..Request::default() };
    let cells = [("x", text(|row| ["1.0", "TRUE", "'=a", "e\u{301}"][row % 4]))];
    assert_eq!(
        encoded(&read(&cells, &later).unwrap(), &["é", "=a", "True", "1"], 4).unwrap(),
        [3.0, 2.0, 1.0, 0.0]
    );
    assert_refused(
        encoded(&read(&cells, &later).unwrap(), &["1", "True"], 4),
        &["row 3", "'=a", "--allow-unseen"],
    );
    let lenient = Request { allow_unseen: true, ..later.clone() };
    assert_eq!(encoded(&read(&cells, &lenient).unwrap(), &["1", "True"], 3).unwrap(), [0.0, 1.0, -1.0]);

    let cells = [("x", whole(|row| 1 + row % 2))];
    assert_eq!(encoded(&read(&cells, &later).unwrap(), &["1", "2", "X"], 2).unwrap(), [0.0, 1.0]);
    assert_eq!(encoded(&read(&cells, &later).unwrap(), &["a", "b", "c"], 2).unwrap(), [1.0, 2.0]);

    let (mut genome, cells) = (later, [("x", text(|row| ["t", "N", "A"][row % 3]))]);
    genome.remembered.alphabet = Some(Alphabet::Nucleotides);
    assert_eq!(encoded(&read(&cells, &genome).unwrap(), &["A", "C", "G", "T"], 3).unwrap(), [3.0, -1.0, 0.0]);
}

#[test]
fn a_fill_code_is_refused_until_it_is_called_missing_or_real() {
    let code = f64::from(-999.9_f32);
    let cells = [
        ("wind", numbers(|row| if row == 1 { code } else { 5.0 + scrambled(row, 9) as f64 })),
        ("x", noise()),
    ];
    let second = |request| Ok(encoded(&read(&cells, &request)?, &[], 2)?[1]);
    assert_refused(second(Request::for_fit()), &["row 2", "--missing -999.9", "--real -999.9"]);
    assert_eq!(second(fit_with(|told| told.real = vec![-999.9])).unwrap(), code);
    assert_eq!(second(fit_with(|told| told.missing = Some(strings(&["-999.9"])))).unwrap(), -1.0);
    let only_in =
        |column: &str| fit_with(|told| told.missing_in = [(column.into(), strings(&["-999.9"]))].into());
    assert_eq!(second(only_in("wind")).unwrap(), -1.0);
    assert_refused(second(only_in("x")), &["row 2"]);
}

#[test]
fn a_matrix_is_one_block_and_stands_for_named_columns_in_order() {
    let (values, model) = ([4_u8, 1, 0, 7, 5, 2], counts_of(&["a", "b"]));
    let column =
        |place: usize| Column::new(place.to_string(), Values::Numbers(Numbers::in_matrix(&values, 2, place)));
    let table =
        Table::new(vec![column(0), column(1)], FrontEnd::Python).unwrap().with_naming(Naming::Positions);
    let reading = Reading::new(table, &Request::for_model(&model, Purpose::Score)).unwrap();
    let encoding = reading.encode(&reading.fields(&model).unwrap()).unwrap();
    assert_eq!(reading.blocks(&encoding).unwrap().len(), 1);
    assert_eq!(Vec::from_iter(reading.data(&encoding).unwrap().row(1)), [0.0, 7.0]);
}

#[test]
fn the_engines_refusal_points_at_the_inputs_own_cell() {
    let cells = [
        ("day", text(|row| day(backwards(row)))),
        ("N Storms", numbers(|row| if row == 4 { -3.0 } else { 1.0 })),
    ];
    let model = counts_of(&["n_storms"]);
    let table = table(&cells, FrontEnd::Command).with_places(|row| format!("line {}", row + 2));
    let reading = Reading::new(table, &Request::for_model(&model, Purpose::Score)).unwrap();
    let encoding = reading.encode(&reading.fields(&model).unwrap()).unwrap();
    let score = reading.call(&encoding, |data| model.log_likelihood(data));
    assert_refused(score, &["line 6, column \"N Storms\": -3 is not a count"]);
}
