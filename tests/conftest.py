import gc
import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from crfkit import read_corpus
from crfkit.cli.app import main

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# Most of a cold run is compiling, and a tenth of that would be spent looking for cycles.
gc.set_threshold(1_000_000)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("CRFKIT_DATA"):
        pytest.skip("set CRFKIT_DATA to the folder of public corpora")
    return Path(os.environ["CRFKIT_DATA"])


@pytest.fixture
def python(tmp_path):
    """Runs Python in a new process, in the test's folder."""

    def run(*arguments, stdin="", status=0, **environment):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            cwd=tmp_path,
            env=os.environ | environment,
            timeout=300,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def crfkit(python, tmp_path, monkeypatch, capfd):
    """Runs a command: in this process, which is far quicker, unless it needs standard input or an environment."""

    def run(*arguments, status=0, **options):
        if options:
            return python("-m", "crfkit", *arguments, status=status, **options)
        capfd.readouterr()
        with monkeypatch.context() as patch, warnings.catch_warnings(), pytest.raises(SystemExit) as stop:
            patch.chdir(tmp_path)
            patch.setattr(sys, "argv", ["crfkit", *map(str, arguments)])
            main()
        done = subprocess.CompletedProcess(arguments, stop.value.code, *capfd.readouterr())
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as a corpus file."""

    def read(content, **options):
        (tmp_path / "data.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_corpus(tmp_path / "data.txt", **options)

    return read
