"""Boxes of cases: a set of classes for each variable. A rule's cells are one."""

import math
import operator

from treewright.compiler.optimise.problem import Box


def intersect_boxes(first: Box, second: Box) -> Box:
    return tuple(map(operator.and_, first, second, strict=False))


def has_overlap(first: Box, second: Box) -> bool:
    return all(map(operator.and_, first, second, strict=False))


def compute_volume(box: Box) -> int:
    return math.prod(map(int.bit_count, box))


def replace_classes(box: Box, variable: int, classes: int) -> Box:
    return (*box[:variable], classes, *box[variable + 1 :])


def narrow_box(box: Box, variable: int, classes: int) -> Box:
    return replace_classes(box, variable, box[variable] & classes)
