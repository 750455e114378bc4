"""What is lost when only fraud is reported, late, and the maturity has to be estimated.

FOLDER holds events.csv.gz, and meta.json with the names of its id, time and label. Each label gets
a log-normal delay. Other options go to `trueward replay fraud`.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.workspace import scratch
from tests.services import trueward
from trueward.models.evaluation import average_precision

MEDIAN_DAYS, SPREAD, REVIEWED = 14, 0.6, 0.002


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    arguments, options = parser.parse_known_args()
    meta = json.loads((arguments.folder / "meta.json").read_text())
    names = {meta[field]: field for field in ("id", "time", "label")}
    events = pd.read_csv(arguments.folder / "events.csv.gz").rename(columns=names)
    events = events.assign(time=pd.to_datetime(events["time"])).sort_values("time", kind="stable")
    random, truth = np.random.default_rng(0), events["label"].to_numpy()
    days = random.lognormal(np.log(MEDIAN_DAYS), SPREAD, len(events))
    events["came"] = events["time"] + pd.to_timedelta(days, "D").round("s")
    ninth_decile = f"{np.quantile(days, 0.9):.0f}d"
    cases = {
        "both classes": (truth >= 0, []),
        f"fraud, maturity {ninth_decile}": (truth == 1, ["--maturity", ninth_decile]),
        "fraud": (truth == 1, []),
        "fraud and a few honest": ((truth == 1) | (random.random(len(truth)) < REVIEWED), []),
    }
    half = len(events) // 2
    for case, (is_labelled, own) in cases.items():
        with scratch() as folder:
            file, out = folder / "events.csv", folder / "out.csv"
            events.assign(label=events["label"].where(is_labelled)).to_csv(file, index=False)
            ran = trueward(
                "replay", "fraud", file, "--out", out, "--label-time=came", *options, *own
            )
            ran.check_returncode()
            scores = pd.read_csv(out)["score"].to_numpy()[half:]
        precision, level = (
            average_precision(truth[half:], scores),
            scores.mean() / truth[half:].mean(),
        )
        estimate = "".join(line for line in ran.stdout.splitlines() if line.startswith("Maturity"))
        print(f"{case:24}{precision:.3f}  mean score / rate {level:.2f}  {estimate}", flush=True)


if __name__ == "__main__":
    main()
