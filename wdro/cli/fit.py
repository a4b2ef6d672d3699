"""`wdro fit FILE --target COLUMN`."""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np
import pandas as pd

import wdro
from wdro.cli import cells, copying, dates, describe, gaps, keep, options, output, table
from wdro.cli.features import Encoding, feature_columns

MAX_CLASSES = 50


def add_arguments(parser: argparse.ArgumentParser, words: list[str]) -> None:
    add = parser.add_argument
    add("--target", required=True, metavar="COLUMN", help="the column to predict")
    task = "default: classification if the target is text or has two values"
    add("--task", choices=("regression", "classification"), help=task)
    add("--predict", metavar="FILE", help="predict for the rows of a second file, which has the same features")
    written = "write that file with a `prediction` column, as .csv, .tsv, .xlsx or .parquet"
    add("--output", "-o", type=output.table_path, metavar="FILE", help=written)
    options.add_arguments(parser)
    options.add_radius(parser)
    table.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.output and not arguments.predict:
        raise ValueError("--output writes predictions; name the rows to predict for with --predict FILE")
    output.check_targets([arguments.output], [arguments.file, arguments.predict])
    source = options.read(arguments)
    (target,) = source.find([arguments.target])
    codes = [] if arguments.columns else [name for name in source.ids if name != target]
    numeric = [*source.numbers.columns.difference(codes), *[target] * (arguments.task == "regression")]
    rows = gaps.complete(source, source.columns([*feature_columns(source, target), target], numeric))
    y = rows.pop(target)
    task = arguments.task or ("regression" if target in numeric and y.nunique() != 2 else "classification")
    encoding = Encoding.of(rows)
    X = encoding.features(rows)
    days, y = dates.read(source).of(X.index), y if task == "regression" else _classes(y)
    estimator = _estimator(task, arguments)
    estimator.fit(X if days is None else X.set_axis(days), y, keep=keep.among(keep.vouched(source), X.index))
    verdicts = (estimator.inlier_mask_, estimator.outlier_scores_, estimator.explain, estimator.removal_)
    parts = [
        ({"task": task, "target": target}, f"{task.capitalize()} for {target}."),
        _coefficients(estimator, X.columns),
        describe.removed_of(*verdicts, X.index, source),
        describe.certificate(estimator.certificate_, source),
    ]
    if arguments.predict:
        parts.append(_predictions(estimator, encoding, arguments))
    output.show(arguments, *parts)


def _estimator(task: str, arguments: argparse.Namespace) -> Any:
    kind = wdro.estimators.WassersteinRegressor if task == "regression" else wdro.estimators.WassersteinClassifier
    radius = "cv" if arguments.radius == "auto" else "auto" if arguments.radius is None else arguments.radius
    return kind(
        arguments.contamination, perturbation=arguments.perturbation, radius=radius, random_state=arguments.seed
    )


def _classes(y: pd.Series) -> pd.Series:
    if y.dtype.kind != "f":
        y = cells.one_spelling(y)
    else:
        y = y.astype(int) if y.abs().max() < 2**53 and (y % 1 == 0).all() else y.map(cells.text)
    if y.nunique() > MAX_CLASSES:
        raise ValueError(
            f"the target has {y.nunique():,} different values, and at most {MAX_CLASSES} can be classes; if they are "
            "meant as numbers, give --task regression"
        )
    return y


def _coefficients(estimator: Any, names: pd.Index) -> output.Part:
    coef, intercept = np.atleast_2d(estimator.coef_), np.atleast_1d(estimator.intercept_)
    classes = np.asarray(getattr(estimator, "classes_", [])).tolist()
    values: dict[str, Any] = {"coef": pd.Series(coef[0], names), "intercept": float(intercept[0])}
    if len(coef) > 1:
        values = {"coef": pd.DataFrame(coef.T, names, classes), "intercept": pd.Series(intercept, classes)}
    record, text = describe.named_values(values)
    if len(classes) == 2:
        text += f"\nA positive score predicts {classes[1]!r}, and a negative one {classes[0]!r}."
    return record | ({"classes": classes} if classes else {}), text


def _predictions(estimator: Any, encoding: Encoding, arguments: argparse.Namespace) -> output.Part:
    source = table.read(arguments.predict, arguments)
    copying.check_room(arguments.output, source, added=1)
    X = encoding.features(encoding.read(source))
    predicted = pd.DataFrame({"prediction": estimator.predict(X)}, X.index)
    if arguments.output:
        copying.write(arguments.output, source, predicted)
    every = predicted.astype(object).reindex(source.raw.index)
    record = {"predictions": [row["prediction"] for row in output.records(every)] if arguments.json else None}
    listed = "" if arguments.output else f"Predictions:\n{output.aligned(predicted.reset_index(names='data row'))}"
    return record, listed
