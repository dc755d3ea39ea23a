// Reduces a path to a rule, by dropping the branch conditions that the others imply.

const MAX_COMPARED_NEGATIONS = 50; // the comparison takes quadratic time
const ALL_VALUES = [[], true, true];

function formatBranchCondition(node) {
  const { text, isCompound, accumulates, children } = node.parent;
  if (accumulates) return `after ${text}`;
  if (isCompound) return node === children[0] ? `not (${text})` : text;
  return `${text}${node.connector}${node.branchLabel}`;
}

const complementSet = ([bounds, unboundedBelow, hasNull]) => [bounds, !unboundedBelow, !hasNull];
const isEmptySet = ([bounds, unboundedBelow, hasNull]) =>
  !bounds.length && !unboundedBelow && !hasNull;

function intersectSets(a, b, type) {
  const compareCrossings = (x, y) => compareValues(x.ordinal, y.ordinal) || x.bound[1] - y.bound[1];
  const crossings = [a, b]
    .flatMap(([bounds], side) =>
      bounds.map((bound) => ({ bound, side, ordinal: decodeOrdinal(type, bound[0]) })),
    )
    .sort(compareCrossings);
  const [bounds, inside] = [[], [a[1], b[1]]];
  let isInBoth = a[1] && b[1];
  crossings.forEach((crossing, index) => {
    inside[crossing.side] = !inside[crossing.side];
    if (crossings[index + 1] && !compareCrossings(crossing, crossings[index + 1])) return;
    const wasInBoth = isInBoth;
    isInBoth = inside[0] && inside[1];
    if (isInBoth !== wasInBoth) bounds.push(crossing.bound);
  });
  return [bounds, a[1] && b[1], a[2] && b[2]];
}

/** The values that each field can still have. */
class Box {
  constructor(fields, sets) {
    this.fields = fields;
    this.sets = new Map(sets);
  }

  #intersectField(index, set) {
    const { domain = ALL_VALUES, type } = this.fields[index];
    return intersectSets(this.sets.get(index) ?? domain, set, type);
  }

  narrow(conditions) {
    for (const [index, set] of conditions) this.sets.set(index, this.#intersectField(index, set));
    return this;
  }

  implies = (conditions) =>
    conditions.every(([index, set]) => isEmptySet(this.#intersectField(index, complementSet(set))));
  excludes = (conditions) =>
    conditions.some(([index, set]) => isEmptySet(this.#intersectField(index, set)));
}

/** Return the nodes on the path to `node` whose branch conditions the others do not imply. */
function findEssentialSteps(node, { fields }) {
  const steps = getPathTo(node).filter(({ parent }) => parent && !parent.accumulates);
  const removeImplied = (candidates, box = new Box(fields)) =>
    candidates.filter(({ conditions }) => {
      if (box.implies(conditions)) return false;
      box.narrow(conditions);
      return true;
    });
  const box = new Box(fields);
  const positiveSteps = steps.filter((step) => step.conditions);
  const kept = removeImplied(removeImplied(positiveSteps).reverse(), box);

  // A step without `conditions` is the negation of its sibling's conditions.
  const getNegatedConditions = (step) => step.parent.children.at(-1).conditions;
  const negatedSteps = new Set(
    steps.filter((step) => !step.conditions && !box.excludes(getNegatedConditions(step))),
  );
  for (const step of negatedSteps.size <= MAX_COMPARED_NEGATIONS ? negatedSteps : []) {
    const assumed = new Box(fields, box.sets).narrow(getNegatedConditions(step));
    const others = [...negatedSteps].filter((other) => other !== step);
    if (others.some((other) => assumed.implies(getNegatedConditions(other))))
      negatedSteps.delete(step);
  }
  return [...kept, ...negatedSteps].sort((a, b) => a.depth - b.depth);
}
