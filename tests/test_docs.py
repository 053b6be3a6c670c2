"""The manual's examples run, its links lead somewhere, and what is generated is current."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.generate_docs import documents
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
INTERPRETERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def examples_of(page):
    return [(language, code) for language, code in BLOCK.findall(page.read_text()) if language in INTERPRETERS]


@pytest.mark.parametrize("page", list(filter(examples_of, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, gcs, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in examples_of(page):
        command = [*INTERPRETERS[language], code]
        run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, input="")
        assert run.returncode == 0, f"{code}\n{run.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_ci_runs_the_readmes_first_commands():
    commands = re.findall(r"^\$ (python3 dev\.py [^#\n]*?) *(?:#.*)?$", PAGES[0].read_text(), re.MULTILINE)[:2]
    assert len(commands) == 2
    assert set(commands) <= set((ROOT / ".ci" / "run").read_text().splitlines())


def test_generated_documents_are_current():
    stale = [path.name for path, text in documents().items() if path.read_text() != text]
    assert not stale, "Run: python3 dev.py python scripts/generate_docs.py"


def test_the_python_examples_satisfy_a_type_checker(tmp_path):
    for page in PAGES:
        for number, (language, code) in enumerate(examples_of(page)):
            if language == "python":
                (tmp_path / f"{page.stem.replace('-', '_')}_{number}.py").write_text(code)
    command = [sys.executable, "-m", "mypy", "--ignore-missing-imports", "--disable-error-code", "import-untyped", "."]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
