// Positions the expanded nodes from left to right. By default a test is centred between its
// children, which suits wide trees. The stacked layout puts it above them, which suits deep ones.

// In the touch layout a card is taller and contains its branch label, which saves width.
const IS_TOUCH_LAYOUT = matchMedia("(pointer: coarse), (max-width: 600px)").matches;
document.documentElement.classList.toggle("touch", IS_TOUCH_LAYOUT);

const CARD_HEIGHT = IS_TOUCH_LAYOUT ? 46 : 28;
const ROW_HEIGHT = CARD_HEIGHT + 8;
const RARE_BRANCH_RATIO = 4; // a branch this many times less likely than another is rare
const CURVE_WIDTH = 30; // of the curved part of a branch
const STEM_OFFSET = 16; // how far into a stacked node its branches start
const MAX_TEXT_WIDTH = IS_TOUCH_LAYOUT ? 260 : 380;
const MAX_BRANCH_LABEL_WIDTH = 230;
const MAX_ANNOTATION_WIDTH = 210;

const measuringContext = document.createElement("canvas").getContext("2d");
const FONT_FAMILY = getComputedStyle(document.documentElement).fontFamily;
const textWidthCache = new Map();

function measureText(text, font) {
  const key = `${font} ${text}`;
  if (!textWidthCache.has(key)) {
    measuringContext.font = `${font} ${FONT_FAMILY}`;
    textWidthCache.set(key, Math.ceil(measuringContext.measureText(text).width));
  }
  return textWidthCache.get(key);
}

function getCardWidth(node, mask) {
  const text = measureText(node.text, node.isLeaf ? "14px" : "600 14px");
  const branchLabel = IS_TOUCH_LAYOUT ? measureText(node.branchLabel, "600 12px") : 0;
  const iconWidth = mask && !node.isLeaf ? 5 * mask.columns + 5 : 0;
  return (
    Math.min(Math.max(text + iconWidth, branchLabel), MAX_TEXT_WIDTH) +
    (node.isLeaf ? 21 : IS_TOUCH_LAYOUT ? 63 : 39)
  );
}

const getBranchLabelWidth = (node) =>
  IS_TOUCH_LAYOUT || node.parent.accumulates
    ? 0
    : Math.min(measureText(node.branchLabel, "600 14px"), MAX_BRANCH_LABEL_WIDTH) + 32;

/** Return the x coordinate where `node` ends, including its annotation. */
function getRightEdge(node) {
  if (node.isExpanded) return node.x + node.width;
  const origin = node.origin ? measureText(`${node.origin} · `, "12px") : 0;
  return node.x + node.width + Math.min(origin + (node.isLeaf ? 55 : 125), MAX_ANNOTATION_WIDTH);
}

const getMostProbableChild = ({ children }) =>
  children.toSorted((a, b) => (b.probability ?? 0) - (a.probability ?? 0))[0];

/** Set x, y and width on each visible node. Return those nodes, from top to bottom, and the size. */
function computeLayout({ nodes: [root], mask, isStacked }) {
  const visibleNodes = [];
  const pending = [Object.assign(root, { x: 0 })];
  let [rowCount, width] = [0, 0];
  while (pending.length) {
    const node = pending.pop();
    visibleNodes.push(node);
    node.width ??= getCardWidth(node, mask);
    width = Math.max(width, getRightEdge(node));
    if (isStacked || !node.isExpanded) node.y = (rowCount++ + 0.5) * ROW_HEIGHT;
    if (!node.isExpanded) continue;
    const maxLabelWidth = node.children.reduce(
      (maximum, child) => Math.max(maximum, getBranchLabelWidth(child)),
      0,
    );
    const isAligned = node.children.length > 2 || !isStacked;
    // Stacked, the smaller of two branches goes first, like an early return.
    const orderedChildren = isAligned
      ? node.children
      : node.children.toSorted((a, b) => a.leafCount - b.leafCount);
    for (const child of orderedChildren.toReversed()) {
      const indent = node.accumulates ? 0 : STEM_OFFSET + CURVE_WIDTH / 2; // rules collected in turn form a list
      const start = node.x + (isStacked ? indent : node.width + CURVE_WIDTH);
      child.x = start + (isAligned ? maxLabelWidth : getBranchLabelWidth(child));
      pending.push(child);
    }
  }
  for (const node of isStacked ? [] : visibleNodes.toReversed()) {
    if (node.isExpanded) node.y = (node.children[0].y + node.children.at(-1).y) / 2;
  }
  return { visibleNodes, width, height: rowCount * ROW_HEIGHT };
}

/**
 * Expand the most probable tests while the tree fits `width` and `height`, and return the number of
 * visible nodes. A rare branch is never expanded instead of a common one that is too large.
 */
function expandMostProbable(declaration, width, height) {
  const [root] = declaration.nodes;
  for (const node of declaration.nodes) node.isExpanded = false;
  const frontier = [root];
  let maxCollapsedProbability = 0; // the probability of the most probable test left collapsed
  while (frontier.length) {
    frontier.sort((a, b) => (a.probability ?? 0) - (b.probability ?? 0) || b.id - a.id);
    const node = frontier.pop();
    node.isExpanded =
      node.children.length > 0 && !(RARE_BRANCH_RATIO * node.probability < maxCollapsedProbability);
    if (!node.isExpanded) continue;
    const size = computeLayout(declaration);
    const fits = size.width <= width && size.height <= height;
    node.isExpanded =
      fits || node === root || (node === getMostProbableChild(root) && node.probability > 0.5);
    if (node.isExpanded) frontier.push(...node.children);
    else maxCollapsedProbability ||= node.probability;
  }
  return computeLayout(declaration).visibleNodes.length;
}
