"""The accuracy of multi-label and choice tasks on public sets, with no outcomes.

FOLDER holds multi_label/SET and choices/SET, each with reports.csv.gz and truth.csv.gz. The truth
of a multi-label set has a column of 1 or 0 for each label that it knows.
"""

import argparse
import time
from pathlib import Path

import pandas as pd

from trueward import CrowdModel


def fitted(folder):
    """The reports, the truth, and the chance of each label or option on the tasks that have one."""
    reports, truth = (
        pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False)
        for name in ("reports", "truth")
    )
    started, model = time.process_time(), CrowdModel().fit(reports)
    print(f"{folder.name}: {len(reports):,} rows fitted in {time.process_time() - started:.1f} s")
    chances = pd.DataFrame(model.predict_proba(truth["task"]), truth["task"], model.classes_)
    return reports, truth.set_index("task"), chances


def sets(folder):
    reports, truth, chances = fitted(folder)
    votes = reports["labels"].str.get_dummies().groupby(reports["task"]).mean().loc[truth.index]
    for label, true in truth.items():
        ours, majority = (((p[label] > 0.5) == true).mean() for p in (chances, votes))
        sure = ((chances[label] - 0.5).abs() + 0.5).mean()
        print(f"  {label}: accuracy {ours:.3f}, confidence {sure:.3f}; majority {majority:.3f}")


def choices(folder):
    reports, truth, chances = fitted(folder)
    last = reports.groupby(["task", "worker", "option"])["probability"].last()
    mean = last.groupby(["task", "option"]).mean().unstack(fill_value=0)
    true = pd.get_dummies(truth["label"], dtype=float)
    ours, plain = (p.sub(true, fill_value=0).pow(2).sum(axis=1).mean() for p in (chances, mean))
    print(f"  Brier score {ours:.3f}; mean of the last forecasts {plain:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for pattern, measure in ("multi_label/*/", sets), ("choices/*/", choices):
        for each in sorted(folder.glob(pattern)):
            measure(each)


if __name__ == "__main__":
    main()
