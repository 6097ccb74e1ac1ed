"""Times each case's contestants in turn, and prints the ratios."""

import json
import time
import tracemalloc
from functools import lru_cache
from importlib.metadata import PackageNotFoundError, version
from itertools import groupby
from pathlib import Path
from timeit import repeat

import numpy as np
import pytest
from race import OURS, MissingDataError, SelfTimed
from scipy.stats import gmean
from threadpoolctl import threadpool_info

import fastpr

IDLE_SECONDS = 0.12  # for the last contestant's threads to stop spinning
SHORT_SECONDS = 1.0
LONG_SECONDS = 1.5  # a longer job is timed once
PACKAGES = (
    "numpy",
    "scipy",
    "scikit-learn",
    "scikit-learn-intelex",
    "faiss-cpu",
    "pykdtree",
    "clarabel",
)
finished = []


def pytest_addoption(parser):
    parser.addoption("--ratios", type=Path, help="where to save the table as JSON")
    parser.addoption("--seconds", type=float, default=0.4, help="to spend on a short job")


def pytest_generate_tests(metafunc):
    pairs = [(case, name) for case in metafunc.module.CASES for name in (*case.peers, OURS)]
    ids = [f"{case.suite}: {case.name}: {name}" for case, name in pairs]
    metafunc.parametrize(("case", "contestant"), pairs, ids=ids)


@lru_cache(maxsize=1)
def built(case):
    return case.build()


def time_again(case, race, budget):
    """A second turn for every short job, since a shared machine's speed comes and goes."""
    for contestant, seconds in case.seconds.items():
        if seconds < SHORT_SECONDS and not isinstance(case.results[contestant], SelfTimed):
            time.sleep(IDLE_SECONDS)
            turns = repeat(race.runs[contestant], number=1, repeat=rounds_for(seconds, budget))
            case.seconds[contestant] = min(seconds, *turns)


def rounds_for(seconds, budget):
    return int(np.clip(budget / seconds, 2, 300))


@pytest.fixture
def compete(request, case, contestant):
    """Time a contestant: its best of several rounds. Ours runs last, and checks the answers."""

    def run():
        try:
            race = built(case)
        except MissingDataError as missing:
            pytest.skip(str(missing))
        job = race.runs[contestant]
        time.sleep(IDLE_SECONDS)
        start = time.perf_counter()
        result = job()
        seconds = time.perf_counter() - start
        if isinstance(result, SelfTimed):
            again = [job().seconds for _ in range(3 * (seconds < LONG_SECONDS))]
            seconds = min([result.seconds, *again])
        elif seconds < LONG_SECONDS:
            benchmark = request.getfixturevalue("benchmark")
            benchmark.group = f"{case.suite}: {case.name}"
            rounds = rounds_for(seconds, request.config.getoption("--seconds"))
            benchmark.pedantic(job, rounds=rounds)
            seconds = min(seconds, benchmark.stats["min"])
        case.results[contestant], case.seconds[contestant] = result, seconds
        if contestant == OURS:
            time_again(case, race, request.config.getoption("--seconds"))
            results, case.results = case.results, {}
            race.check(
                {c: r.value if isinstance(r, SelfTimed) else r for c, r in results.items()}
            )
            tracemalloc.start()
            job()
            case.peak_bytes = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            finished.extend([case] * (len(case.seconds) > 1))

    return run


def installed(package):
    try:
        return version(package)
    except PackageNotFoundError:
        return "absent"


def pytest_terminal_summary(terminalreporter, config):
    write, info = terminalreporter.write_line, fastpr.runtime_info()
    blas = {
        pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"
    }
    setting = f"{info['isa']}, {info['threads']} threads, BLAS for {'/'.join(map(str, blas))}; "
    setting += ", ".join(f"{package} {installed(package)}" for package in PACKAGES)
    terminalreporter.section("ratios: the fastest peer's time over ours, worst first")
    write(setting)
    rows = []
    for suite, cases in groupby(
        sorted(finished, key=lambda c: (c.suite, c.ratio)), lambda c: c.suite
    ):
        cases = list(cases)
        write(f"\n{suite}: geometric mean {gmean([case.ratio for case in cases]):.2f}x")
        for case in cases:
            write(
                f"{case.ratio:9.2f}x  {case.name:<54}{1e3 * case.seconds[OURS]:10.3f} ms"
                f"{case.peak_bytes / 1e6:8.1f} MB  {case.best_peer} "
                f"{1e3 * case.seconds[case.best_peer]:.3f} ms"
            )
            rows.append(
                {
                    "suite": suite,
                    "name": case.name,
                    "ratio": case.ratio,
                    "seconds": case.seconds,
                }
            )
    if path := config.getoption("--ratios"):
        path.write_text(json.dumps({"setting": setting, "cases": rows}, indent=1))
