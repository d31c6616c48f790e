//! Gzip, pipes, Parquet, `.npy`, FASTA and BED. `tests/test_command.py` has the files that pandas writes.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use parquet::data_type::{DoubleType, Int32Type};
use parquet::file::writer::SerializedFileWriter;

use crate::{Folder, NILE, NILE_FIT, assert_close, column, nile_rows};

fn npy(description: &str, is_fortran: bool, shape: &str, values: Vec<u8>) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header = format!(
        "{:<117}\n",
        format!("{{'descr': '{description}', 'fortran_order': {order}, 'shape': {shape}, }}")
    );
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &values].concat()
}

#[test]
fn gzip_and_standard_input_give_the_same_rows() {
    let folder = Folder::with_nile();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(NILE.as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    let expected = folder.run("decode nile.json nile.csv");
    assert_eq!(folder.write("nile.csv.gz", &packed).run("decode nile.json nile.csv.gz"), expected);

    let piped = folder
        .command("decode nile.json -")
        .stdin(File::open(folder.path("nile.csv.gz")).unwrap())
        .output()
        .unwrap();
    assert_eq!(String::from_utf8(piped.stdout).unwrap(), expected);
    folder
        .write("cut.csv.gz", &packed[..packed.len() / 2])
        .refuses("score nile.json cut.csv.gz", &["cut.csv.gz"]);
}

#[test]
fn arrays_of_any_type_and_order_score_alike() {
    let folder = Folder::with_nile();
    let expected = folder.run("score nile.json nile.csv");
    let (years, volumes) = (column::<i16>(NILE, "year"), column::<i16>(NILE, "volume"));
    let pairs = years.iter().zip(&volumes).flat_map(|(&year, &volume)| [year, volume]);
    let arrays = [
        npy(
            "<f8",
            false,
            "(100,)",
            volumes.iter().flat_map(|&value| f64::from(value).to_le_bytes()).collect(),
        ),
        npy(">i2", false, "(100, 2)", pairs.flat_map(i16::to_be_bytes).collect()),
        npy(
            "<f4",
            true,
            "(100, 2)",
            years.iter().chain(&volumes).flat_map(|&value| f32::from(value).to_le_bytes()).collect(),
        ),
    ];
    for array in &arrays {
        assert_eq!(folder.write("nile.npy", array).run("score nile.json nile.npy"), expected);
    }
    folder.write("cut.npy", &arrays[0][..500]).refuses("score nile.json cut.npy", &["cut off"]);

    folder.write(
        "stack.npy",
        npy("<i2", false, "(4, 25, 1)", volumes.iter().flat_map(|value| value.to_le_bytes()).collect()),
    );
    assert_eq!(folder.json("score nile.json stack.npy")["sequences"], 4);
}

#[test]
fn parquet_keeps_its_dates_and_nulls_across_row_groups() {
    let folder = Folder::with_nile();
    let schema = "message flow { required int32 day (DATE); optional double volume; }";
    let schema = Arc::new(parquet::schema::parser::parse_message_type(schema).unwrap());
    let mut file =
        SerializedFileWriter::new(File::create(folder.path("flow.parquet")).unwrap(), schema, Arc::default())
            .unwrap();
    for (days, volumes, levels) in [([0, 1], &[1120.0][..], [1, 0]), ([2, 3], &[700.5, 650.0], [1, 1])] {
        let mut group = file.next_row_group().unwrap();
        let mut writer = group.next_column().unwrap().unwrap();
        writer.typed::<Int32Type>().write_batch(&days, None, None).unwrap();
        writer.close().unwrap();
        let mut writer = group.next_column().unwrap().unwrap();
        writer.typed::<DoubleType>().write_batch(volumes, Some(&levels), None).unwrap();
        writer.close().unwrap();
        group.close().unwrap();
    }
    file.close().unwrap();
    folder.write("flow.csv", "day,volume\n1970-01-01,1120\n1970-01-02,\n1970-01-03,700.5\n1970-01-04,650\n");
    assert_eq!(folder.run("decode nile.json flow.parquet -p"), folder.run("decode nile.json flow.csv -p"));

    // The first page is a dictionary. Its count of values is field 1 of field 7, after three one-byte fields.
    let mut bytes = std::fs::read(folder.path("flow.parquet")).unwrap();
    assert_eq!(bytes[10..13], [0x4c, 0x15, 2 << 1]);
    bytes[12] = 60 << 1;
    folder
        .write("flow.parquet", bytes)
        .refuses("decode nile.json flow.parquet", &["damaged", "claims 60 values"]);
}

#[test]
fn a_genome_is_cut_into_bed_segments() {
    let folder = Folder::new();
    let (poor, rich) = ("AATTATAATTTA".repeat(20), "GGCGCCGCGGCC".repeat(20));
    folder.write("plain.fa", format!(">one first record\n{poor}{rich}\n>two\n{rich}NNNN{rich}\n"));
    folder.write(
        "masked.fa",
        format!(">one\r\n{}\r\n\r\n{rich}\r\n>empty\r\n>two\r\n{rich}\r\nnRyn{rich}", poor.to_lowercase()),
    );
    folder.run("fit plain.fa --states 2 -o genome.json");

    let bed = folder.run("decode genome.json plain.fa --segments");
    let fields: Vec<Vec<_>> = bed.lines().map(|line| line.split('\t').collect()).collect();
    let places: Vec<_> = fields.iter().map(|line| line[..3].join(" ")).collect();
    assert_eq!(places, ["one 0 240", "one 240 480", "two 0 484"]);
    assert!(fields[0][3] != fields[1][3] && fields[1][3] == fields[2][3]);
    assert_eq!(folder.run("decode genome.json masked.fa --segments"), bed);
    assert!(folder.run("decode genome.json plain.fa").starts_with("sequence,position,base,state\none,1,A,"));
    folder.write("typo.fa", ">one\nACGT\nAC7T\n").refuses("score genome.json typo.fa", &["line 3", "'7'"]);
}

#[test]
fn n_is_a_symbol_in_a_protein() {
    let folder = Folder::new();
    folder.write("protein.fa", ">p\nMKNLLEQNWXFFH*\n");
    assert_eq!(folder.json("fit protein.fa --states 1")["columns"][0]["missing"], 2);
}

#[test]
fn a_bedgraph_is_read_by_chromosome_and_segmented_as_bed() {
    let folder = Folder::new();
    let bins = |name: &str| {
        nile_rows(|year, volume| format!("{name}\t{}\t{}\t{volume}", 10 * (year - 1871), 10 * (year - 1870)))
    };
    for (file, top, [first, second]) in [
        ("a.txt", "browser hide all\ntrack type=bedGraph name=\"a b\"\n", ["1", "2"]),
        ("a.bg", "", ["I", "II"]),
        ("a.bed", "chrom\tstart\tend\tdepth\n", ["1", "2"]),
        ("b.txt", "#chrom\tchromStart\tchromEnd\tdepth\n", ["chr1", "chrX"]),
    ] {
        folder.write(file, format!("{top}{}{}", bins(first), bins(second)));
        assert_close(folder.log_likelihood(&format!("fit {file} -k 2 -o a.json")), 2.0 * NILE_FIT, 1e-3);
        let stays = |name| format!("{name}\t0\t280\tstate_1\n{name}\t280\t1000\tstate_0\n");
        assert_eq!(folder.run(&format!("decode a.json {file} --segments")), stays(first) + &stays(second));
    }
    folder.write(
        "genes.bed",
        nile_rows(|year, volume| format!("chr1\t{year}0\t{year}5\tgene{year}\t{volume}\t.")),
    );
    let fit = folder.json("fit genes.bed -k 2");
    assert_eq!(fit["columns"][0]["name"], "score");
    assert_close(fit["log_likelihood"].as_f64().unwrap(), NILE_FIT, 1e-3);
}

#[test]
fn a_format_that_is_not_read_is_refused_by_name() {
    let folder = Folder::new();
    for (start, name) in [
        (&b"{\"t\":0,\"x\":1.5}\n{\"t\":1,\"x\":2.5}\n"[..], "JSON Lines"),
        (b"[\n  {\"x\": 1},\n  {\"x\": 2}\n]\n", "JSON"),
        (b"@read1\nACGT\n+\nIIII\n", "FASTQ"),
        (b"@read1\nACGT\nACGT\n+\nIIII\nIIII\n", "FASTQ"),
        (b"{\"x\":NaN}\n{\"x\":2}\n", "JSON Lines"),
        (b"\xff\xfe[\x001\0]\0\n\0", "JSON"),
        (b"##fileformat=VCFv4.2\n#CHROM\tPOS\n", "VCF"),
        (b"track type=wiggle_0\nfixedStep chrom=chr1 start=1 step=1\n1\n2\n", "wiggle"),
        (b"<!DOCTYPE html>\n<p>Not found</p>\n", "HTML"),
        (b"BZh91AY&SY", "bzip2"),
        (b"ARROW1\0\0", "Feather"),
        (b"PK\x03\x04 and no more", "zip"),
    ] {
        folder.write("a.dat", start).refuses("fit a.dat -k 1", &[name]);
    }
    folder.write("a.csv", NILE.replace("year,volume", "[year],[volume]"));
    assert_eq!(folder.json("fit a.csv -k 1")["rows"], 100);
}

#[test]
fn a_gzipped_model_is_read_back() {
    let folder = Folder::with_nile();
    folder.run("fit nile.csv -k 2 -o a.json.gz");
    assert_eq!(folder.run("score a.json.gz nile.csv"), folder.run("score nile.json nile.csv"));
}
