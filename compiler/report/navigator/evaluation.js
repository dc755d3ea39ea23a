// Evaluates the formulas that the compiler prints for a table's `let` values and results.

const hasFormula = (field) => field.formula !== undefined;

/** The values of one declaration's fields for one case. Each is computed on first use. */
class Scope {
  #cache = [];

  /** `getInput` returns the value of a field that has no formula, given its index. */
  constructor(declaration, getInput) {
    this.declaration = declaration;
    this.getInput = getInput;
  }

  getValue(index) {
    const field = this.declaration.fields[index];
    this.#cache[index] ??= captureError(() =>
      hasFormula(field) ? this.evaluateFormula(field.formula) : this.getInput(index),
    );
    const { value, error } = this.#cache[index];
    if (error) throw error;
    return value;
  }

  isInSet(index, set) {
    return isValueInSet(this.declaration.fields[index], this.getValue(index), set);
  }

  /** `conditions` are pairs of a field's index and a set. They are tested in order. */
  satisfiesAll(conditions) {
    return conditions.every(([index, set]) => this.isInSet(index, set));
  }

  evaluateFormula(formulaIndex) {
    return this.declaration.formulas[formulaIndex](this);
  }

  /** Return the table's results at the end of `path`, each as the values of its outputs. */
  computeResults({ leaves: [leaf], accumulated }) {
    const { aggregator, formulas } = this.declaration;
    const resultFormulas = accumulated.length
      ? [...leaf.initialResults, ...accumulated.flatMap((node) => node.results)]
      : leaf.results;
    const results = resultFormulas.map((outputs) =>
      outputs.map((index) => this.evaluateFormula(index)),
    );
    if (aggregator === undefined || results.length < 2) return results;
    const aggregatePair = (...pair) => formulas[aggregator]({ getValue: (index) => pair[index] });
    return [[results.flat().reduce((total, value) => aggregatePair(total, value))]];
  }
}

/** Return the result of the table `name`. A lazy input's getter is called only if it is read. */
function callTable(name, argumentGetters) {
  const table = declarationsByName.get(name);
  const scope = new Scope(table, (index) => {
    const field = table.fields[index];
    if (!field.owner) return checkDomain(field, argumentGetters[index]());
    return scope.getValue(field.owner.index)?.[field.owner.fieldIndex] ?? null;
  });
  for (const index of argumentGetters.keys()) {
    if (!table.fields[index].lazy) scope.getValue(index);
  }
  const path = tracePath(scope);
  if (path.error) throw path.error;
  const results = scope.computeResults(path);
  if (results[0]?.length === 0) return null; // `default null`
  if (table.returnsList) return results.map(([item]) => item);
  const [outputs] = results;
  return outputs.length > 1 ? outputs : outputs[0];
}
