"""Each row about J48 in docs/switching.md, against J48."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

WEKA = Path("/usr/share/java/weka.jar")
pytestmark = pytest.mark.skipif(not WEKA.exists(), reason="Weka is not installed")

OPTIONS = {
    "": "--prune graft",
    "-S": "",
    "-U": "--prune none",
    "-S -C 0.05": "--confidence 0.05",
    "-S -M 8": "--min-cases 8",
}


def write_cases(path, seed):
    random = np.random.default_rng(seed)
    cells = random.integers(0, 2, (300, 7))
    is_yes = (cells.sum(axis=1) > 3) ^ (random.random(300) < 0.2)
    header = "".join(f"@attribute a{i} {{p,q}}\n" for i in range(7))
    rows = np.column_stack([np.array(["p", "q"])[cells], np.where(is_yes, "yes", "no")])
    body = "\n".join(map(",".join, rows))
    path.write_text(f"@relation r\n{header}@attribute y {{no,yes}}\n@data\n{body}\n")
    return path


def run_j48(*arguments):
    command = ["java", "-cp", WEKA, "weka.classifiers.trees.J48", *arguments]
    return subprocess.check_output(command, text=True)


def parse_branches(tree):
    return re.findall(r"^([| ]*a\d = [pq](?:: \w+)?)", tree, re.M)


def test_each_option_gives_j48s_tree(cli, tmp_path):
    cases, trees = write_cases(tmp_path / "cases.arff", 21), set()
    for theirs, ours in OPTIONS.items():
        tree = parse_branches(cli("train", cases, *ours.split()).out)
        assert tree == parse_branches(run_j48("-t", cases, "-no-cv", *theirs.split()))
        trees.add(tuple(tree))
    assert len(trees) == len(OPTIONS)  # so no option could stand in for another


def test_errors_are_measured_as_j48_measures_them(cli, tmp_path):
    cases = write_cases(tmp_path / "cases.arff", 21)
    others = write_cases(tmp_path / "others.arff", 0)
    ours = cli("train", cases, "--folds", 10, "--test", others).out
    in_folds, in_test = map(int, re.findall(r"\((\d+) of 300 rows", ours))

    def count_errors(*options):
        report = run_j48("-t", cases, "-S", "-v", *options)
        return int(re.findall(r"Incorrectly Classified Instances +(\d+)", report)[0])

    assert in_test == count_errors("-T", others)
    assert abs(in_folds - count_errors("-x", "10")) < 20  # each draws its own folds
