"""Grana, Montangero, Borghesani and Cucchiara's comparison of labeling trees, repeated.

    python -m benchmarks.paper_trees

Every other document makes the profile, and all trees are measured on the rest. Reads
count the tests that a tree makes when asked about every block, empty ones too. The block
tree is then set against OpenCV on all the images, allocation included.
"""

import dataclasses
import runpy
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import cv2
import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import load_real_images, print_table, time_interleaved
from treewright.compiler.ir.tree import Branch
from treewright.compiler.lower.labelers import TreeLabelerPlan
from treewright.compiler.masks.geometry import Mask
from treewright.compiler.masks.labeling import get_default_mask
from treewright.compiler.masks.profiles import (
    Profile,
    count_patterns,
    serialize_profiles,
)
from treewright.compiler.modules import emit_module
from treewright.compiler.optimise.dense import solve_dense
from treewright.compiler.optimise.problem import DenseTable, Strategy
from treewright.compiler.pipeline import compile_spec

Image = NDArray[np.uint8]
Label = Callable[[Image], object]

BLOCKS = "labeler scan:\n  connectivity 8\n  method tree\n"
PIXELS = BLOCKS + "  mask:\n    p q r\n    s x .\n  block x\n"
OPTIMAL = "Blocks, optimal"


def count_all_patterns(mask: Mask, images: list[Image]) -> Counter[int]:
    return sum((count_patterns(mask, image > 0) for image in images), Counter[int]())


def build_plans(training: list[Image], directory: Path) -> dict[str, TreeLabelerPlan]:
    def compile_plan(spec: str) -> TreeLabelerPlan:
        [plan] = compile_spec(spec, directory / "scan.tw").plans
        assert isinstance(plan, TreeLabelerPlan)
        return plan

    profile = Profile(
        get_default_mask(8), count_all_patterns(get_default_mask(8), training)
    )
    (directory / "pages.json").write_text(
        serialize_profiles([profile]), encoding="utf-8"
    )
    optimal = compile_plan(BLOCKS)
    assert isinstance(optimal.problems[0], DenseTable)
    heuristic = solve_dense(optimal.problems[0], Strategy.FIXED_ALTERNATIVES).tree
    return {
        "Pixels": compile_plan(PIXELS),
        "Blocks, alternatives fixed first": dataclasses.replace(
            optimal, tree=heuristic
        ),
        OPTIMAL: optimal,
        "Blocks, profiled": compile_plan(BLOCKS + '  profile "pages.json"\n'),
    }


def load(plan: TreeLabelerPlan, path: Path) -> Label:
    path.write_text(emit_module([plan], "scan.tw"), encoding="utf-8")
    label: Label = runpy.run_path(str(path))["scan"]
    return label


def compute_reads_per_pixel(plan: TreeLabelerPlan, images: list[Image]) -> float:
    reads = 0
    for pattern, count in count_all_patterns(plan.mask, images).items():
        node = plan.tree
        while isinstance(node, Branch):
            node = node.children[pattern >> node.test & 1]
            reads += count
    return reads / sum(image.size for image in images)


def time_against_opencv(
    labelers: dict[str, Label], images: list[Image]
) -> list[dict[str, float]]:
    calls: dict[str, Label] = {**labelers, "OpenCV": cv2.connectedComponents}
    return [
        time_interleaved({name: partial(call, image) for name, call in calls.items()})
        for image in images
    ]


def compute_speedups(name: str, times: list[dict[str, float]]) -> list[float]:
    return [seconds["OpenCV"] / seconds[name] for seconds in times]


def run_experiment(pages: list[Image], images: list[Image], directory: Path) -> None:
    measured = pages[1::2]
    trees = build_plans(pages[::2], directory)
    labelers = {
        name: load(plan, directory / f"scan_{number}.py")
        for number, (name, plan) in enumerate(trees.items())
    }
    times = time_against_opencv(labelers, measured)
    print_table(
        ["Tree", "Tests", "Leaves", "Levels", "Reads a pixel", "ms", "Gain on OpenCV"],
        (
            [
                name,
                plan.tree_size.tests,
                plan.tree_size.leaves,
                plan.tree_size.levels,
                f"{compute_reads_per_pixel(plan, measured):.4f}",
                1e3 * geometric_mean(seconds[name] for seconds in times),
                f"{geometric_mean(compute_speedups(name, times)):.2f}x",
            ]
            for name, plan in trees.items()
        ),
    )
    overall = compute_speedups(
        OPTIMAL, time_against_opencv({OPTIMAL: labelers[OPTIMAL]}, images)
    )
    print(
        f"The optimal block tree on all {len(images)} images: "
        f"{geometric_mean(overall):.2f}x OpenCV, and {min(overall):.2f}x at worst"
    )


def main() -> None:
    cv2.setNumThreads(1)
    pages, images = load_real_images("documents"), load_real_images()
    with tempfile.TemporaryDirectory() as directory:
        run_experiment(list(pages.values()), list(images.values()), Path(directory))


if __name__ == "__main__":
    main()
