// The tree view. Branches are drawn on a canvas, and only the nodes in the viewport become
// elements, so the cost of a frame does not depend on the size of the tree.

const MIN_LEGIBLE_ZOOM = 0.4; // below this zoom, nodes are drawn as rectangles without text
const PREFERRED_ZOOM = IS_TOUCH_LAYOUT ? 1 : 0.8;
const MIN_AUTO_ZOOM = IS_TOUCH_LAYOUT ? 1 : 0.68; // used when it makes a whole tree or path fit
const MIN_UNSTACKED_WIDTH = 560;
const ALLOWED_OVERFLOW = IS_TOUCH_LAYOUT ? 125 : 0; // pixels by which an annotation may overflow the viewport
const MAX_ZOOM = 2.5;
const MARGIN = 18;

class TreeView {
  viewport = getElement("tree");
  canvas = getElement("branches");
  layer = getElement("cards");
  cards = new Map();
  pathWeights = new Map(); // node -> the fraction of the entered case that reaches it
  accumulated = new Set(); // the accumulating nodes on that path whose rules match
  matches = new Set();
  autoExpanded = []; // the nodes expanded only to show that path
  x = 0;
  y = 0;
  zoom = 1;

  constructor(onSelect) {
    this.onSelect = onSelect;
    new ResizeObserver(() => this.redraw()).observe(this.viewport);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.redraw();
  }

  get innerSize() {
    return [this.viewport.clientWidth - 2 * MARGIN, this.viewport.clientHeight - 2 * MARGIN];
  }

  /** The horizontal zoom. At a low zoom, a tall tree shrinks only vertically. */
  get zoomX() {
    return Math.max(this.zoom, Math.min(MIN_LEGIBLE_ZOOM, this.innerSize[0] / this.layout.width));
  }

  show(declaration) {
    this.declaration = declaration;
    this.autoExpanded = [];
    this.highlightPath();
    this.selectNode(declaration.nodes[0]);
  }

  /** Highlight the path of a case. Without arguments, clear the highlight. */
  highlightPath(weights = new Map(), accumulated = []) {
    Object.assign(this, { pathWeights: weights, accumulated: new Set(accumulated) });
  }

  /** Expand the most probable part of the tree, in the layout that shows more of it. */
  showOverview() {
    const { declaration } = this;
    const [width, height] = this.innerSize;
    const expandLayout = (isStacked) => {
      declaration.isStacked = isStacked;
      const expandAtZoom = (zoom) =>
        expandMostProbable(declaration, (width + ALLOWED_OVERFLOW) / zoom, height / zoom);
      const nodeCount = declaration.nodes.length;
      return expandAtZoom(MIN_AUTO_ZOOM) === nodeCount ? nodeCount : expandAtZoom(PREFERRED_ZOOM);
    };
    const mustStack = width < MIN_UNSTACKED_WIDTH || declaration.nodes[0].accumulates !== undefined;
    expandLayout(declaration.isStacked ?? (mustStack || expandLayout(true) > expandLayout(false)));
    getElement("stack").ariaPressed = declaration.isStacked;
    this.updateLayout();
    this.fitToViewport(MIN_AUTO_ZOOM);
    const [root] = declaration.nodes;
    this.revealNodes([getMostProbableChild(root) ?? root, root]);
  }

  switchLayout() {
    getElement("stack").ariaPressed = this.declaration.isStacked = !this.declaration.isStacked;
    this.updateLayout();
    this.fitToViewport(Math.min(this.zoom, MIN_AUTO_ZOOM));
    this.revealNodes([this.selected]);
  }

  expandAll() {
    this.autoExpanded = [];
    for (const node of this.declaration.nodes) node.isExpanded = node.children.length > 0;
    this.updateLayout();
    this.fitToViewport();
  }

  /** Lay the tree out again, keeping `anchor` where it is on screen. */
  updateLayout(anchor) {
    const anchorY = anchor?.y;
    this.layout = computeLayout(this.declaration);
    if (anchor) this.y += (anchorY - anchor.y) * this.zoom;
    const hidden = getPathTo(this.selected).find((node) => !node.isExpanded);
    if (hidden && hidden !== this.selected) this.selectNode(hidden);
    this.cards.clear();
    this.layer.replaceChildren();
    this.redraw();
  }

  toggleNode(node) {
    if (node.sameAs) return this.navigateTo(node.sameAs);
    node.isExpanded = !node.isExpanded && !node.isLeaf;
    this.updateLayout(node);
    this.revealNodes([...(node.isExpanded ? node.children : []), node]);
  }

  selectNode(node) {
    this.selected = node;
    this.onSelect(node);
    this.redraw();
  }

  /** Expand the ancestors of `node`, and collapse `nodesToCollapse`. Return the expanded nodes. */
  expandTo(node, nodesToCollapse = []) {
    const collapsedAncestors = getPathTo(node.parent).filter((candidate) => !candidate.isExpanded);
    for (const candidate of nodesToCollapse) candidate.isExpanded = false;
    for (const candidate of collapsedAncestors) candidate.isExpanded = true;
    this.selectNode(node);
    if (collapsedAncestors.length || nodesToCollapse.length)
      this.updateLayout(collapsedAncestors[0] ?? node);
    return collapsedAncestors;
  }

