import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import crfkit
from crfkit.inference.rows import exponentiate
from crfkit.runtime.executor import count_workers
from crfkit.runtime.simd import lanes_of

LOOK_UP = """
import sys
from crfkit.runtime import jit
from crfkit.inference.rows import centre
import numpy as np
jit.compile_listeners.append(lambda name: print("compiled"))
print(centre(np.arange(8, dtype=sys.argv[1]), 0, 8, (0, 0, 0)))
"""


@pytest.mark.parametrize(("dtype", "lowest"), [(np.float32, -79), (np.float64, -699)])
def test_vector_exp_is_accurate_and_takes_minus_infinity(dtype, lowest):
    x = np.append(np.linspace(lowest, 0, 4094), [-np.inf, -1e30]).astype(dtype)
    both = np.append(x, x)
    exponentiate(both, 0, len(x), len(x), lanes_of(8))
    np.testing.assert_allclose(both[len(x) :], np.exp(x.astype(float)), rtol=3 * np.finfo(dtype).eps)


def test_default_threads_honour_omp_num_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [count_workers(n_jobs) for n_jobs in (None, -1, -5, 3)] == [1, 1, 1, 3]


def test_a_second_process_compiles_nothing(python):
    script = """
import crfkit
from crfkit.runtime import jit
jit.compile_listeners.append(print)
for trainer in ("lbfgs", "perceptron"):
    for X in ([["a", "b"]], [[{"a": 1}, {"b": 1}]]):
        crf = crfkit.ChainCRF(trainer=trainer).fit(X, [["x", "y"]])
        crf.predict(X), crf.predict_marginals(X)
"""
    python("-c", script)
    assert python("-c", script).stdout == ""


def test_simultaneous_cold_starts_leave_a_sound_cache(python, tmp_path):
    cache, dtypes = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}, ["float32", "float64"]
    starts = [
        subprocess.Popen([sys.executable, "-c", LOOK_UP, dtype], env=os.environ | cache, stdout=subprocess.PIPE)
        for dtype in dtypes * 2
    ]
    assert [start.communicate()[0].split()[-1] for start in starts] == [b"7.0"] * 4
    assert [python("-c", LOOK_UP, dtype, **cache).stdout for dtype in dtypes] == ["7.0\n"] * 2


@pytest.fixture
def own_copy(tmp_path):
    """A copy of the package that a process started in the test's folder imports."""
    return shutil.copytree(
        Path(crfkit.__file__).parent, tmp_path / "crfkit", ignore=shutil.ignore_patterns("__pycache__")
    )


def test_a_change_in_another_file_invalidates_the_cache(python, own_copy):
    assert [python("-c", LOOK_UP, "float64").stdout for _ in range(2)] == ["compiled\n7.0\n", "7.0\n"]
    with (own_copy / "structures" / "chain.py").open("a") as file:
        file.write("# changed\n")
    assert python("-c", LOOK_UP, "float64").stdout == "compiled\n7.0\n"


def test_kernels_run_with_nowhere_to_cache(python, own_copy, tmp_path):
    blocked = own_copy / "inference" / "__pycache__"
    blocked.touch()
    nowhere = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocked))
    assert python("-c", LOOK_UP, "float64", **nowhere).stdout == "compiled\n7.0\n"


def test_kernels_compile_for_a_generic_cpu(python, tmp_path):
    script = "import crfkit; print(crfkit.ChainCRF(c2=1).fit([['a', 'b', 'c']], [['x', 'y', 'x']]).loss_)"
    generic = python("-c", script, NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path))
    assert float(generic.stdout) == pytest.approx(float(python("-c", script).stdout), rel=1e-5)
