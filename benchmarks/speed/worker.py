"""Run one module's contenders on request: `python -m benchmarks.speed.worker MODULE`, with JSON lines in and out.

The module is imported once. Each request runs in a fork, which an alarm ends at its time limit.
"""

import contextlib
import ctypes
import gc
import importlib
import json
import os
import re
import signal
import sys
import time
import warnings
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.speed import tables

REPEATS = 5
TWICE = 5  # seconds, under which a run is always repeated: the first pays for memory that is new to the process
LONGEST = 60  # seconds, for the warm-up and the repeats
SPIN = 0.15  # seconds for which OpenBLAS's new threads keep the cores busy before they sleep


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def timed(call, limit):
    """A contender returns its objective, nothing, or a dictionary with figures that it measured itself."""
    signal.setitimer(signal.ITIMER_REAL, limit)
    start = time.perf_counter()
    answer = call()
    seconds = time.perf_counter() - start
    signal.setitimer(signal.ITIMER_REAL, 0)
    return {"seconds": seconds, "spent": seconds} | (answer if isinstance(answer, dict) else {"value": answer})


def restart_threads():
    """A fork stops BLAS's threads. Start them before the timing, as the imports do in an ordinary process."""
    threadpool_limits(1, user_api="blas").restore_original_limits()
    time.sleep(SPIN)


def measure(function, table, n, d, shape, options, limit, patience):
    """The best time of a few runs, which stop once `patience` seconds are spent, and the memory of the first."""
    restart_threads()
    make = getattr(tables, table)
    timed(partial(function, make(min(n, 20), min(d, 4), shape), **options), LONGEST)
    call = partial(function, make(n, d, shape), **options)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the kernel's high-water mark, which costs the run no time
    before = resident("VmRSS")
    runs = [timed(call, limit)]
    memory = resident("VmHWM") - before
    patience = max(patience, 1.001 * runs[0]["spent"] * (runs[0]["spent"] < TWICE))
    while len(runs) < REPEATS and sum(run["spent"] for run in runs) < patience:
        runs.append(timed(call, LONGEST))
    return {"memory": memory, "value": None} | runs[0] | {"seconds": min(run["seconds"] for run in runs)}


def forked(module, function, **request):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        os.setsid()
        try:
            answer = measure(getattr(module, function), **request)
        except (ImportError, FileNotFoundError):
            answer = {"failure": "not installed"}
        except Exception as error:
            answer = {"failure": f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"}
        os.write(writer, json.dumps(answer, default=float).encode())
        os._exit(0)
    os.close(writer)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child, signal.SIGKILL)  # whatever the fork itself started
    with open(reader) as pipe:
        if code == -signal.SIGALRM:
            return {"failure": "timed out", "limit": request["limit"]}
        return {"failure": f"crashed with code {code}"} if code else json.load(pipe)


def serve(name):
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # solvers print
    warnings.simplefilter("ignore")
    try:
        module = importlib.import_module(f"benchmarks.speed.contenders.{name}")
    except ImportError:
        module = None
    gc.freeze()  # or a collection in the fork would copy every page of the imported modules
    for line in sys.stdin:
        print(json.dumps(forked(module, **json.loads(line)) if module else {"failure": "not installed"}), file=answers)


if __name__ == "__main__":
    serve(sys.argv[1])
