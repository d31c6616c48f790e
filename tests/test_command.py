"""The command that the package installs, and the model files that it shares with Python."""

import io
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pytest import approx

import rapidhmm as rh
from cases import CASES

COMMAND = [sys.executable, "-m", "rapidhmm"]
NILE = Path(__file__).parent.parent / "examples" / "nile.csv"


def run(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=True).stdout


@pytest.fixture
def log(tmp_path):
    """A file of interleaved groups, with counts and text."""
    X, z = CASES["poisson"].simulate(300)
    mood = np.where(np.random.default_rng(0).random(300) < 0.1 + 0.8 * z, "up", "down")
    pd.DataFrame({"id": list("abc") * 100, "mood": mood, "calls": X[:, 0]}).to_csv(
        tmp_path / "log.csv", index=False
    )
    return tmp_path / "log.csv"


def test_python_reads_the_commands_model(log, tmp_path):
    options = ["--states", 2, "--group", "id", "--family", "calls=poisson", "--json"]
    fit = json.loads(run("fit", log, *options, "-o", tmp_path / "model.json"))
    model, table = rh.load(tmp_path / "model.json"), pd.read_csv(log)
    assert model.score(table) == approx(fit["log_likelihood"], rel=1e-12)
    assert model.emissions_["mood"].symbols == ["down", "up"]
    assert model.fit(table, groups="id").log_likelihood_ == approx(fit["log_likelihood"], abs=0.01)


def test_the_command_reads_pythons_model(log, tmp_path):
    table = pd.read_csv(log)
    model = rh.HMM(2, {"calls": rh.Poisson(), "mood": rh.Bernoulli()}, random_state=0).fit(table, groups="id")
    model.save(tmp_path / "model.json")
    decoded = pd.read_csv(io.StringIO(run("decode", tmp_path / "model.json", log)))
    assert_array_equal(decoded["state"], model.predict(table))


def test_a_failure_sets_the_exit_code(tmp_path):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run("score", tmp_path / "absent.json", NILE)
    assert failure.value.returncode == 1 and "absent.json" in failure.value.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_the_command_without_a_traceback(tmp_path):
    rh.hmm.GaussianHMM(2, random_state=0).fit(pd.read_csv(NILE)["volume"]).save(tmp_path / "model.json")
    with subprocess.Popen(
        [*COMMAND, "filter", tmp_path / "model.json", "-"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"volume\n900\n")
        process.stdin.flush()
        assert process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT and not process.stderr.read()


def test_a_parquet_page_that_panics_its_decoder_is_an_error():
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run("fit", Path(__file__).with_name("damaged.parquet"), "--states", 2)
    assert failure.value.returncode == 1
    assert failure.value.stderr.startswith("error: ")
    assert "the file is damaged" in failure.value.stderr


@pytest.fixture
def nile(tmp_path):
    """The Nile's volumes, and a function that decodes a file with their model into a frame of text."""
    run("fit", NILE, "--states", 2, "-o", tmp_path / "nile.json")

    def decode(path, *flags):
        text = run("decode", tmp_path / "nile.json", path, *flags)
        return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)

    return pd.read_csv(NILE)[["volume"]], decode


def refusal(*arguments):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run(*arguments)
    assert failure.value.returncode == 1
    return failure.value.stderr


def test_parquet_types_arrive_intact(nile, tmp_path):
    volumes, decode = nile
    frame = volumes.assign(
        zoned=pd.date_range("2024-10-27", periods=100, freq="h", tz="Europe/Berlin"),
        fine=pd.date_range("2024-01-01", periods=100, freq="1001ns"),
        elapsed=pd.to_timedelta(np.arange(100) * 20, "h"),
        single=np.float32(0.1),
        large=np.uint64(2**64 - 1),
        region="NA",
        lists=[[1]] * 100,
    )
    frame[::-1].to_parquet(tmp_path / "a.parquet", index=False)
    rows = decode(tmp_path / "a.parquet")
    assert rows["state"].tolist() == ["0"] * 72 + ["1"] * 28
    row = rows.iloc[-4]
    assert pd.Timestamp(row["zoned"]) == frame["zoned"][3]
    assert sys.platform == "win32" or row["zoned"] == "2024-10-27 02:00:00+01:00"
    assert row[2:-1].tolist() == ["2024-01-01 00:00:00.000003003", "60:00:00", "0.1", str(2**64 - 1), "NA"]


