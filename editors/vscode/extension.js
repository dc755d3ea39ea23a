// Starts `treewright lsp` for the specs that are open.

const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = async () => {
  const command = workspace.getConfiguration("treewright").get("path");
  // With no `transport`, the client uses standard I/O and adds no `--stdio` argument.
  client = new LanguageClient(
    "treewright",
    "Treewright",
    { command, args: ["lsp"] },
    {
      documentSelector: [
        { language: "treewright", scheme: "file" },
        { language: "treewright", scheme: "untitled" },
      ],
    },
  );
  await client.start();
};

exports.deactivate = () => client?.stop();
