"""A table, a labeler and a classifier at work. `make demo` compiles them and runs this."""

from decimal import Decimal
from pathlib import Path

import numpy as np
from churn import churn
from scan import pixels
from shipping import postage

import treewright

IMAGE = """
##..#####..#.#
##..#...#...#.
....#.#.#..#.#
.#..#...#.....
###.#####..###
"""


def show_table() -> None:
    print("\nA table (shipping.tw -> shipping.py)")
    for country in ("NL", "DE", "JP"):
        offer = postage(country, 1.5, Decimal("35.00"), member=lambda: False)
        print(f"  1.5 kg to {country}: {offer.price} by {offer.carrier}")


def show_labeler() -> None:
    image = np.array([list(row) for row in IMAGE.split()]) == "#"
    labels, count = pixels(image)
    print(f"\nA labeler (scan.tw -> scan.py) finds {count} components")
    for row in labels:
        print(" ", *(label or "." for label in row))
    print("  areas:", treewright.component_stats(image).area.tolist())


def show_classifier() -> None:
    print("\nA classifier (churn.tw -> churn.py)")
    outcome = churn(
        plan="basic", contract="monthly", months=3, monthly_fee=9.5, support_calls=None
    )
    print(f"  a new monthly subscriber on the basic plan {outcome}")
    print("\nThe same tree, trained from Python")
    print(treewright.train(Path(__file__).with_name("customers.csv"), target="outcome"))


if __name__ == "__main__":
    show_table()
    show_labeler()
    show_classifier()
