"""Time each model with its default radius, and with that number given: python -m benchmarks.radius.timing

Both times cover building the problem and solving it, on synthetic rows. Each is the least of a few runs.
"""

import timeit

import numpy as np

from benchmarks.radius.tasks import TASKS

TARGET = 2
RUNS = 3
SHAPES = {
    "newsvendor": [(10_000, 10), (10_000, 200), (100_000, 50)],
    "production": [(10_000, 8)],
    "facility_location": [(10_000, 4)],
    "portfolio": [(10_000, 10), (10_000, 100), (100_000, 50)],
    "regression": [(10_000, 10), (10_000, 100), (100_000, 50)],
    "svm": [(10_000, 10), (10_000, 100), (100_000, 50)],
    "knapsack": [(10_000, 10)],
    "capacity": [(10_000, 4)],
}


def table_for(task, size, width):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(size, width)) + rng.normal(size=(size, 1))
    if task in ("regression", "svm"):
        target = rows[:, :-1] @ rng.normal(size=width - 1) / np.sqrt(width) + rng.normal(size=size)
        rows[:, -1] = np.sign(target) if task == "svm" else target
        return rows
    return 0.01 * rows * rng.uniform(0.5, 2, width) if task == "portfolio" else 20 + 3 * rows


def seconds(model, rows, radius):
    return min(timeit.repeat(lambda: model(rows, radius).solve(), number=1, repeat=RUNS))


def main():
    print(f"{'task':<18}{'rows':>8}{'columns':>8}{'given, s':>10}{'default, s':>12}{'ratio':>7}  target")
    for task, shapes in SHAPES.items():
        for size, width in shapes:
            rows = table_for(task, size, width)
            problem = (model := TASKS[task].model(rows))(rows)
            radius = max([problem.ball.size, *(chance.radius for chance in problem.chance_constraints)])
            given, default = seconds(model, rows, radius), seconds(model, rows, None)
            verdict = f"<= {TARGET}, {'met' if default <= TARGET * given else 'MISSED'}"
            print(f"{task:<18}{size:>8,}{width:>8}{given:>10.3f}{default:>12.3f}{default / given:>7.2f}  {verdict}")


if __name__ == "__main__":
    main()
