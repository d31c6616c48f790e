//! Files of many batches, and arrays that leave the heap.

use std::fmt::Write;

use crate::{Folder, assert_close, column};

/// Two levels near the Nile's, with a ripple.
fn volume(row: usize) -> usize {
    [1100, 850][row / 1000 % 2] + row * 37 % 101 - 50
}

#[test]
fn quoted_line_ends_and_gaps_survive_the_cuts_between_batches() {
    let folder = Folder::with_nile();
    let (mut plain, mut quoted) = (String::from("volume\n"), String::from("note,volume\r\n"));
    for row in 0..400_000 {
        let value = if row % 7 == 3 { String::new() } else { volume(row).to_string() };
        writeln!(plain, "{value}").unwrap();
        write!(quoted, "\"a,\r\n\"\"b\",{value}\r\n").unwrap();
    }
    folder.write("plain.csv", &plain).write("quoted.csv", &quoted);
    assert_eq!(folder.json("score nile.json plain.csv")["rows"], 400_000);
    assert_eq!(folder.run("score nile.json quoted.csv"), folder.run("score nile.json plain.csv --threads 1"));
    folder
        .write("quoted.csv", quoted + "c,oops\r\n")
        .refuses("score nile.json quoted.csv", &["line 800002", "oops"]);
}

#[test]
fn interleaved_groups_decode_as_if_sorted() {
    let folder = Folder::with_nile();
    let line = |(id, time): (usize, usize)| format!("s{id},{time},{}\n", volume(time + 700 * id));
    let (sorted, mixed) =
        ((0..150_000).map(|row| (row / 50_000, row % 50_000)), (0..150_000).map(|row| (row % 3, row / 3)));
    folder.write("sorted.csv", "id,t,volume\n".to_owned() + &sorted.map(line).collect::<String>());
    folder.write("mixed.csv", "id,t,volume\n".to_owned() + &mixed.map(line).collect::<String>());

    let decode = |file: &str, flag: &str| folder.run(&format!("decode nile.json {file} --group id {flag}"));
    assert_eq!(decode("mixed.csv", "--segments"), decode("sorted.csv", "--segments"));
    let [sorted, mixed] = ["sorted.csv", "mixed.csv"].map(|file| column::<f64>(&decode(file, "-p"), "p_0"));
    assert!((0..150_000).all(|row| mixed[row] == sorted[row % 3 * 50_000 + row / 3]));

    folder.write("mixed.csv", folder.read("mixed.csv").replace("s1,49000,", "s1,49000,-"));
    folder.refuses("fit mixed.csv --group id --states 2 --family poisson", &["line 147003"]);
}

/// Five million rows in five equal sequences: 40 MB as numbers.
fn folder_with_large_file() -> Folder {
    let folder = Folder::with_nile();
    let sequence = |id| (0..1_000_000).map(|row| format!("{id},{}\n", volume(row))).collect::<String>();
    folder.write("small.csv", format!("id,volume\n{}", sequence(0)));
    folder.write("large.csv", (0..5).fold("id,volume\n".to_owned(), |text, id| text + &sequence(id)));
    folder
}

#[test]
fn data_on_disk_score_as_in_memory_and_leave_nothing_behind() {
    let folder = folder_with_large_file();
    let small = folder.log_likelihood("score nile.json small.csv --group id");
    assert_close(
        folder.log_likelihood("score nile.json large.csv --group id"),
        5.0 * small,
        1e-10 * small.abs(),
    );
    assert_eq!(folder.files(), ["large.csv", "nile.csv", "nile.json", "small.csv"]);

    #[cfg(unix)]
    {
        // A limit on the size of files stands in for a full disk.
        let script = "trap '' XFSZ; ulimit -f 1000; exec \"$0\" decode nile.json large.csv -o out.csv";
        let mut shell = std::process::Command::new("sh");
        shell
            .args(["-c", script, env!("CARGO_BIN_EXE_rapidhmm")])
            .current_dir(folder.path(""))
            .env("TMPDIR", folder.path(""));
        let output = shell.output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains("TMPDIR"));
        assert_eq!(folder.files(), ["large.csv", "nile.csv", "nile.json", "small.csv"]);
    }
}

/// The output of a command whose heap is capped at this many megabytes.
#[cfg(target_os = "linux")]
fn run_capped(folder: &Folder, megabytes: usize, line: &str) -> String {
    let script = format!("ulimit -d {megabytes}000; exec \"$0\" {line}");
    let mut shell = std::process::Command::new("sh");
    let output = shell
        .args(["-c", &script, env!("CARGO_BIN_EXE_rapidhmm")])
        .current_dir(folder.path(""))
        .output()
        .unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn threads_beyond_the_cores_take_no_memory() {
    let folder = Folder::with_nile();
    folder.write("a.csv", (0..1_000_000).map(|row| format!("{}\n", volume(row))).collect::<String>());
    let cores = std::thread::available_parallelism().unwrap().get();
    let many = run_capped(&folder, 100 + 10 * cores, "score nile.json a.csv --threads 1000000");
    assert_eq!(many, folder.run("score nile.json a.csv --threads 1"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_group_costs_the_filter_little_memory() {
    let folder = Folder::with_nile();
    let rows =
        (0..500_000).map(|row| format!("g{},{}\n", row % 250_000, volume(row % 250_000 + row / 250_000)));
    folder.write("a.csv", "id,volume\n".to_owned() + &rows.collect::<String>());
    let filtered =
        column::<f64>(&run_capped(&folder, 75, "filter nile.json a.csv --group id --threads 2"), "p_0");
    folder.write("last.csv", format!("volume\n{}\n{}\n", volume(249_999), volume(250_000)));
    // The last digit depends on which other sequences are in the call.
    let alone = column::<f64>(&folder.run("filter nile.json last.csv"), "p_0");
    assert_close(filtered[249_999], alone[0], 1e-14 * alone[0]);
    assert_close(filtered[499_999], alone[1], 1e-14 * alone[1]);
}

#[test]
fn interleaved_groups_are_filtered_as_if_alone_whatever_the_pieces() {
    let folder = Folder::with_nile();
    folder.run("fit nile.csv --states 8 --lags 2 --starts 1 --max-steps 1 -o lagged.json");
    let table = |ids: std::ops::Range<usize>| {
        let rows = (0..90_000)
            .filter(|row| ids.contains(&(row % 3)))
            .map(|row| format!("{},{}\n", row % 3, volume(row)));
        "id,volume\n".to_owned() + &rows.collect::<String>()
    };
    folder.write("all.csv", table(0..3)).write("one.csv", table(1..2));
    for command in ["filter", "decode -p"] {
        let [all, one] = ["all", "one"].map(|file| {
            column::<f64>(&folder.run(&format!("{command} lagged.json {file}.csv --group id")), "p_3")
        });
        assert_eq!(all.len(), 90_000);
        all[1..]
            .iter()
            .step_by(3)
            .zip(one)
            .for_each(|(&found, expected)| assert_close(found, expected, 1e-9));
    }
}
