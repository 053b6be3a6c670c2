import os
import re
import tomllib
from pathlib import Path

import pytest

from tests.support import EXAMPLE_PLUGIN, ROOT


@pytest.fixture
def with_plugin(tmp_path_factory):
    """The environment of a process that finds the example package installed. This process does not find it."""
    project = tomllib.loads((EXAMPLE_PLUGIN / "pyproject.toml").read_text())["project"]
    return installed(project, EXAMPLE_PLUGIN / "src", tmp_path_factory.mktemp("site"))


@pytest.fixture
def with_other_seams(tmp_path_factory):
    """The same for the source and the destination of the page on extending."""
    site = tmp_path_factory.mktemp("site")
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/extending.md").read_text(), re.MULTILINE | re.DOTALL)
    (site / "shelf.py").write_text(next(block for block in blocks if "class Shelf(" in block))
    groups = {
        "bucketline.sources": {"queue": "other_seams:Queue"},
        "bucketline.destinations": {"shelf": "shelf:Shelf"},
    }
    project = {"name": "other-seams", "version": "1", "entry-points": groups}
    return installed(project, Path(__file__).parent, site)


def installed(project, code, site):
    record = site / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n")
    groups = [
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
        for group, entries in project["entry-points"].items()
    ]
    (record / "entry_points.txt").write_text("\n".join(groups))
    return {**os.environ, "PYTHONPATH": os.pathsep.join([str(site), str(code)])}
