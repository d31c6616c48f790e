"""Every Python snippet in the manual runs. Those of one page run in order, as one program."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rapidhmm

ROOT = Path(__file__).parent.parent
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {
    page.relative_to(ROOT).as_posix(): program
    for page in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")])
    if (program := "\n".join(SNIPPET.findall(page.read_text(encoding="utf-8"))))
}


@pytest.mark.parametrize("page", PAGES)
def test_the_snippets_of_a_page_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "snippets.py").write_text(PAGES[page], encoding="utf-8")
    environment = os.environ | {"MPLBACKEND": "Agg", "PYTHONPATH": str(Path(rapidhmm.__file__).parent.parent)}
    done = subprocess.run(
        [sys.executable, "snippets.py"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
