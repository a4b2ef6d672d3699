import json
from dataclasses import dataclass

import pandas as pd
import pytest

from wdro.cli import main


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def wdro_command(capsys, tmp_path, monkeypatch):
    """Run `wdro` in a scratch folder, on a line of arguments and any more that hold spaces."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        try:
            code = main([*line.split(), *map(str, more)])
        except SystemExit as stop:
            code = stop.code
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture
def save(tmp_path):
    """Write a data frame's columns, or some text, to a file in the scratch folder."""

    def write(name, content):
        path = tmp_path / name
        if isinstance(content, str):
            path.write_bytes(content.encode())
        else:
            pd.DataFrame(content).to_csv(path, index=False)
        return path

    return write
