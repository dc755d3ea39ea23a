"""Trees with few leaves, beside scikit-learn, LightGBM and STreeD, each on one thread.

    python -m benchmarks.small_trees [errors] [rare] [speed] [lightgbm] [modules] [streed]
    python -m benchmarks.small_trees risk --directory DIRECTORY

Three rows in ten are the test. scikit-learn gets ordinal codes ready made, and STreeD
ready-made binary features; our times and LightGBM's include reading the frame. A module
scores a frame on every core that it may use, so run `modules` under `taskset -c 0`.
`risk` cross-validates on each CSV file in DIRECTORY, whose last column has two classes.
"""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from itertools import batched
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

import treewright
from benchmarks.harness import print_table, time_interleaved
from benchmarks.learning_sets import encode_ordinal, load
from treewright.compiler.check.model_tables import get_parameter_names
from treewright.compiler.pipeline import emit_model_module

SETS = ("adult", "letter", "satellite", "covtype-15k", "soybean", "musk")
SIZES = (8, 16, 32)
CRITERIA = ("gini", "entropy")
LIGHTGBM_SETS = (
    ("loans", 20_000),
    ("letter", 20_000),
    ("adult", 48_842),
    ("gaussian", 100_000),
    ("quest", 1_000_000),
    ("loans", 1_000_000),
)

Rows = Iterator[list[object]]