@pytest.mark.parametrize(
    "index, second_stay",
    [
        (pd.RangeIndex(1871, 1971, name="year"), "1899"),
        (pd.period_range("1960-01", periods=100, freq="M"), "1962-05"),
        (pd.period_range("1960Q1", periods=100, freq="Q"), "1967Q1"),
        (pd.date_range("2020-01-01", periods=100), "2020-01-29"),
        (pd.Index(np.arange(100) * 37 % 100, name="key"), "29"),
    ],
    ids=["range", "months", "quarters", "dates", "shuffled"],
)
def test_a_pandas_index_labels_the_rows_and_is_not_modelled(nile, tmp_path, index, second_stay):
    volumes, decode = nile
    volumes.set_axis(index).to_parquet(tmp_path / "a.parquet")
    fit = json.loads(run("fit", tmp_path / "a.parquet", "--states", 1, "--json"))
    assert [column["name"] for column in fit["columns"]] == ["volume"]
    assert decode(tmp_path / "a.parquet", "--segments")["start"][1] == second_stay


def test_parquet_categories_keep_their_order(tmp_path):
    grades = pd.Categorical(["good", "poor", None, "NA"] * 9, ["poor", "NA", "good"], ordered=True)
    pd.DataFrame({"grade": grades}).to_parquet(tmp_path / "a.parquet")
    run("fit", tmp_path / "a.parquet", "--states", 1, "-o", tmp_path / "a.json")
    assert rh.load(tmp_path / "a.json").emissions_["grade"].symbols == ["poor", "NA", "good"]


def test_a_parquet_page_that_fails_its_checksum_is_refused(tmp_path):
    path, x = tmp_path / "a.parquet", np.random.default_rng(0).normal(size=50)
    pd.DataFrame({"x": x}).to_parquet(path, write_page_checksum=True, compression=None, use_dictionary=False)
    path.write_bytes(path.read_bytes().replace(x[5:8].tobytes(), x[6:9].tobytes()))
    assert "checksum" in refusal("fit", path, "--states", 1)


def test_a_sheet_keeps_its_types_and_loses_its_title_and_totals(nile, tmp_path):
    volumes, decode = nile
    frame = volumes.assign(day=pd.date_range("2020-01-01", periods=100), code="007")[::-1]
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"About": ["Flow at Aswan"]}).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, sheet_name="Flow", index=False, startrow=3, startcol=1)
        book.sheets["Flow"]["B2"] = "The Nile"
        book.sheets["Flow"].append([None, int(frame["volume"].sum()), "Total"])
    assert json.loads(run("fit", tmp_path / "a.xlsx", "--states", 1, "--json"))["rows"] == 100
    rows = decode(tmp_path / "a.xlsx")
    assert rows["state"].tolist() == ["0"] * 72 + ["1"] * 28
    assert rows.iloc[-1].tolist() == ["1120", "2020-01-01", "007", "1"]


def test_one_of_several_tables_in_a_workbook_must_be_named(nile, tmp_path):
    volumes, decode = nile
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as book:
        volumes[:28].to_excel(book, sheet_name="Before", index=False)
        volumes[28:].astype(object).replace(774, "77A").to_excel(book, sheet_name="Since", index=False)
    assert "--sheet" in refusal("fit", tmp_path / "a.xlsx")
    assert len(decode(tmp_path / "a.xlsx", "--sheet", "Before")) == 28
    assert 'row 2, column "volume": "77A"' in refusal("fit", tmp_path / "a.xlsx", "--sheet", "Since")
