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