def split_train_test(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    is_test = np.arange(len(frame)) % 10 >= 7
    return frame[~is_test], frame[is_test]


def fit_sklearn(
    coded: pd.DataFrame, criterion: str, leaves: int | None
) -> DecisionTreeClassifier:
    tree = DecisionTreeClassifier(
        criterion=criterion, max_leaf_nodes=leaves, random_state=0
    )
    return tree.fit(coded.iloc[:, :-1], coded.iloc[:, -1])


def fit_treewright(
    frame: pd.DataFrame, leaves: int | str, objective: str | None = None
) -> treewright.Model:
    return treewright.train(frame, max_leaves=leaves, objective=objective, workers=1)


def benchmark_errors(options: argparse.Namespace) -> Rows:
    ratios = []
    for name in options.sets:
        frame = load(name, options.rows)
        (train, test), (coded, coded_test) = split_train_test(frame), split_train_test(
            encode_ordinal(frame)
        )
        for leaves in SIZES:
            own = fit_treewright(train, leaves, "error").evaluate(test).errors
            peer_errors = [
                (
                    fit_sklearn(coded, c, leaves).predict(coded_test.iloc[:, :-1])
                    != coded_test.iloc[:, -1]
                ).sum()
                for c in CRITERIA
            ]
            ratios.append([max(own, 0.5) / max(count, 0.5) for count in peer_errors])
            yield [name, leaves, own, *peer_errors, *ratios[-1]]
    yield ["geometric mean", *[""] * 4, *map(geometric_mean, zip(*ratios, strict=True))]


def make_loans(rows: int, seed: int) -> pd.DataFrame:
    """About 2% default, and nobody is more likely to than not."""
    random = np.random.default_rng(seed)
    X, region = random.normal(size=(rows, 8)), random.integers(0, 6, rows)
    log_odds = 0.9 * X[:, 0] - 0.6 * X[:, 1] + 0.4 * X[:, 2] * (X[:, 3] > 0)
    defaults = random.random(rows) < 1 / (
        1 + np.exp(4.6 - log_odds - 0.5 * (region % 3 == 0))
    )
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.assign(region=pd.Categorical(region), y=pd.Categorical(defaults))


def benchmark_rare(options: argparse.Namespace) -> Rows:
    test = make_loans(options.rows or 30_000, 99)
    X, y = encode_ordinal(test).iloc[:, :-1], test.y.astype(bool)
    trains = [make_loans(options.rows or 20_000, seed) for seed in range(100, 105)]
    for leaves in SIZES:
        figures = []
        for train in trains:
            risks = [fit_treewright(train, leaves).predict_proba(test)]
            risks += [
                fit_sklearn(encode_ordinal(train), c, leaves).predict_proba(X)
                for c in CRITERIA
            ]
            areas = [roc_auc_score(y, risk[:, 1]) for risk in risks]
            figures.append([*areas, risks[0][:, 1].mean(), y.mean()])
        yield [leaves, *np.mean(figures, axis=0).tolist()]


def benchmark_speed(options: argparse.Namespace) -> Rows:
    for name in options.sets:
        train = split_train_test(load(name, options.rows))[0]
        calls = {str(n): lambda f=train, n=n: fit_treewright(f, n) for n in SIZES}
        coded = encode_ordinal(train)
        times = time_interleaved(
            calls | {"peer": lambda f=coded: fit_sklearn(f, "gini", None)}, 3
        )
        *own, peer_seconds = times.values()
        yield [name, *(t * 1e3 for t in times.values()), peer_seconds / max(own)]


def benchmark_lightgbm(options: argparse.Namespace) -> Rows:
    import lightgbm

    def fit_lightgbm(X: pd.DataFrame, y: pd.Series, leaves: int) -> None:
        parameters = {"objective": "binary", "num_threads": 1, "verbose": -1}
        lightgbm.train(parameters | {"num_leaves": leaves}, lightgbm.Dataset(X, y), 1)

    for name, rows in LIGHTGBM_SETS:
        rows = min(rows, options.rows or rows)
        frame = make_loans(rows, 0) if name == "loans" else load(name, rows)
        X, y = frame.iloc[:, :-1], frame.iloc[:, -1].cat.codes % 2
        frame = X.assign(target=y.astype(bool))
        calls = {"auto": partial(fit_treewright, frame, "auto")}
        for leaves in 8, 32:
            calls[f"ours {leaves}"] = partial(fit_treewright, frame, leaves)
            calls[f"peer {leaves}"] = partial(fit_lightgbm, X, y, leaves)
        auto_seconds, *times = time_interleaved(
            calls, 3 if rows < 500_000 else 1
        ).values()
        cells = [name, len(frame)]
        for own, peer in batched(times, 2, strict=True):
            cells += [own * 1e3, peer * 1e3, peer / own]
        yield [*cells, auto_seconds * 1e3]


def fit_entropy_tree(
    X: np.ndarray, y: np.ndarray, leaves: int | str
) -> DecisionTreeClassifier | GridSearchCV:
    """For "auto", tune `ccp_alpha` by cross-validated log loss."""
    tree = DecisionTreeClassifier(
        criterion="entropy", min_samples_leaf=20, random_state=0
    )
    if leaves != "auto":
        return tree.set_params(max_leaf_nodes=leaves).fit(X, y)
    return GridSearchCV(
        tree,
        {"ccp_alpha": np.geomspace(2, 24, 8) / len(y)},
        scoring=lambda fitted, X, y: -score_risks(y, fitted.predict_proba(X))[1],
        cv=StratifiedKFold(5, shuffle=True, random_state=0),
    ).fit(X, y)


def score_risks(y: np.ndarray, probabilities: np.ndarray) -> tuple[float, float]:
    """Return AUC and log loss. Clipping keeps the loss of a peer's pure leaf finite."""
    risks = probabilities[:, 1]
    return roc_auc_score(y, risks), log_loss(y, risks.clip(1e-3, 1 - 1e-3))


def benchmark_risk(options: argparse.Namespace) -> Rows:
    scores = {leaves: [] for leaves in (4, 8, 16, "auto")}
    for path in sorted(options.directory.glob("*.csv")):
        frame = pd.read_csv(path, nrows=options.rows)
        X, y = frame.iloc[:, :-1], frame.iloc[:, -1].factorize(sort=True)[0] == 1
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
        frame, coded = X.assign(target=y), encode_ordinal(X).to_numpy(np.float32)
        folds = list(StratifiedKFold(4, shuffle=True, random_state=0).split(X, y))
        for leaves, set_scores in scores.items():
            fold_scores = []
            for train, test in folds:
                own = fit_treewright(frame.iloc[train], leaves)
                peer = fit_entropy_tree(coded[train], y[train], leaves)
                risks = own.predict_proba(X.iloc[test]), peer.predict_proba(coded[test])
                fold_scores.append([score_risks(y[test], risk) for risk in risks])
            set_scores.append(np.mean(fold_scores, axis=0).T.ravel())
            yield [path.stem, leaves, *(f"{score:.4f}" for score in set_scores[-1])]
    for leaves, set_scores in scores.items():
        yield [
            "mean",
            leaves,
            *(f"{score:.4f}" for score in np.mean(set_scores, axis=0)),
        ]


def benchmark_modules(options: argparse.Namespace) -> Rows:
    """One of scikit-learn's trees, as itself and as a generated module."""
    for name in options.sets:
        coded = encode_ordinal(load(name, options.rows))
        fitted, X = fit_sklearn(coded, "gini", max(SIZES)), coded.iloc[:, :-1]
        tree, module = treewright.from_sklearn(fitted).tree, {}
        exec(emit_model_module(tree, "f"), module)
        assert (module["f_frame"](X) == fitted.predict(X)).all()
        first = X.iloc[:1]
        row = dict(
            zip(get_parameter_names(tree).values(), X.iloc[0].tolist(), strict=True)
        )
        calls = {
            "our frame": partial(module["f_frame"], X),
            "their frame": partial(fitted.predict, X),
            "our row": partial(module["f"], **row),
            "their row": partial(fitted.predict, first),
        }
        yield [name, *(seconds * 1e6 for seconds in time_interleaved(calls).values())]


def binarize_features(frame: pd.DataFrame) -> np.ndarray:
    """Five quantiles of each number and the five commonest categories, as STreeD's own."""
    tests = []
    for _, column in frame.iloc[:, :-1].items():
        if column.dtype == "category":
            common = column.value_counts().index[: 5 if column.nunique() > 2 else 1]
            tests += [column == value for value in common]
        else:
            tests += [
                column <= cut for cut in column.quantile(np.arange(1, 6) / 6).unique()
            ]
    return np.column_stack(tests).astype(np.int32)


def benchmark_streed(options: argparse.Namespace) -> Rows:
    from pystreed import STreeDClassifier

    for name in options.sets:
        frame = load(name, options.rows)
        train, test = split_train_test(frame)
        X, X_test = split_train_test(binarize_features(frame))
        y, y_test = split_train_test(frame.iloc[:, -1].cat.codes.to_numpy(np.int32))
        optimal, start = (
            STreeDClassifier(max_depth=4, time_limit=options.limit),
            time.perf_counter(),
        )
        optimal.fit(X, y)
        peer_seconds, leaves = time.perf_counter() - start, optimal.get_n_leaves()
        (own,) = time_interleaved(
            {"ours": partial(fit_treewright, train, leaves, "error")}, 3
        ).values()
        wrong = (
            fit_treewright(train, leaves, "error").evaluate(test).errors,
            (optimal.predict(X_test) != y_test).sum(),
        )
        yield [name, leaves, *wrong, own * 1e3, peer_seconds * 1e3, peer_seconds / own]


PARTS = {
    benchmark_errors: [
        "set",
        "leaves",
        "our errors",
        *CRITERIA,
        "ours / gini",
        "ours / entropy",
    ],
    benchmark_rare: ["leaves", "our AUC", *CRITERIA, "our mean risk", "true risk"],
    benchmark_speed: [
        "set",
        *(f"{n} leaves, ms" for n in SIZES),
        "full tree, ms",
        "times faster",
    ],
    benchmark_lightgbm: [
        "set",
        "rows",
        *(
            text
            for n in (8, 32)
            for text in (f"{n} leaves, ms", "LightGBM", "times faster")
        ),
        "auto, ms",
    ],
    benchmark_risk: [
        "set",
        "leaves",
        "our AUC",
        "scikit-learn",
        "our log loss",
        "scikit-learn",
    ],
    benchmark_modules: [
        "set",
        "frame, us",
        "scikit-learn",
        "one row, us",
        "scikit-learn",
    ],
    benchmark_streed: [
        "set",
        "leaves",
        "our errors",
        "STreeD's",
        "ours, ms",
        "STreeD, ms",
        "times faster",
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--directory", type=Path, help="the CSV files for `risk`")
    parser.add_argument(
        "--limit", type=float, default=40, help="STreeD's seconds a set"
    )
    options = parser.parse_args()
    if "risk" in options.parts and not options.directory:
        parser.error("risk needs --directory")
    for part, header in PARTS.items():
        if part is benchmark_risk and not options.directory:
            continue
        if (
            not options.parts
            or part.__name__.removeprefix("benchmark_") in options.parts
        ):
            print_table(header, part(options))


if __name__ == "__main__":
    main()
