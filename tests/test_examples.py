import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
ELSEWHERE = {"robust_gan.py", "restaurant.py"}  # the first needs torch; the second has its own test


@pytest.mark.parametrize("name", sorted({path.name for path in EXAMPLES.glob("*.py")} - ELSEWHERE))
def test_example_runs(name, tmp_path):
    done = subprocess.run([sys.executable, EXAMPLES / name], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip()
    assert "nan" not in done.stdout.lower().split()


def test_filtered_restaurant_orders_cost_within_two_percent_of_clean_ones():
    excess = runpy.run_path(str(EXAMPLES / "restaurant.py"))["table"]["excess %"]
    assert abs(excess["filter + WDRO"]) < 2
    assert min(excess["sample average"], excess["plain WDRO"]) > 20
