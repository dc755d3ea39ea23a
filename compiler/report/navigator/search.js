// Searches the visible declaration for tests, results and rules.

/** Fold case and separators, so that the module's capital_gain finds capital-gain. */
const normalizeSearchText = (text) =>
  text.toLowerCase().replace(/(?<=[\p{L}\p{N}])[-_./\s]+/gu, " ");

/** Return the nodes that match `query`: first those that it names exactly, then the others. */
function findMatchingNodes({ nodes, rules = [] }, query) {
  const normalizedQuery = normalizeSearchText(query);
  const cache = new Map(); // many nodes have the same text
  const normalizeCached = (text) => {
    if (!cache.has(text)) cache.set(text, normalizeSearchText(text));
    return cache.get(text);
  };
  const containsQuery = (text) => normalizeCached(text).includes(normalizedQuery);
  const equalsQuery = (text) =>
    [normalizedQuery, `"${normalizedQuery}"`].includes(normalizeCached(text));
  const hasRule = (node, predicate) => node.rules?.some((index) => predicate(rules[index]));

  // "rule 5" must not find rule 50.
  if (rules.length && /^rule \d+$/.test(normalizedQuery)) {
    return nodes.filter((node) => hasRule(node, ({ number }) => equalsQuery(`rule ${number}`)));
  }
  const isMatch = (node) =>
    hasRule(node, (rule) => containsQuery(formatRule(rule))) ||
    containsQuery(node.text) ||
    containsQuery(node.origin ?? "") ||
    (node.parent && !containsQuery(node.parent.text) && containsQuery(formatBranchCondition(node)));
  const isExactMatch = (node) =>
    hasRule(node, ({ name, comment }) => equalsQuery(name) || equalsQuery(comment)) ||
    equalsQuery(node.text) ||
    equalsQuery(node.branchLabel);
  const matches = nodes.filter(isMatch);
  return [...matches.filter(isExactMatch), ...matches.filter((node) => !isExactMatch(node))];
}

function listenToSearch(view) {
  const input = getElement("search");
  let matches = [];
  let currentIndex = 0;
  const showMatch = (index) => {
    currentIndex = (index + matches.length) % matches.length;
    const emptyText = input.value.trim() ? "no match" : "";
    getElement("matches").value = matches.length
      ? `${currentIndex + 1} of ${formatNumber(matches.length)}`
      : emptyText;
    getElement("previous").disabled = getElement("next").disabled = matches.length === 0;
    if (matches.length) view.navigateTo(matches[currentIndex]);
    view.redraw();
  };
  input.oninput = () => {
    const query = input.value.trim();
    matches = query ? findMatchingNodes(view.declaration, query) : [];
    view.matches = new Set(matches);
    showMatch(0);
  };
  getElement("previous").onclick = () => showMatch(currentIndex - 1);
  getElement("next").onclick = () => showMatch(currentIndex + 1);
  input.onkeydown = (event) => {
    if (event.key === "Escape") {
      event.preventDefault(); // the browser would clear the input and leave the matches highlighted
      view.viewport.focus();
    }
    if (event.key === "Enter") showMatch(currentIndex + (event.shiftKey ? -1 : 1));
  };
}
