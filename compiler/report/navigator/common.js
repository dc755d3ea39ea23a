// DOM, formatting and tree helpers. page.py concatenates all the scripts into one module.

const getElement = (id) => document.getElementById(id);

/** Children that are strings become text nodes, so users' text is never markup. */
function createElement(tag, className, ...children) {
  const result = document.createElement(tag);
  if (className) result.className = className;
  result.append(...children);
  return result;
}

function createButton(className, caption, onclick) {
  return Object.assign(createElement("button", className, caption), { type: "button", onclick });
}

// Red and green come late, since results are not good or bad.
const PALETTE = [
  "#3d85d8",
  "#d6569b",
  "#1fa5a0",
  "#9067d6",
  "#a9805b",
  "#7f9c32",
  "#e2604f",
  "#7d8896",
  "#c9a227",
  "#2f9e5b",
];

const getGroupColour = (group) => PALETTE[group % PALETTE.length];

function applyGroupColour(target, group) {
  target.style.setProperty("--colour", getGroupColour(group));
  return target;
}

function createBar(fraction) {
  const result = createElement("span", "bar");
  result.style.width = `${100 * fraction}%`;
  return result;
}

const formatNumber = (number, digits = 0) =>
  number.toLocaleString("en", { maximumFractionDigits: digits });

const formatCount = (count, noun) => `${formatNumber(count, 1)} ${noun}${count === 1 ? "" : "s"}`;

function formatPercent(fraction) {
  if (fraction > 0 && fraction < 0.001) return "<0.1%";
  if (fraction < 1 && fraction > 0.999) return ">99.9%";
  return `${formatNumber(100 * fraction, fraction < 0.1 || fraction > 0.99 ? 1 : 0)}%`;
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** Return the nodes from the root down to `node`. */
function getPathTo(node) {
  const path = [];
  for (; node; node = node.parent) path.push(node);
  return path.reverse();
}

/** Replace the indices in a flat list of nodes, in which parents come first, with references. */
function linkNodes(nodes) {
  nodes.forEach((node, id) => {
    const parent = nodes[node.parent];
    Object.assign(node, { id, parent, children: [], leafCount: 0, isExpanded: false });
    node.depth = parent ? parent.depth + 1 : 0;
    node.sameAs = nodes[node.sameAs];
    node.isLeaf = node.group !== undefined;
    parent?.children.push(node);
    if (node.conditions) parent.field = node.conditions[0]?.[0];
  });
  for (const node of nodes.toReversed()) {
    node.leafCount ||= 1;
    if (node.parent) node.parent.leafCount += node.leafCount;
  }
}