  navigateTo(node) {
    this.expandTo(node);
    if (this.zoom < MIN_LEGIBLE_ZOOM) this.zoom = 1;
    this.zoom = Math.min(this.zoom, this.getMaxZoom(node));
    this.revealNodes([node.parent ?? node, node]);
  }

  /** Show as much of the path to `node` as is legible, and collapse the previous path. */
  followPath(node) {
    const path = getPathTo(node);
    const stale = this.autoExpanded.filter((candidate) => !path.includes(candidate));
    const kept = this.autoExpanded.filter((candidate) => path.includes(candidate));
    this.autoExpanded = [...kept, ...this.expandTo(node, stale)];
    const heights = path.map((candidate) => candidate.y);
    const height = Math.max(...heights) - Math.min(...heights) + 2 * ROW_HEIGHT;
    const pathZoom = Math.min(this.innerSize[0] / getRightEdge(node), this.innerSize[1] / height);
    this.zoom = Math.min(
      Math.max(Math.min(this.zoom, pathZoom), MIN_AUTO_ZOOM),
      this.getMaxZoom(node),
    );
    if (pathZoom < MIN_AUTO_ZOOM) this.y = MARGIN + 0.65 * this.innerSize[1] - node.y * this.zoom;
    this.revealNodes(pathZoom < MIN_AUTO_ZOOM ? path.slice(-3) : path);
  }

  /** Pan by the least distance that shows `nodes`. If they do not all fit, later ones have priority. */
  revealNodes(nodes) {
    const [width, height] = this.innerSize;
    const { zoom, zoomX } = this;
    for (const node of nodes) {
      const left = (node.x - (node.parent ? getBranchLabelWidth(node) : 0)) * zoomX;
      const right = getRightEdge(node) * zoomX;
      const [top, bottom] = [node.y - ROW_HEIGHT / 2, node.y + ROW_HEIGHT / 2].map((y) => y * zoom);
      this.x = Math.max(Math.min(this.x, MARGIN + width - right), MARGIN - left);
      // The card has priority over its branch label and its annotation.
      this.x = Math.min(this.x, MARGIN + width - (node.x + node.width) * zoomX);
      this.y = Math.max(Math.min(this.y, MARGIN + height - bottom), MARGIN - top);
    }
    this.redraw();
  }

  /** Return the largest zoom at which the card of `node` fits the width of the viewport. */
  getMaxZoom(node) {
    return Math.max(this.innerSize[0] / node.width, MIN_LEGIBLE_ZOOM);
  }

  get fittingZoom() {
    return Math.min(
      this.innerSize[0] / this.layout.width,
      this.innerSize[1] / this.layout.height,
      1.15,
    );
  }

  fitToViewport(minZoom = 0) {
    const [width, height] = this.innerSize;
    this.zoom = Math.max(this.fittingZoom, minZoom, 1e-6);
    this.x = MARGIN + Math.max(0, width - this.layout.width * this.zoomX) / 2;
    this.y = MARGIN + (height - this.layout.height * this.zoom) / 2;
    this.redraw();
  }

  /** Pan by `dx` and `dy`, but keep part of the tree in the viewport. */
  pan(dx, dy) {
    const [width, height] = this.innerSize;
    const clampOffset = (offset, extent, innerSize) =>
      Math.min(Math.max(offset, 90 - extent), innerSize - 30);
    this.x = clampOffset(this.x + dx, this.layout.width * this.zoomX, width);
    this.y = clampOffset(this.y + dy, this.layout.height * this.zoom, height);
    this.redraw();
  }

  /** Zoom around the selected node if it is in the viewport, and otherwise around the centre. */
  zoomOnSelected(factor) {
    const { selected, viewport } = this;
    const x = this.x + (selected.x + selected.width / 2) * this.zoomX;
    const y = this.y + selected.y * this.zoom;
    if (x < 0 || y < 0 || x > viewport.clientWidth || y > viewport.clientHeight) {
      return this.zoomBy(factor, viewport.clientWidth / 2, viewport.clientHeight / 2);
    }
    this.zoomBy(Math.min(factor, this.getMaxZoom(selected) / this.zoom), x, y);
    this.revealNodes([selected]);
  }

  zoomBy(factor, x, y) {
    const { zoom, zoomX } = this;
    const minZoom = Math.min(this.fittingZoom, MIN_LEGIBLE_ZOOM, zoom);
    this.zoom = Math.min(Math.max(zoom * factor, minZoom), MAX_ZOOM);
    this.pan((x - this.x) * (1 - this.zoomX / zoomX), (y - this.y) * (1 - this.zoom / zoom));
  }

  /** Return the visible node nearest to the viewport position `x`, `y`. */
  findNearestNode(x, y) {
    const { zoom, zoomX } = this;
    const getDistance = (node) =>
      Math.hypot(this.x + (node.x + node.width / 2) * zoomX - x, this.y + node.y * zoom - y);
    return this.layout.visibleNodes.reduce((a, b) => (getDistance(b) < getDistance(a) ? b : a));
  }

