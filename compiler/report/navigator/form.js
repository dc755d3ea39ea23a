// "Try it": a control for each input or pixel. `declaration.inputTexts` holds their texts.

const NULL_OPTION = "null"; // as an option's value; the others are numbers
const MAX_SUGGESTIONS = 8;

/** The empty string is entered as `""`, because a blank control means a missing value. */
const formatChoice = (choice) => choice || '""';

const dispatchInputEvent = (target) => target.dispatchEvent(new Event("input", { bubbles: true }));

function showForm(declaration, view, onChange) {
  const { fields, formOrder, mask, classes, inputTexts } = declaration;
  const form = getElement("inputs");
  const pixelCount = mask?.cells.length ?? 0;
  const handleInput = () => {
    declaration.inputTexts = controls.map((control) => control.getText());
    showOutcome(declaration, controls, view);
    onChange();
  };
  const controls = fields.map((field, index) => {
    if (index < pixelCount)
      return createPixelControl(field, inputTexts[index], mask.cells[index], handleInput);
    if (hasFormula(field) || (field.fields && !field.fieldIndices)) return createLetControl(field);
    return createInputControl(field, `input-${index}`, inputTexts[index], mask);
  });
  const orderedControls = formOrder?.map((index) => controls[index]) ?? controls.slice(pixelCount);
  form.replaceChildren(...orderedControls.flatMap((control) => control.parts));
  if (mask) {
    const grid = createElement(
      "div",
      "mask",
      ...controls.slice(0, pixelCount).map((control) => control.label),
    );
    grid.style.gridTemplateColumns = `repeat(${mask.columns}, minmax(${IS_TOUCH_LAYOUT ? 44 : 10}px, auto))`;
    form.prepend(grid);
  }
  form.oninput = (event) => {
    handleInput();
    // On a phone the outcome is sticky, and would cover the control if it has grown.
    if (event.target === document.activeElement) event.target.scrollIntoView({ block: "nearest" });
  };
  form.onsubmit = (event) => event.preventDefault();
  getElement("clear").onclick = () => {
    declaration.inputTexts.fill("");
    view.highlightPath();
    view.selectNode(view.selected);
    showForm(declaration, view, onChange);
    onChange();
  };
  getElement("form-panel").hidden = !fields.length;
  getElement("form-hint").textContent = mask
    ? "Click pixels to light the path."
    : classes
      ? "Fill in what you know."
      : "Fill in values to light the path.";
  getElement("outcome").replaceChildren();
  if (inputTexts.some((text) => text !== "")) handleInput();
}

/** Keep `--keyboard-height` equal to the height that an on-screen keyboard covers. */
function listenToOnScreenKeyboard() {
  visualViewport.onresize = visualViewport.onscroll = () => {
    const height = innerHeight - visualViewport.height - visualViewport.offsetTop;
    document.documentElement.style.setProperty("--keyboard-height", `${Math.max(height, 0)}px`);
  };
}

function createPixelControl(field, text, cell, handleInput) {
  const button = createButton(cell.block ? "pixel block" : "pixel", field.name, () => {
    button.ariaPressed = button.ariaPressed !== "true";
    handleInput();
  });
  button.ariaPressed = text === "1";
  setGridPosition(button, cell);
  return {
    label: button,
    input: button,
    getText: () => (button.ariaPressed === "true" ? "1" : "0"),
  };
}

/** Return a read-only control. A computed cell has no `formulaText`, and is not displayed. */
function createLetControl(field) {
  const input = createElement("output");
  const label = createElement("span", "", field.name);
  const formula = createElement(
    "span",
    "formula",
    input,
    createElement("small", "", field.formulaText),
  );
  input.ariaLive = "off"; // the outcome is announced, and that is enough
  return { label, input, getText: () => "", parts: field.formulaText ? [label, formula] : [] };
}

function createInputControl(field, id, text, mask) {
  if (field.fields) return createRecordControl(field, id, text);
  if (field.item?.fields) return addLabel(field, id, createRecordListControl(field, id, text));
  const createControl = field.choices ? createChoiceControl : createTextControl;
  return addLabel(field, id, createControl(field, text, mask));
}

function addLabel(field, id, { input, getText, extras = [], trailingElements = [] }) {
  const label = createElement("label", "", field.name);
  label.htmlFor = input.id = id;
  if (field.formulaText) label.append(createElement("small", "", field.formulaText));
  const parts = [label, createElement("span", "control", input, ...extras), ...trailingElements];
  return { label, input, getText, parts };
}

function createChoiceControl(field, text, mask) {
  const { choices } = field;
  const input = createElement("select");
  if (!mask) input.append(new Option("", ""));
  choices.forEach((choice, index) => {
    input.append(new Option(formatChoice(choice), index, false, formatChoice(choice) === text));
  });
  if (isOptional(field)) input.append(new Option("(null)", NULL_OPTION, false, text === null));
  const getChoiceText = () => input.value && formatChoice(choices[input.value]);
  return { input, getText: () => (input.value === NULL_OPTION ? null : getChoiceText()) };
}

