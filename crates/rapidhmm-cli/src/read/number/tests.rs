use super::*;

fn read(text: &str, decimal: Decimal) -> Result<f64, Flaw> {
    let (format, mut plain) = (NumberFormat { decimal, ..NumberFormat::default() }, [0.0]);
    format.parse_plain(&[Cell::Text(text)], 1, &mut plain);
    let general = format.parse(Cell::Text(text));
    assert!(!plain[0].is_finite() || general == Ok(plain[0]), "{text}");
    general
}

#[test]
fn numbers_are_read_as_spreadsheets_show_them() {
    for text in [
        "-1234.5",
        "-1,234.5",
        "−1 234.5",
        "($1,234.50)",
        "-1'234.5",
        "-1.2345E3",
        "-1234.5 %",
        "1,234.50-",
        "－１２３４．５",
    ] {
        assert_eq!(read(text, Decimal::Point), Ok(-1234.5), "{text}");
    }
    for text in ["1234,5", "1.234,5", "1\u{a0}234,5 €", "+1,2345e+03"] {
        assert_eq!(read(text, Decimal::Comma), Ok(1234.5), "{text}");
    }
}

#[test]
fn the_quick_path_rounds_as_the_standard_library_does() {
    for (index, decimals) in (0..20_000_u64).flat_map(|index| (0..18).map(move |decimals| (index, decimals)))
    {
        let text = format!("{:.decimals$}", (index as f64).tan() * 10_f64.powi(index as i32 % 7));
        assert_eq!(read(&text, Decimal::Point), Ok(text.parse().unwrap()));
        assert_eq!(read(&text.replace('.', ","), Decimal::Comma), Ok(text.parse().unwrap()));
    }
}

#[test]
fn what_only_resembles_a_number_is_refused() {
    for text in ["8O1", "1,23", "12 34", "1.2.3", "--1", "inf", "1e999", "0,123", "e5", "$", "12-", "10²"] {
        assert!(read(text, Decimal::Point).is_err(), "{text}");
    }
}

#[test]
fn an_unsettled_mark_is_refused_only_where_it_matters() {
    assert_eq!(read("1,5", Decimal::Unknown), Ok(1.5));
    assert_eq!(read("1.234", Decimal::LikelyPoint), Ok(1.234));
    for refusal in [read("1.234", Decimal::Unknown), read("1,234", Decimal::LikelyPoint)] {
        assert!(matches!(refusal, Err(Flaw::EitherMark(..))));
    }
}
