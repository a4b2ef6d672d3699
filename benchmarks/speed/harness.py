"""Run a case: wdro in this environment, and each peer in the peers' own."""

import json
import math
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parents[2]
OUR_LEAST_LIMIT = 3


@dataclass(frozen=True)
class Contender:
    """A function in `contenders`, as "module.function". Of several with one name, the fastest counts.

    `differs` says how its problem differs from wdro's, if it does.
    """

    name: str
    function: str
    options: dict = field(default_factory=dict)
    differs: str = ""


@dataclass(frozen=True)
class Case:
    """A task on the output of a function in `tables`, with a limit in seconds for each contender."""

    task: str
    table: str
    n: int
    d: int
    shape: str
    ours: Contender
    peers: tuple = ()
    limit: float = 10

    @property
    def name(self):
        return f"{self.task}/{self.n}x{self.d}/{self.shape}"

    @property
    def patience(self):
        return max(0.25, self.limit / 20)


class Harness(ExitStack):
    """Keeps a worker for each module of contenders. With no `peers_python`, only wdro runs."""

    def __init__(self, peers_python, limit=math.inf):
        super().__init__()
        self.peers_python, self.limit, self.workers = peers_python, limit, {}

    def run(self, case):
        ours, peers = self._ask(sys.executable, case, case.ours, max(case.limit, OUR_LEAST_LIMIT)), {}
        for peer in case.peers if self.peers_python else ():
            best = peers.get(peer.name, {}).get("seconds", math.inf)
            answer = self._ask(self.peers_python, case, peer, min(case.limit, 1.1 * best + 0.05))
            if peer.name not in peers or answer.get("seconds", math.inf) < best:
                peers[peer.name] = answer | {"differs": peer.differs, "options": peer.options}
        return {"n": case.n, "d": case.d, "wdro": ours, "peers": peers}

    def _ask(self, python, case, contender, limit):
        module, function = contender.function.split(".")
        if (python, module) not in self.workers:
            command, pipe = [python, "-m", "benchmarks.speed.worker", module], subprocess.PIPE
            worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=ROOT)
            self.workers[python, module] = self.enter_context(worker)
        worker = self.workers[python, module]
        request = {"function": function, "options": contender.options, "limit": min(limit, self.limit)}
        request |= {name: getattr(case, name) for name in ("table", "n", "d", "shape", "patience")}
        print(json.dumps(request), file=worker.stdin, flush=True)
        return json.loads(worker.stdout.readline())