function createTextControl(field, text) {
  const input = createElement("input");
  Object.assign(input, { value: text, placeholder: field.hint, spellcheck: false });
  input.autocapitalize = "off";
  const control = { input, getText: () => input.value };
  if (field.comparedStrings) control.trailingElements = createSuggestions(field, input);
  return isOptional(field) ? addNullCheckbox(field, text, control) : control;
}

function addNullCheckbox(field, text, control) {
  const nullCheckbox = Object.assign(createElement("input"), { type: "checkbox" });
  nullCheckbox.ariaLabel = `${field.name} is null`;
  nullCheckbox.checked = control.input.disabled = text === null;
  nullCheckbox.oninput = () => (control.input.disabled = nullCheckbox.checked);
  return {
    ...control,
    extras: [createElement("label", "", nullCheckbox, " null")],
    getText: () => (nullCheckbox.checked ? null : control.getText()),
  };
}

/** The fields of a record have their own controls, so this one only sets it to null. */
function createRecordControl(field, id, text) {
  if (!isOptional(field)) return createLetControl(field);
  const control = { input: createElement("output"), getText: () => "" };
  return addLabel(field, id, addNullCheckbox(field, text, control));
}

const listNestedFields = ({ fields = [] }) =>
  fields.flatMap((field) => [field, ...listNestedFields(field)]);

/** Return a button that appends an item, followed by a group of controls for each item. */
function createRecordListControl(field, id, text) {
  const itemFields = listNestedFields(field.item);
  const container = createElement("div", "items");
  const items = new Set(); // of arrays with a control for each of `itemFields`
  let nextItemId = 0;
  const createEditButton = (caption, editItems) =>
    createButton("", caption, () => {
      editItems();
      dispatchInputEvent(container);
    });
  const appendItem = (texts) => {
    const itemId = `${id}-${nextItemId++}`;
    const controls = itemFields.map((itemField, index) => {
      const fieldText = texts.has(itemField.name) ? texts.get(itemField.name) : "";
      return createInputControl(itemField, `${itemId}-${index}`, fieldText);
    });
    const removeButton = createEditButton("Remove", () => {
      items.delete(controls);
      group.remove();
      input.focus();
    });
    const parts = controls.flatMap((control) => control.parts);
    const group = createElement("div", "item", ...parts, removeButton);
    Object.assign(group, { role: "group", ariaLabel: `item of ${field.name}` });
    items.add(controls);
    container.append(group);
    return group;
  };
  const input = createEditButton("Add an item", () => {
    appendItem(new Map()).querySelector("input, select, button").focus();
  });
  input.ariaLabel = `Add an item to ${field.name}`;
  decodeItemTexts(text).forEach(appendItem);
  const getItemTexts = (controls) =>
    Object.fromEntries(itemFields.map(({ name }, index) => [name, controls[index].getText()]));
  const getText = () => (items.size ? JSON.stringify([...items].map(getItemTexts)) : "");
  const control = { input, getText, trailingElements: [container] };
  return isOptional(field) ? addNullCheckbox(field, text, control) : control;
}

/** Return the `comparedStrings` that differ from `text` only in case, spaces or quotes. */
function findSimilarValues({ comparedStrings = [] }, text) {
  const normalizeText = (value) => value.replace(/[\s"']/g, "").toLowerCase();
  return !text || comparedStrings.includes(text)
    ? []
    : comparedStrings.filter((value) => normalizeText(value) === normalizeText(text));
}

/** Return a datalist of `field.comparedStrings`, and buttons that appear for any other text. */
function createSuggestions(field, input) {
  const comparedStrings = field.comparedStrings.map(formatChoice);
  const list = createElement("datalist");
  for (const text of comparedStrings) list.append(new Option(text, text));
  input.setAttribute("list", (list.id = `suggestions-${field.name}`));
  const container = createElement("div", "suggestions");
  const createSuggestionButton = (text) =>
    createButton("", text, () => {
      input.value = text;
      dispatchInputEvent(input);
      input.focus();
    });
  input.oninput = () => {
    const similarValues = findSimilarValues(field, input.value);
    const suggestions = similarValues.length ? similarValues : comparedStrings;
    const hiddenCount = suggestions.length - MAX_SUGGESTIONS;
    container.hidden = !input.value || comparedStrings.includes(input.value);
    container.replaceChildren(
      similarValues.length ? "Did you mean" : "The rules name",
      ...suggestions.slice(0, MAX_SUGGESTIONS).map(createSuggestionButton),
      hiddenCount > 0 ? `and ${formatNumber(hiddenCount)} more` : "",
    );
  };
  input.oninput();
  return [list, container];
}
