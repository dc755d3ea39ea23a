// Builds the card: the element that displays one node.

function createCard(node, declaration) {
  const card = createElement("div", "card", createElement("span", "text", node.text));
  card.id = `node-${node.id}`;
  card.title = node.parent ? `${formatBranchCondition(node)}\n${node.text}` : node.text;
  card.role = "treeitem";
  card.ariaLevel = node.depth + 1;
  card.style.width = `${node.width}px`;
  if (node.parent && !node.parent.accumulates)
    card.prepend(createElement("span", "branch-label", node.branchLabel));
  if (node.isLeaf) applyGroupColour(card, node.group).classList.add("leaf");
  else if (declaration.mask) card.prepend(createMaskIcon(node, declaration.mask));
  if (node.counts) {
    card.classList.add("trained");
    card.append(createClassBar(node.counts));
  }
  if (!node.isLeaf) {
    const toggle = createElement("span", "toggle", node.sameAs ? "↗" : node.isExpanded ? "−" : "+");
    toggle.ariaHidden = true;
    card.append(toggle);
    card.ariaExpanded = node.isExpanded;
    card.classList.toggle("folded", !node.isExpanded);
  }
  if (!node.isExpanded) card.append(createElement("span", "annotation", formatAnnotation(node)));
  return card;
}

function formatAnnotation(node) {
  const parts = node.probability === undefined ? [] : [formatPercent(node.probability)];
  if (node.origin && !node.initialResults) parts.unshift(node.origin);
  if (node.sameAs) parts.push("drawn elsewhere");
  else if (!node.isLeaf) parts.push(`${formatNumber(node.leafCount)} leaves`);
  return parts.join(" · ");
}

/** Return a stacked bar of the class `counts` of a trained node. */
function createClassBar(counts) {
  const bar = createElement("span", "class-bar");
  const total = sum(counts);
  counts.forEach((count, group) => {
    if (count <= total / 200) return;
    bar.appendChild(applyGroupColour(createElement("i"), group)).style.flex = count / total;
  });
  return bar;
}

/** Return an icon of `mask` with the pixel values on the path to `node`, and the pixel it tests. */
function createMaskIcon(node, mask) {
  const states = new Map([[node.field, "tested"]]);
  for (const { parent, id } of getPathTo(node).slice(1)) {
    states.set(parent.field, id === parent.children[0].id ? "off" : "on");
  }
  const icon = createElement("span", "mask-icon");
  mask.cells.forEach((cell, field) => {
    icon.append(setGridPosition(createElement("i", states.get(field)), cell));
  });
  icon.style.gridTemplateColumns = `repeat(${mask.columns}, 4px)`;
  return icon;
}

function setGridPosition(target, { row, column }) {
  target.style.gridArea = `${row + 1} / ${column + 1}`;
  return target;
}