  redraw() {
    this.frameRequest ??= requestAnimationFrame(() => {
      this.frameRequest = undefined;
      const top = -this.y / this.zoom - ROW_HEIGHT;
      const bottom = top + this.viewport.clientHeight / this.zoom + 2 * ROW_HEIGHT;
      const isInViewport = (a, b) => Math.max(a, b) > top && Math.min(a, b) < bottom;
      const branchNodes = this.layout.visibleNodes.filter((node) =>
        isInViewport(node.y, (node.parent ?? node).y),
      );
      const viewportNodes = branchNodes.filter((node) => isInViewport(node.y, node.y));
      const isLegible = this.zoom >= MIN_LEGIBLE_ZOOM;
      getElement("zoom-hint").hidden = isLegible;
      this.paint(branchNodes, isLegible ? [] : viewportNodes);
      this.positionCards(new Set([...(isLegible ? viewportNodes : []), this.selected]));
    });
  }

  positionCards(nodes) {
    for (const [node, card] of this.cards) {
      if (nodes.has(node)) continue;
      card.remove();
      this.cards.delete(node);
    }
    this.layer.style.transform = `scale(${this.zoom})`;
    for (const node of nodes) {
      if (!this.cards.has(node)) {
        this.cards.set(node, this.layer.appendChild(createCard(node, this.declaration)));
      }
      const card = this.cards.get(node);
      card.style.left = `${(this.x + node.x * this.zoomX) / this.zoom}px`;
      card.style.top = `${this.y / this.zoom + node.y - CARD_HEIGHT / 2}px`;
      const isSkipped =
        this.pathWeights.has(node) && Boolean(node.accumulates) && !this.accumulated.has(node);
      card.classList.toggle("on-path", this.pathWeights.has(node) && !isSkipped);
      card.classList.toggle("skipped", isSkipped);
      card.classList.toggle("partial", this.pathWeights.get(node) < 1);
      card.classList.toggle("match", this.matches.has(node));
      card.ariaSelected = node === this.selected;
    }
    this.viewport.setAttribute("aria-activedescendant", `node-${this.selected.id}`);
  }

  /** Return the value of the CSS colour variable `name`, which a canvas cannot resolve. */
  resolveColour(name) {
    this.canvas.style.color = `var(--${name})`;
    return getComputedStyle(this.canvas).color;
  }

  paint(branches, markerNodes) {
    const { canvas, zoom, zoomX } = this;
    canvas.width = this.viewport.clientWidth * devicePixelRatio;
    canvas.height = this.viewport.clientHeight * devicePixelRatio;
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    const toScreenX = (x) => this.x + x * zoomX;
    const toScreenY = (y) => this.y + y * zoom;
    const getBranchWidth = (node) => 1.2 + 11 * (node.probability ?? 0.1) ** 0.7;

    const strokeBranches = (nodes, colour, getWidth) => {
      context.strokeStyle = this.resolveColour(colour);
      for (const node of nodes) {
        if (!node.parent) continue;
        const [from, to] = [toScreenY(node.parent.y), toScreenY(node.y)];
        context.lineWidth = Math.max(getWidth(node) * zoomX, 0.5);
        context.beginPath();
        if (this.declaration.isStacked) {
          const stem = toScreenX(node.parent.x + STEM_OFFSET);
          context.moveTo(stem, from);
          context.arcTo(stem, to, stem + CURVE_WIDTH, to, (CURVE_WIDTH / 2) * zoom);
        } else {
          const start = toScreenX(node.parent.x + node.parent.width);
          const end = start + CURVE_WIDTH * zoomX;
          context.moveTo(start, from);
          context.bezierCurveTo((start + end) / 2, from, (start + end) / 2, to, end, to);
        }
        context.lineTo(toScreenX(node.x), to);
        context.stroke();
      }
    };
    const pathNodes = branches.filter((node) => this.pathWeights.has(node));
    strokeBranches(branches, "branch", getBranchWidth);
    strokeBranches(
      getPathTo(this.selected).filter((node) => !this.pathWeights.has(node)),
      "accent",
      getBranchWidth,
    );
    strokeBranches(pathNodes, "on-path", (node) =>
      Math.max(getBranchWidth(node), 1.2 + 2.8 * this.pathWeights.get(node)),
    );

    const [testColour, matchColour] = [this.resolveColour("muted"), this.resolveColour("accent")];
    for (const node of markerNodes) {
      const isMatch = this.matches.has(node) || node === this.selected;
      const height = Math.max(CARD_HEIGHT * zoom, isMatch ? 4 : 1);
      context.fillStyle = isMatch
        ? matchColour
        : node.isLeaf
          ? getGroupColour(node.group)
          : testColour;
      context.fillRect(
        toScreenX(node.x),
        toScreenY(node.y) - height / 2,
        node.width * zoomX,
        height,
      );
    }
  }
}
