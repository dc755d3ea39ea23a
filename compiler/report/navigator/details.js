// The selected node: its path as a rule, its classes, its rows and its code.

const MAX_LINES = 150;
const CONTEXT_LINE_COUNT = 5; // lines shown before and after a node's own
const MAX_CLASSES = 12;
const TOKEN_PATTERN =
  /("(?:[^"\\]|\\.)*")|(#.*)|\b(def|if|elif|else|return|raise|and|or|not|in|is|for|while)\b/g;

function showDetails(node, { declaration, accumulated }, content) {
  getElement("role").textContent = node.isLeaf ? "Leaf" : node.parent ? "Test" : "Root";
  getElement("node-summary").textContent = formatNodeSummary(node);
  showRule(node, declaration);
  showDistribution(node, declaration);
  showSource(node, declaration, accumulated, content);
  showCode(node, declaration, content);
}

function showCode(node, declaration, { module, code }) {
  getElement("code").hidden = getElement("code-heading").hidden = !declaration.code;
  if (!declaration.code) return;
  const [first, last] =
    getPathTo(node).findLast((candidate) => candidate.code)?.code ?? declaration.code;
  const lines = first === last ? `line ${first}` : `lines ${first} to ${last}`;
  getElement("code-heading").textContent = `Generated code: ${module}, ${lines}`;
  const context = node.parent && node.code ? CONTEXT_LINE_COUNT : 0;
  const visibleLines = makeRange(
    Math.max(first - context, 1),
    Math.min(last + context, code.length),
  );
  while (!code[visibleLines.at(-1) - 1]) visibleLines.pop();
  showLines(
    getElement("code"),
    code,
    visibleLines,
    (line) => context && line >= first && line <= last,
  );
}

function formatNodeSummary(node) {
  const parts = node.origin && !node.initialResults ? [node.origin] : [];
  if (node.parent && node.probability !== undefined)
    parts.push(`reached in ${formatPercent(node.probability)} of cases`);
  if (node.counts) parts.push(`${formatNumber(sum(node.counts), 1)} in training`);
  else if (node.children.length) parts.push(`${formatNumber(node.leafCount)} leaves`);
  if (!node.parent && !node.isLeaf) parts.push("select a node for its rule");
  return parts.join(" · ");
}

function showRule(node, declaration) {
  const createStep = (keyword, ...text) =>
    createElement("li", "", createElement("span", "", keyword), createElement("span", "", ...text));
  const steps = findEssentialSteps(node, declaration);
  const isTest = !node.isLeaf && !node.accumulates;
  const conclusion = createElement("strong", "", node.text);
  getElement("rule").className = declaration.mask ? "compact" : "";
  getElement("rule").replaceChildren(
    ...steps.map((step, index) => createStep(index ? "and" : "if", formatBranchCondition(step))),
    steps.length
      ? createStep("then", isTest ? "test " : "", conclusion)
      : createStep(isTest ? "test" : node.isLeaf ? "give" : "do", conclusion),
  );
}

function showDistribution({ counts = [] }, { classes }) {
  const total = sum(counts);
  const present = [...counts.keys()].filter((group) => counts[group] > 0);
  present.sort((a, b) => counts[b] - counts[a]);
  const rows = present
    .slice(0, MAX_CLASSES)
    .map((group) => [
      createElement("span", "", classes[group]),
      applyGroupColour(createBar(counts[group] / total), group),
      createElement(
        "span",
        "",
        `${formatNumber(counts[group], 1)} (${formatPercent(counts[group] / total)})`,
      ),
    ]);
  if (present.length > MAX_CLASSES) {
    rows.push([createElement("span", "", `and ${present.length - MAX_CLASSES} more`)]);
  }
  getElement("distribution").replaceChildren(...rows.flat());
}

/** Show the rows of the leaves under `node`, or the whole declaration if there are none. */
function showSource(node, { source, header, cells }, accumulated, content) {
  if (node.counts && node.parent) source = undefined; // a trained node has no rows
  const rows = new Set();
  for (const pending = header ? [node] : []; pending.length;) {
    const descendant = pending.pop();
    descendant.rows?.forEach((row) => rows.add(row));
    descendant.children.forEach((child) => pending.push(child));
  }
  getElement("source-heading").hidden = !source;
  getElement("source").hidden = !source || rows.size > 0;
  getElement("rows").hidden = !rows.size;
  const heading = rows.size ? `Source ${rows.size > 1 ? "rows" : "row"}` : "Source";
  const file = rows.size ? content.origins[header]?.file : undefined; // a sheet holds the rows
  getElement("source-heading").textContent = `${heading}: ${file ?? content.spec}`;
  if (source && !rows.size) showLines(getElement("source"), content.source, makeRange(...source));
  if (!rows.size) return;

  const createCell = (tag, text) => createElement(tag, text.length < 12 && "nowrap", text);
  const createSpanningCell = (text) =>
    Object.assign(createElement("td", "", text), { colSpan: cells[header].length });
  const highlightedLines = new Set(
    (node.initialResults ? [...accumulated] : [node]).flatMap((candidate) => candidate.rows ?? []),
  );
  const createRow = (line) => {
    const parts = cells[line]?.map((text) => createCell("td", text)) ?? [
      createSpanningCell(content.source[line - 1].trim()),
    ];
    const location = content.origins[line]?.row ?? (file ? `${content.spec}:${line}` : line);
    return createElement(
      "tr",
      highlightedLines.has(line) && "highlighted",
      createElement("th", "", location),
      ...parts,
    );
  };
  const lines = [...rows].sort((a, b) => a - b);
  const table = createElement(
    "table",
    "",
    createElement(
      "tr",
      "",
      ...[file ? "row" : "line", ...cells[header]].map((text) => createCell("th", text)),
    ),
    ...lines.slice(0, MAX_LINES).map(createRow),
  );
  if (lines.length > MAX_LINES) {
    table.append(
      createElement(
        "tr",
        "",
        createElement("td"),
        createSpanningCell(`and ${formatNumber(lines.length - MAX_LINES)} more`),
      ),
    );
  }
  getElement("rows").replaceChildren(table);
}

const makeRange = (first, last) =>
  Array.from({ length: last - first + 1 }, (_, index) => first + index);

function showLines(target, text, lineNumbers, isHighlighted) {
  const visibleLines = lineNumbers.slice(0, MAX_LINES);
  const indents = visibleLines
    .map((number) => text[number - 1].search(/\S/))
    .filter((indent) => indent >= 0);
  const margin = Math.min(...indents);
  const lines = visibleLines.map((number) => {
    const line = text[number - 1].slice(margin);
    const lineElement = createElement(
      "div",
      isHighlighted?.(number) && "highlighted",
      ...highlightSyntax(line),
    );
    lineElement.dataset.line = number;
    return lineElement;
  });
  if (lineNumbers.length > visibleLines.length) {
    lines.push(
      createElement(
        "div",
        "comment",
        `and ${formatCount(lineNumbers.length - visibleLines.length, "more line")}`,
      ),
    );
  }
  target.replaceChildren(...lines);
  target.scrollTo(0, 0);
}

function highlightSyntax(line) {
  // Splitting gives plain text and then each of the pattern's groups, in turn.
  const classNames = ["", "string", "comment", "keyword"];
  return line
    .split(TOKEN_PATTERN)
    .flatMap((part, index) => (part ? createElement("span", classNames[index % 4], part) : []));
}
