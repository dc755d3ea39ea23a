// Mouse, touch and keyboard handlers of the tree view.

const DRAG_THRESHOLD = 4; // in pixels; a shorter movement is a click

function listenToPointers(view) {
  const { viewport } = view;
  const pointers = new Map();
  let dragDistance = 0;
  const getPosition = (event) => {
    const { left, top } = viewport.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  };

  viewport.onpointerdown = (event) => {
    if (event.button) return;
    if (!pointers.size) dragDistance = 0;
    pointers.set(event.pointerId, getPosition(event));
  };
  for (const eventType of ["pointerup", "pointercancel"]) {
    addEventListener(eventType, (event) => pointers.delete(event.pointerId));
  }
  addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return;
    const [[x0, y0], [x, y]] = [pointers.get(event.pointerId), getPosition(event)];
    const [, other] = [...pointers].find(([id]) => id !== event.pointerId) ?? [];
    pointers.set(event.pointerId, [x, y]);
    dragDistance += Math.hypot(x - x0, y - y0);
    if (!other) return view.pan(x - x0, y - y0);
    const getPinchDistance = (x, y) => Math.hypot(x - other[0], y - other[1]) || 1;
    view.zoomBy(getPinchDistance(x, y) / getPinchDistance(x0, y0), ...other);
  });

  viewport.onclick = (event) => {
    if (dragDistance > DRAG_THRESHOLD) return;
    if (view.zoom < MIN_LEGIBLE_ZOOM) {
      const node = view.findNearestNode(...getPosition(event));
      view.zoomBy(1 / view.zoom, ...getPosition(event));
      return view.navigateTo(node);
    }
    const [node] = [...view.cards].find(([, card]) => card.contains(event.target)) ?? [];
    if (!node) return;
    view.selectNode(node);
    if (!node.isLeaf && (!node.isExpanded || event.target.matches(".toggle")))
      view.toggleNode(node);
  };

  const onWheel = (event) => {
    event.preventDefault();
    const unit = event.deltaMode ? ROW_HEIGHT : 1;
    const [dx, dy] = [event.deltaX * unit, event.deltaY * unit];
    if (!event.ctrlKey && !event.metaKey) return view.pan(-dx, -dy);
    view.zoomBy(Math.exp(-Math.max(-30, Math.min(dy, 30)) / 100), ...getPosition(event));
  };
  viewport.addEventListener("wheel", onWheel, { passive: false });
}

function listenToKeys(view) {
  const getNeighbour = (node, offset) => {
    const level = view.layout.visibleNodes.filter((candidate) => candidate.depth === node.depth);
    return level[level.indexOf(node) + offset] ?? node;
  };
  const nodeMoves = {
    ArrowLeft: (node) => node.parent ?? node,
    ArrowRight: (node) =>
      node.sameAs ??
      node.children.find((child) => view.pathWeights.has(child)) ??
      node.children[0] ??
      node,
    ArrowUp: (node) => getNeighbour(node, -1),
    ArrowDown: (node) => getNeighbour(node, 1),
    Home: () => view.declaration.nodes[0],
  };
  const panOffsets = {
    ArrowLeft: [80, 0],
    ArrowRight: [-80, 0],
    ArrowUp: [0, 80],
    ArrowDown: [0, -80],
  };
  const commands = {
    Enter: () => view.toggleNode(view.selected),
    " ": () => view.toggleNode(view.selected),
    "+": () => view.zoomOnSelected(1.3),
    "=": () => view.zoomOnSelected(1.3),
    "-": () => view.zoomOnSelected(1 / 1.3),
    0: () => view.fitToViewport(),
    "*": () => view.expandAll(),
    "/": () => getElement("search").focus(),
  };
  view.viewport.onkeydown = (event) => {
    const { key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.shiftKey && panOffsets[key]) view.pan(...panOffsets[key]);
    else if (nodeMoves[key]) view.navigateTo(nodeMoves[key](view.selected));
    else if (commands[key]) commands[key]();
    else return;
    event.preventDefault();
  };
}

function listenToToolbar(view) {
  getElement("unfold").onclick = () => view.expandAll();
  getElement("fold").onclick = () => view.showOverview();
  getElement("zoom-in").onclick = () => view.zoomOnSelected(1.5);
  getElement("zoom-out").onclick = () => view.zoomOnSelected(1 / 1.5);
  getElement("stack").onclick = () => view.switchLayout();
  getElement("fit").onclick = () => view.fitToViewport();
}
