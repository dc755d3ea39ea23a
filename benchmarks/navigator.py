"""How quick the navigator stays on large trees, in headless Chromium.

python -m benchmarks.navigator [NODES...]
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import print_table
from treewright.learning import Model
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.model.options import Options
from treewright.runtime.model.tree import LEAF, TreeModel

QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
ATTRIBUTES = 12
CLASSES = ("low", "middle", "high")

# Each step is timed up to the end of the frame that draws it.
STEPS = """async () => {
  const get = (id) => document.getElementById(id);
  const painted = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const timed = async (act, times = 1) => {
    const start = performance.now();
    for (let n = 0; n < times; n++) { act(n); await painted(); }
    return (performance.now() - start) / times;
  };
  const type = (input, text) => {
    input.value = text;
    input.dispatchEvent(new Event("input", { bubbles: true }));
  };
  const pan = (n) => get("tree").dispatchEvent(new WheelEvent("wheel", { deltaY: n % 2 ? 40 : -40 }));
  await painted();
  return [
    performance.now(),
    await timed(() => get("unfold").click()),
    await timed(pan, 20),
    await timed((n) => type(get("search"), `x${n}`), 10),
    await timed(pan, 20),
    await timed((n) => type(get(`input-${n}`), "0.5"), 5),
  ];
}"""


def make_large_model(nodes: int) -> Model:
    """A seeded random tree of at least this many nodes, with uneven branches."""
    rng = np.random.default_rng(0)
    counts, split_columns = [np.full(len(CLASSES), 1e7)], []
    for index, node_counts in enumerate(counts):  # grows as it goes
        splits = len(counts) < nodes and (index < 15 or rng.random() < 0.75)
        split_columns.append(int(rng.integers(ATTRIBUTES)) if splits else LEAF)
        if splits:
            low = node_counts * rng.uniform(0.1, 0.9, len(CLASSES))
            counts += [low, node_counts - low]
    columns = [Attribute(f"x{n}", "double", "continuous") for n in range(ATTRIBUTES)]
    return Model(
        TreeModel(
            metadata=(*columns, Attribute("level", "string", "class", CLASSES)),
            options=Options(),
            split_columns=np.array(split_columns, np.int32),
            thresholds=[
                None if column == LEAF else round(rng.random(), 3)
                for column in split_columns
            ],
            counts=np.array(counts),
            labels=np.argmax(counts, axis=1).astype(np.int32),
        )
    )


def measure(nodes: int, path: Path) -> list[object]:
    from playwright.sync_api import sync_playwright

    model, start = make_large_model(nodes), time.perf_counter()
    model.save(path)
    seconds = time.perf_counter() - start
    with sync_playwright() as driver:
        chromium = shutil.which("chromium")
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET_CHROMIUM)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(path.as_uri())
        steps = map(float, page.evaluate(STEPS))
    return [model.nodes, seconds, path.stat().st_size / 1e6, *steps]


def main() -> None:
    sizes = [int(argument) for argument in sys.argv[1:]] or [100, 1_000, 10_000]
    steps = ["open", "unfold all", "pan, all in sight", "search", "pan", "type a value"]
    with tempfile.TemporaryDirectory() as directory:
        print_table(
            ["nodes", "save, s", "page, MB", *(f"{step}, ms" for step in steps)],
            (measure(nodes, Path(directory) / "tree.html") for nodes in sizes),
        )


if __name__ == "__main__":
    main()
