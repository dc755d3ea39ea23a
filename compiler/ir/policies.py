"""Hit policies, and their classes."""

from enum import StrEnum

from treewright.compiler.ir.operators import Operator


class HitPolicy(StrEnum):
    """How the matching rules of a table give its result, as in DMN."""

    UNIQUE = "unique"
    ANY = "any"
    FIRST = "first"
    PRIORITY = "priority"
    COLLECT = "collect"
    RULE_ORDER = "rule order"
    OUTPUT_ORDER = "output order"
    COLLECT_SUM = "collect sum"
    COLLECT_MIN = "collect min"
    COLLECT_MAX = "collect max"
    COLLECT_COUNT = "collect count"


UNORDERED_POLICIES = (HitPolicy.UNIQUE, HitPolicy.ANY)  # any matching rule decides
ORDERED_POLICIES = (HitPolicy.FIRST, HitPolicy.PRIORITY)  # the first match decides
SINGLE_POLICIES = (*UNORDERED_POLICIES, *ORDERED_POLICIES)
LISTING_POLICIES = (HitPolicy.COLLECT, HitPolicy.RULE_ORDER, HitPolicy.OUTPUT_ORDER)
RANKING_POLICIES = (HitPolicy.PRIORITY, HitPolicy.OUTPUT_ORDER)
AGGREGATE_OPERATORS = {  # the binary operator that combines two rules' outputs
    HitPolicy.COLLECT_SUM: Operator.ADD,
    HitPolicy.COLLECT_MIN: Operator.MIN,
    HitPolicy.COLLECT_MAX: Operator.MAX,
}
AGGREGATING_POLICIES = (*AGGREGATE_OPERATORS, HitPolicy.COLLECT_COUNT)
