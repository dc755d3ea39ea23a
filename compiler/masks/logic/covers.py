"""Sums of products, and their factoring: `a & c | a & d | b` becomes `a & (c | d) | b`.

A product is a set of literals. Literal 2i is input i, and 2i + 1 is its negation.
"""

from collections import Counter
from collections.abc import Sequence

from treewright.compiler.masks.logic.gates import FALSE, Gate, make_and, make_or

Product = frozenset[int]


def compute_cover(on: int, off: int, inputs: int) -> list[Product]:
    """Return an irredundant sum of products, by Minato and Morreale's recursion."""

    def solve(on: int, off: int, count: int) -> tuple[list[Product], int]:
        if not on:
            return [], 0
        if not off:
            return [Product()], (1 << (1 << count)) - 1
        count -= 1
        half = 1 << count
        low = (1 << half) - 1
        on_0, on_1, off_0, off_1 = on & low, on >> half, off & low, off >> half
        without, done_0 = solve(on_0 & off_1, off_0, count)
        within, done_1 = solve(on_1 & off_0, off_1, count)
        either, done = solve(on_0 & ~done_0 | on_1 & ~done_1, off_0 | off_1, count)
        products = [product | {2 * count} for product in within]
        products += [product | {2 * count + 1} for product in without]
        return either + products, done_0 | done | (done_1 | done) << half

    return solve(on, off, inputs)[0]


def factor_products(products: Sequence[Product], literals: Sequence[Gate]) -> Gate:
    """Nest a sum of products by algebraic division."""
    if not products:
        return FALSE
    if common := Product.intersection(*products):
        rest = factor_products([product - common for product in products], literals)
        return make_and([*(literals[literal] for literal in sorted(common)), rest])
    literal = _find_repeated_literal(products)
    if literal is None:
        ordered = sorted(map(sorted, products))
        return make_or(make_and(literals[i] for i in product) for product in ordered)
    quotient = _divide_products(products, _find_kernel(products))
    if len(quotient) > 1:
        quotient = _remove_common_literals(quotient)
    else:
        quotient = [Product({literal})]
    divisor = _divide_products(products, quotient)
    used = {left | right for left in quotient for right in divisor}
    nested = make_and(
        [factor_products(quotient, literals), factor_products(divisor, literals)]
    )
    return make_or(
        [nested, factor_products([p for p in products if p not in used], literals)]
    )


def _find_repeated_literal(products: Sequence[Product]) -> int | None:
    counts = Counter(literal for product in products for literal in product)
    best = max(sorted(counts), key=counts.__getitem__, default=None)
    return best if best is not None and counts[best] > 1 else None


def _remove_common_literals(products: Sequence[Product]) -> list[Product]:
    common = Product.intersection(*products)
    return [product - common for product in products]


def _find_kernel(products: Sequence[Product]) -> Sequence[Product]:
    """Return a divisor of `products` in which no literal repeats."""
    while (literal := _find_repeated_literal(products)) is not None:
        products = _remove_common_literals([p for p in products if literal in p])
    return products


def _divide_products(
    products: Sequence[Product], divisor: Sequence[Product]
) -> list[Product]:
    known = set(products)
    candidates = (p - divisor[0] for p in products if divisor[0] <= p)
    return [c for c in candidates if all(not c & d and c | d in known for d in divisor)]
