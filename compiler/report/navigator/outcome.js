// Evaluates the entered case, and shows its result or its error.

const MAX_LISTED_RULES = 8;

function showOutcome(declaration, controls, view) {
  const { fields, classes, rules, inputTexts } = declaration;
  const inputs = fields.map((field, index) =>
    captureError(() => parseInput(field, inputTexts[index])),
  );
  const inputErrors = inputs.map(({ error }) =>
    error instanceof MissingInputError ? undefined : error,
  );
  const accessedIndices = new Set();
  const scope = new Scope(declaration, (index) => {
    const { owner, fieldIndices } = fields[index];
    if (owner && scope.getValue(owner.index) === null) return null;
    accessedIndices.add(index);
    if (fieldIndices && inputTexts[index] !== null) return createLazyRecord(scope, fieldIndices);
    if (inputs[index].error) throw inputs[index].error;
    return inputs[index].value;
  });

  // As in `treewright run`, an invalid input is an error even if no test reads it.
  const inputError = inputErrors.find(Boolean);
  const path = inputError ? { error: inputError } : tracePath(scope);
  const { value: results, error = path.error } =
    rules && !path.error ? captureError(() => scope.computeResults(path)) : {};
  const misspelledIndex = [...accessedIndices].find(
    (index) => findSimilarValues(fields[index], inputTexts[index]).length,
  );
  const requiredField =
    error instanceof MissingInputError ? error.field : fields[path.firstMissingNode?.field];

  controls.forEach(({ label, input }, index) => {
    label.classList.toggle("accessed", accessedIndices.has(index));
    input.classList.toggle("required", fields[index] === requiredField);
    if (!hasFormula(fields[index])) input.ariaInvalid = Boolean(inputErrors[index]);
  });
  fields.forEach((field, index) => {
    if (!hasFormula(field) || !field.formulaText) return;
    const { value = "" } = inputError
      ? {}
      : captureError(() => formatValue(field, scope.getValue(index)));
    controls[index].input.value = value;
  });

  if (error instanceof MissingInputError) {
    setStatus("", `The ${path.stopNode ? "next test" : "result"} needs ${error.field.name}.`);
  } else if (error) {
    setStatus(
      "error",
      inputError ? error.message : `${declaration.name} has no answer: ${error.message}`,
    );
  } else if (classes) {
    showPrediction(classes, path);
  } else {
    showResult(scope, path, results);
  }
  if (misspelledIndex !== undefined) {
    const text = JSON.stringify(inputTexts[misspelledIndex]);
    const warning = `No rule names ${fields[misspelledIndex].name} ${text}: case and spaces count.`;
    getElement("outcome").append(createElement("p", "error", warning));
  }

  view.highlightPath(path.weights, path.accumulated);
  if (inputError) view.selectNode(declaration.nodes[0]);
  else view.followPath(path.stopNode ?? path.firstMissingNode ?? path.leaves[0]);
}

/** Return a record that reads each field on access, so that an unread one may be blank. */
function createLazyRecord(scope, fieldIndices) {
  const record = [];
  fieldIndices.forEach((index, recordIndex) =>
    Object.defineProperty(record, recordIndex, { get: () => scope.getValue(index) }),
  );
  return record;
}

function setStatus(className, ...children) {
  getElement("outcome").className = className;
  getElement("outcome").replaceChildren(...children);
}

function showPrediction(classes, { scores, leaves: [leaf], firstMissingNode }) {
  // With misclassification costs, a leaf's class need not be its most probable one.
  const classIndex = leaf.probabilities ? leaf.group : scores.indexOf(Math.max(...scores));
  const hint = firstMissingNode ? `; give ${firstMissingNode.text} to narrow it down` : "";
  const detail = `with probability ${formatPercent(scores[classIndex])}${hint}`;
  setStatus("result", createElement("strong", "", classes[classIndex]), detail);
}

function showResult(scope, { weights, leaves: [leaf] }, results) {
  const { rules, outputs } = scope.declaration;
  const testCount = [...weights.keys()].filter((node) => node.children.length).length;
  const details = [];
  if (rules?.length) details.push(formatOrigin(findMatchingRules(scope), leaf));
  if (testCount) details.push(`after ${formatCount(testCount, "test")}`);
  const text = leaf.isComputed ? formatResults(outputs, results) : leaf.text;
  setStatus("result", createElement("strong", "", text), details.join(", "));
}

function formatResults(outputs, results) {
  const formatResult = (values) =>
    values.length
      ? values.map((value, index) => formatValue(outputs[index], value)).join(", ")
      : "null";
  return results.length ? results.map(formatResult).join("; ") : "nothing";
}

function formatOrigin(matchingRules, leaf) {
  if (!matchingRules) return `by ${leaf.origin}`;
  if (!matchingRules.length) return "as no rule matches";
  const names = matchingRules.slice(0, MAX_LISTED_RULES).map(formatRule);
  if (matchingRules.length > names.length)
    names.push(`${matchingRules.length - names.length} more`);
  return `by ${new Intl.ListFormat("en-GB").format(names)}`;
}

function formatRule({ number, name, comment }) {
  const label = [name, comment].filter(Boolean).join(": ");
  return label ? `rule ${number} (${label})` : `rule ${number}`;
}
