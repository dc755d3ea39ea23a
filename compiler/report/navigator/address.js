// The URL fragment stores the visible declaration and the input texts of every form:
// #postage&postage.country=BE&surcharge.delivery:null=

let writeTimer;

/** Set each declaration's `inputTexts` from the fragment. Return the declaration to display. */
function readAddress(declarations) {
  const parameters = new URLSearchParams(location.hash.slice(1));
  for (const declaration of declarations) {
    declaration.inputTexts = declaration.fields.map((field) => {
      const key = `${declaration.name}.${field.name}`;
      return parameters.get(key) ?? (parameters.has(`${key}:null`) ? null : "");
    });
  }
  const [visibleName] = parameters.keys();
  return declarations.find(({ name }) => name === visibleName) ?? declarations[0];
}

function writeAddress(declarations, visibleDeclaration) {
  if (location.protocol === "about:") return; // a notebook's frame has no address
  clearTimeout(writeTimer); // browsers limit how often the address may change
  writeTimer = setTimeout(() => {
    const pairs = declarations.flatMap(({ name, fields, inputTexts }) =>
      inputTexts.flatMap((text, index) => {
        const key = encodeURIComponent(`${name}.${fields[index].name}`);
        if (text === null) return `${key}:null=`;
        return text ? `${key}=${encodeURIComponent(text.toWellFormed())}` : [];
      }),
    );
    history.replaceState(null, "", `#${[visibleDeclaration.name, ...pairs].join("&")}`);
  });
}
