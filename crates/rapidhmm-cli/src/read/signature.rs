//! The format of a file, told by its first bytes.

use anyhow::{Result, bail};

#[derive(PartialEq)]
pub enum Signature {
    Parquet,
    Npy,
    /// A zip archive or an older Office file, either of which may be a workbook.
    Container,
    Fasta,
    Text,
}

const UNPACK: &str = "unpack it, or pack it with gzip";
const CONVERT: &str = "save its table as CSV or Parquet";

/// The formats that are known and not read: their first bytes, their names, and the way out.
#[rustfmt::skip]
const REFUSED: [(&[u8], &str, &str); 27] = [
    (b"\xfd7zXZ\0", "packed with xz", UNPACK), (b"\x28\xb5\x2f\xfd", "packed with Zstandard", UNPACK),
    (b"\x04\x22\x4d\x18", "packed with LZ4", UNPACK), (b"7z\xbc\xaf", "a 7z archive", UNPACK),
    (b"Rar!\x1a", "a RAR archive", UNPACK), (b"ARROW1", "an Arrow (Feather) file", CONVERT),
    (b"FEA1", "a Feather file", CONVERT), (b"\xff\xff\xff\xff", "an Arrow stream", CONVERT),
    (b"\x89HDF", "an HDF5 or NetCDF file", CONVERT), (b"CDF\x01", "a NetCDF file", CONVERT),
    (b"CDF\x02", "a NetCDF file", CONVERT), (b"SQLite format", "an SQLite database", CONVERT),
    (b"Obj\x01", "an Avro file", CONVERT), (b"MATLAB ", "a MATLAB file", CONVERT),
    (b"<stata_dta>", "a Stata file", CONVERT), (b"$FL2", "an SPSS file", CONVERT),
    (b"X\n\0\0\0", "an R data file", CONVERT), (b"RDX3\n", "an R data file", CONVERT),
    (b"%PDF-", "a PDF document", CONVERT), (b"<?xml", "XML", CONVERT),
    (b"BAM\x01", "a BAM file", "turn its coverage into a bedGraph"),
    (b"@HD\t", "a SAM file", "turn its coverage into a bedGraph"),
    (b"@SQ\t", "a SAM file", "turn its coverage into a bedGraph"),
    (b"\x26\xfc\x8f\x88", "a bigWig file", "turn it into a bedGraph"),
    (b"##fileformat=VCF", "a VCF file", "turn the values to model into a BED file"),
    (b"##gff-version", "a GFF file", "turn the values to model into a BED file"),
    (b"LOCUS   ", "a GenBank file", "save its sequence as FASTA"),
];

/// Fails, with the format's name, if it is one that is not read. Its text could otherwise pass for symbols.
pub fn signature(start: &[u8]) -> Result<Signature> {
    let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    let lines = || text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let opens_with =
        |word: &[u8]| text.get(..word.len()).is_some_and(|first| first.eq_ignore_ascii_case(word));
    let is_json = || {
        let mut values = serde_json::Deserializer::from_slice(text).into_iter::<serde::de::IgnoredAny>();
        values.by_ref().take(2).all(|value| value.err().is_none_or(|error| error.is_eof()))
    };
    // A read may be wrapped, or longer than these bytes.
    let is_fastq = || {
        let is_read = |line: &[u8]| line.len() > 3 && line.iter().all(|base| b"ACGTUN".contains(base));
        let is_divider =
            |line: &[u8]| line == b"+" || line.get(1..) == lines().next().map(|title| &title[1..]);
        lines().nth(1).is_some_and(is_read) || lines().nth(2).is_some_and(is_divider)
    };
    let (what, way_out) = match start {
        [b'P', b'A', b'R', b'1', 0x15 | 0x19, ..] => return Ok(Signature::Parquet),
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => return Ok(Signature::Npy),
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => return Ok(Signature::Container),
        _ if lines().filter_map(<[u8]>::first).find(|&&first| first != b';') == Some(&b'>') => {
            return Ok(Signature::Fasta);
        }
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => ("packed with bzip2 (.bz2)", UNPACK),
        [0x80, 2..=5, ..] => ("a Python pickle", CONVERT),
        _ if opens_with(b"@") && is_fastq() => ("a FASTQ file", "save its reads as FASTA"),
        // Python writes NaN, or prints its dictionaries, where strict JSON would be expected.
        _ if opens_with(b"{\"") || opens_with(b"{'") => ("JSON or JSON Lines", CONVERT),
        _ if (opens_with(b"{") || opens_with(b"[")) && is_json() => ("JSON or JSON Lines", CONVERT),
        _ if opens_with(b"<!doctype") || opens_with(b"<html") || opens_with(b"<table") => {
            ("an HTML page", CONVERT)
        }
        _ if lines()
            .take(5)
            .any(|line| line.starts_with(b"fixedStep ") || line.starts_with(b"variableStep ")) =>
        {
            ("a wiggle file", "turn it into a bedGraph")
        }
        _ => match REFUSED.iter().find(|(first, ..)| text.starts_with(first)) {
            Some(&(_, what, way_out)) => (what, way_out),
            None => return Ok(Signature::Text),
        },
    };
    bail!("this is {what}, which is not read; {way_out}")
}
