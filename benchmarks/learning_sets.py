"""The training sets of the learning benchmarks, as pandas frames with the class last."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from benchmarks.harness import get_corpus_directory
from benchmarks.quest import METADATA, make_quest_frame

SETS = ("adult", "letter", "shuttle", "musk", "kdd99-10pct", "quest")


def load(name: str, rows: int | None = None) -> pd.DataFrame:
    """Discrete columns are categories, which is how both learners get ready codes."""
    if name == "quest":
        frame, metadata = make_quest_frame(rows or 1_000_000).to_pandas(), METADATA
    elif name == "gaussian":
        X, y = make_classification(
            rows or 100_000, 20, n_informative=10, random_state=0
        )
        return pd.DataFrame(X).add_prefix("x").assign(y=pd.Categorical(y))
    else:
        directory = get_corpus_directory() / "training"
        frame = pd.read_csv(
            directory / f"{name}.csv.gz",
            na_values="?",
            keep_default_na=False,
            nrows=rows,
        )
        lines = (directory / f"{name}.names").read_text().splitlines()
        metadata = [line.rsplit(",", 2) for line in lines]
    return frame.astype(
        {name: "category" for name, _, role in metadata if role != "continuous"}
    )


def add_jitter(frame: pd.DataFrame) -> pd.DataFrame:
    """Add noise to each number, too little to pass the column's next value."""
    random, noisy = np.random.default_rng(0), frame.copy()
    for name, column in frame.select_dtypes("number").items():
        step = np.diff(np.unique(column.dropna())).min(initial=1)
        noisy[name] = column + random.uniform(0, step / 2, len(column))
    return noisy


def as_strings(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))


def encode_ordinal(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame as scikit-learn needs it, with a code in place of each category."""
    categories = frame.select_dtypes("category")
    return frame.assign(**{name: frame[name].cat.codes for name in categories})
