// Starts `akg lsp` for .akg files.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const command = vscode.workspace.getConfiguration("akg").get("command");
  client = new LanguageClient("akg", "akg", { command, args: ["lsp"] }, { documentSelector: [{ language: "akg" }] });
  return client.start();
};

exports.deactivate = () => client?.stop();
