"""Hold the certificate against the truth; see `python -m benchmarks.coverage --help`."""

from benchmarks.coverage.simulated import FAMILIES, POPULATIONS, run
from benchmarks.coverage.trial import ADVERSARIES, SCALES

__all__ = ["ADVERSARIES", "FAMILIES", "POPULATIONS", "SCALES", "run"]
