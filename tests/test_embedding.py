"""The library inside someone else's program."""

import ast
import multiprocessing
import os
import platform
import shutil
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pytest
from jobs import digests
from models import X, Y, make_models, output
from threadpoolctl import threadpool_info

import fastpr

system = pytest.mark.system
expected_digests = cache(lambda: digests(1))


def run_python(*arguments, prefix=(), **variables):
    command = [*prefix, sys.executable, *arguments]
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=600
    )


@pytest.mark.parametrize("n_jobs", [2, 3, 16])
def test_thread_count_changes_no_bit(n_jobs):
    assert digests(n_jobs) == expected_digests()


@system
def test_blas_thread_count_changes_no_bit():
    run = run_python(
        Path(__file__).with_name("jobs.py"), OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"
    )
    found, expected = ast.literal_eval(run.stdout), dict(expected_digests())
    del found["least squares"], expected["least squares"]  # which is LAPACK's
    assert found == expected


def test_calls_from_four_threads():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(digests, [2] * 4)) == [expected_digests()] * 4
        for model in make_models().values():
            results = list(
                pool.map(output, [model.fit(X, Y)] * 8, [X, X.astype(np.float32)] * 4)
            )
            assert np.allclose(results, results[0], atol=1e-5)


@system
@pytest.mark.filterwarnings("ignore:.*fork")
def test_use_after_fork():
    digests(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(digests, [2]).get(120) == expected_digests()


@system
def test_joblib_workers_share_the_cores():
    infos = joblib.Parallel(2)(joblib.delayed(fastpr.runtime_info)() for _ in range(2))
    limit = int(os.environ.get("OMP_NUM_THREADS", max(1, joblib.cpu_count() // 2)))
    assert all(info["threads"] <= limit for info in infos)


def test_no_process_wide_setting_changes():
    def settings():
        tiny = np.float64(5e-324) * 2  # which flushing subnormals would make zero
        handler = signal.getsignal(signal.SIGINT)
        return (
            np.geterr(),
            threadpool_info(),
            dict(os.environ),
            list(warnings.filters),
            handler,
            tiny,
        )

    expected_digests()
    before = settings()
    digests(3)
    assert settings() == before
    assert before[-1] > 0


def long_calls():
    rng = np.random.default_rng(0)
    rows, labels = (
        rng.normal(size=(150_000, 100)).astype(np.float32),
        rng.integers(0, 2, 150_000),
    )
    views = {j: [j] for j in range(100)}
    return {
        "distances": lambda: fastpr.pairwise_distances(
            rows[:2000], rows[:30000], "minkowski", p=1.5
        ),
        "codes": lambda: fastpr.knn(np.tile(rows, 4)),
        "scan": lambda: fastpr.knn(rows, metric="manhattan"),
        "tree": lambda: fastpr.knn(rows.reshape(-1, 6), k=5),
        "svc": lambda: fastpr.SVC(C=100).fit(rows, labels),
        "linear svc": lambda: fastpr.SVC(kernel="linear", C=1e3).fit(np.tile(rows, 3), labels),
        "skm": lambda: fastpr.SupportKernelMachine(views).fit(rows, labels),
        "skm columns": lambda: fastpr.SupportKernelMachine().fit(
            rows.reshape(5000, -1), labels[:5000]
        ),
        "cv": lambda: fastpr.RelevanceKernelMachineCV(views, mus=np.arange(50)).fit(
            rows[:1500], labels[:1500]
        ),
        "least squares": lambda: fastpr.LeastSquaresClassifier().fit(
            np.tile(rows.reshape(-1, 3000), (8, 1)), labels[:40000]
        ),
    }


@system
@pytest.mark.parametrize(
    "name",
    [
        "distances",
        "codes",
        "scan",
        "tree",
        "svc",
        "linear svc",
        "skm",
        "skm columns",
        "cv",
        "least squares",
    ],
)
def test_ctrl_c(name):
    call, sent = long_calls()[name], []

    def interrupt():
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    def until_interrupted():
        threading.Timer(0.6, interrupt).start()
        while True:
            call()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        until_interrupted()
    delay = time.perf_counter() - sent[0]
    signal.signal(signal.SIGINT, handler)
    assert delay < 0.5
    assert fastpr.pairwise_distances([[0, 3]], [[4, 0]]) == 5


@system
def test_plain_functions_do_not_import_scikit_learn():
    code = (
        "import sys, fastpr; X = [[0, 1], [2, 3]];"
        "fastpr.knn(X, k=1), fastpr.pairwise_distances(X), fastpr.pairwise_kernels(X);"
        "print({'sklearn', 'scipy'} & set(sys.modules))"
    )
    assert run_python("-c", code).stdout == "set()\n"


@system
def test_choice_of_vector_path():
    code, usable = (
        "import fastpr; print(fastpr.runtime_info()['isa'])",
        fastpr.runtime_info()["supported_isas"],
    )
    assert run_python("-c", code, FASTPR_ISA="").stdout.strip() == usable[0]
    assert run_python("-c", code, FASTPR_ISA="baseline").stdout == "baseline\n"
    assert "FASTPR_ISA is 'mmx'" in run_python("-c", code, FASTPR_ISA="mmx").stderr


@system
@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user"
)
def test_processor_without_avx():
    code = "from fastpr import *; print(runtime_info()['isa'], knn([[0], [1], [5]], k=1)[1].T)"
    run = run_python(
        "-c",
        code,
        prefix=["qemu-x86_64", "-cpu", "Nehalem"],
        FASTPR_ISA="",
        OPENBLAS_CORETYPE="Nehalem",
    )
    assert run.stdout == "baseline [[1 0 1]]\n"


def test_what_cannot_fit_fails_at_once():
    rows = np.zeros((3_000_000, 1))
    with pytest.raises(MemoryError, match=r"72,000\.0 GB"):
        fastpr.pairwise_distances(rows)
    with pytest.raises(MemoryError, match="GB are needed"):
        fastpr.knn(rows, k=10**6)
    with pytest.raises(MemoryError, match="GB are needed"):
        fastpr.SVC().fit(rows[:400_000], np.arange(400_000) // 2)


@pytest.mark.huge
def test_output_past_two_billion_elements():
    rows = np.arange(47_000, dtype=np.float32)[:, None]
    for width in (1, 64):  # the second is mirrored
        result = fastpr.pairwise_distances(np.tile(rows, width), metric="chebyshev")
        assert result.size > 2**31
        for i in (0, 45_700, 46_999):
            assert np.array_equal(result[i], np.abs(rows[:, 0] - i))
        del result


@pytest.mark.huge
def test_input_past_two_billion_elements():
    rows = np.zeros((2**24 + 1000, 128), np.float32)
    rows[-1] = 1
    assert fastpr.knn(rows, rows[-1:], 1)[1] == len(rows) - 1


@pytest.mark.huge
@pytest.mark.parametrize("name", make_models())
def test_ten_thousand_fits_leak_nothing(name):
    def resident_bytes_after(count):
        for _ in range(count):
            output(model.fit(X[:24], Y[:24]), X)
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    model = make_models()[name]
    settled = resident_bytes_after(500)
    assert resident_bytes_after(500 if "CV" in name else 10_000) - settled < 1e6
