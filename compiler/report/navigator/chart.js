// The comparison: a table whose cells are bars.

const MEASURES = {
  expected_cost: "Expected test cost",
  tests: "Tests",
  leaves: "Leaves",
  levels: "Levels",
  lines: "Lines of code",
};
const OUTLIER_RATIO = 4; // a bar this many times the second longest is truncated

function showChart({ alternatives, caveat }) {
  const createHeading = (text, scope) => Object.assign(createElement("th", "", text), { scope });
  const titles = ["Trees compared", ...Object.values(MEASURES)];
  const rows = alternatives.map((alternative) =>
    createElement(
      "tr",
      alternative.compiled && "compiled",
      createHeading(alternative.tree + (alternative.compiled ? " (compiled)" : ""), "row"),
      ...Object.keys(MEASURES).map((key) =>
        createChartCell(
          key,
          alternative[key],
          alternatives.map((other) => other[key]),
        ),
      ),
    ),
  );
  getElement("chart").replaceChildren(
    createElement(
      "thead",
      "",
      createElement("tr", "", ...titles.map((title) => createHeading(title, "col"))),
    ),
    createElement("tbody", "", ...rows),
  );
  getElement("caveat").textContent = caveat;
}

function createChartCell(key, value, column) {
  if (value === null) return createElement("td", "", "–");
  const [largest, secondLargest] = column.toSorted((a, b) => b - a);
  const fullScale =
    secondLargest && largest > OUTLIER_RATIO * secondLargest ? 1.5 * secondLargest : largest || 1;
  const bar = createBar(Math.min(value / fullScale, 1));
  bar.classList.toggle("truncated", value > fullScale);
  const formatMeasure = (number) =>
    key === "expected_cost" ? number.toFixed(3) : formatNumber(number);
  const content = createElement("div", "", formatMeasure(value), bar);
  content.style.setProperty("--digits", `${formatMeasure(largest).length * 0.66}em`);
  return createElement("td", "", content);
}
