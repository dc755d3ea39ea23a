// The entry point: connects the components, and switches between a spec's declarations.

const MAX_LEGEND_CLASSES = 8;

const content = JSON.parse(getElement("content").textContent);
const view = new TreeView((node) => showDetails(node, view, content));

const saveState = () => writeAddress(content.declarations, view.declaration);

// A formula can call an imported table, which has no tab.
const declarationsByName = new Map();
[...content.declarations, ...content.importedTables].forEach((declaration, index) => {
  linkNodes(declaration.nodes);
  declaration.formulas = FORMULAS[index];
  declarationsByName.set(declaration.name, declaration);
});
const tabs = content.declarations.map((declaration) =>
  createButton("", declaration.name, () => {
    showDeclaration(declaration);
    saveState();
  }),
);

function showDeclaration(declaration) {
  tabs.forEach((tab, index) => (tab.ariaCurrent = content.declarations[index] === declaration));
  for (const key of ["kind", "name", "description"]) getElement(key).textContent = declaration[key];
  view.show(declaration);
  getElement("search").value = "";
  getElement("search").oninput();
  showChart(declaration);
  showLegend(declaration);
  view.showOverview();
  showForm(declaration, view, saveState);
}

function showLegend({ classes = [], nodes, mask }) {
  const createItem = (swatch, text) => createElement("li", "", swatch, text);
  const items = [createItem(createElement("i", "swatch on-path"), "your path")];
  if (nodes[0].probability)
    items.unshift(createItem(createElement("i", "swatch weight"), "how often taken"));
  if (mask) items.push(createItem(createElement("i", "swatch tested"), "pixel tested"));
  if (classes.length <= MAX_LEGEND_CLASSES) {
    items.push(
      ...classes.map((name, group) =>
        createItem(applyGroupColour(createElement("i", "swatch"), group), name),
      ),
    );
  }
  getElement("legend").replaceChildren(...items);
}

if (tabs.length > 1) getElement("declarations").append(...tabs);
listenToPointers(view);
listenToKeys(view);
listenToToolbar(view);
listenToSearch(view);
listenToOnScreenKeyboard();
onhashchange = () => showDeclaration(readAddress(content.declarations));
onhashchange();
