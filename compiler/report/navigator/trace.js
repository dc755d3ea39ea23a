// Follows a case down the tree, along the path that the generated module takes.

/**
 * Return the path of the case in `scope`, with `error` and `stopNode` if a test cannot be evaluated.
 * Where no branch of a trained test takes a missing value, the case is split among the branches,
 * with the same float operations in the same order as in the model.
 */
function tracePath(scope) {
  const { nodes, classes } = scope.declaration;
  const path = { weights: new Map(), leaves: [], accumulated: [], scores: classes?.map(() => 0) };
  const findNextNode = (node) => {
    if (node.accumulates && scope.satisfiesAll(node.accumulates)) path.accumulated.push(node);
    const isTaken = (child, index) => index === 0 || scope.satisfiesAll(child.conditions);
    return node.sameAs ?? node.children.findLast(isTaken);
  };

  const pending = [[nodes[0], 1]];
  while (pending.length) {
    const [node, weight] = pending.pop();
    path.weights.set(node, weight);
    if (node.isLeaf) {
      path.leaves.push(node);
      if (classes) {
        getProbabilities(node).forEach(
          (probability, index) => (path.scores[index] += weight * probability),
        );
      }
      continue;
    }
    const { value: nextNode, error } = captureError(() => findNextNode(node));
    if (!error) {
      pending.push([nextNode, weight]);
    } else if (classes && error instanceof MissingInputError) {
      const missingBranch = node.children.find((child) =>
        setContains(child.conditions[0][1], null),
      );
      path.firstMissingNode ??= node;
      for (const child of missingBranch ? [missingBranch] : node.children.toReversed()) {
        const fraction = missingBranch ? 1 : child.weight / node.weight;
        if (fraction) pending.push([child, weight * fraction]);
      }
    } else {
      return { ...path, stopNode: node, error };
    }
  }
  return path;
}

/** Return the class probabilities of `leaf`. With no training cases, its own class has 1. */
function getProbabilities(leaf) {
  if (leaf.probabilities) return leaf.probabilities;
  if (leaf.weight) return leaf.counts.map((count) => count / leaf.weight);
  return leaf.counts.map((_, index) => (index === leaf.group ? 1 : 0));
}

/** Return the rules that decide the case in `scope`, or undefined if that needs a missing value. */
function findMatchingRules(scope) {
  const { rules, reportsAllMatches } = scope.declaration;
  const matchingRules = [];
  for (const rule of rules) {
    const outcomes = rule.conditions.map(([index, set]) =>
      captureError(() => scope.isInSet(index, set)),
    );
    if (outcomes.some(({ value }) => value === false)) continue;
    if (outcomes.some(({ error }) => error)) return undefined;
    matchingRules.push(rule);
    if (!reportsAllMatches) break;
  }
  return matchingRules;
}
