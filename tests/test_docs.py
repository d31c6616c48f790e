"""Every example in the manual runs. The blocks of one page run in order in one folder, as one program.

A block is fenced as `python` or `sh`. One that is fenced as `text output` shows lines that the page must
print, and one that is fenced as `sh no-run` is left alone.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rapidhmm

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|sh|text output)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {
    page.relative_to(ROOT).as_posix(): blocks
    for page in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")])
    if (blocks := BLOCK.findall(page.read_text(encoding="utf-8")))
}
PRELUDE = f'set -euo pipefail\nrapidhmm() {{ {shlex.quote(sys.executable)} -m rapidhmm "$@"; }}\n'


def as_python(kind, text):
    if kind == "sh":
        return f"__import__('subprocess').run(['bash', '-c', {PRELUDE + text!r}], check=True)"
    return text if kind == "python" else ""


def check(blocks, folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "snippets.py").write_text("\n".join(as_python(*block) for block in blocks), encoding="utf-8")
    environment = os.environ | {"MPLBACKEND": "Agg", "PYTHONPATH": str(Path(rapidhmm.__file__).parent.parent)}
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "snippets.py"],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    assert done.returncode == 0, done.stderr
    printed = "\n".join(line.rstrip() for line in done.stdout.splitlines()) + "\n"
    for kind, text in blocks:
        assert kind != "text output" or text in printed, f"{text}\nis not in\n{printed}"


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_of_a_page_run(page, tmp_path):
    if os.name == "nt" and any(kind == "sh" for kind, _ in PAGES[page]):
        pytest.skip("the shell examples are written for bash")
    check(PAGES[page], tmp_path)


@pytest.mark.skipif(os.name == "nt", reason="the shell examples are written for bash")
@pytest.mark.parametrize(
    "blocks",
    [[("sh", "rapidhmm fit absent.csv | cat\necho done\n")], [("sh", "echo 1\n"), ("text output", "2\n")]],
)
def test_a_failing_command_or_a_wrong_output_fails_its_page(blocks, tmp_path):
    with pytest.raises(AssertionError):
        check(blocks, tmp_path)
