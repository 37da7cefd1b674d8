// Starts `kern lsp`, which does all the work.

import { commands, ExtensionContext, ProcessExecution, Task, tasks, TaskScope, Uri, window, workspace } from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

let client: LanguageClient | undefined;

async function start(): Promise<void> {
  const settings = workspace.getConfiguration("kern");
  const command = settings.get<string>("path") || "kern";
  client = new LanguageClient(
    "kern",
    "Kern",
    { command, args: ["lsp"] },
    {
      documentSelector: ["file", "untitled"].map((scheme) => ({ scheme, language: "kern" })),
      initializationOptions: { include: settings.get<string[]>("include") },
    },
  );
  try {
    await client.start();
  } catch {
    void window.showErrorMessage(`Cannot start \`${command} lsp\`. Install Kern, or set \`kern.path\` to the program.`);
  }
}

export async function deactivate(): Promise<void> {
  if (client?.isRunning()) {
    await client.stop();
  }
}

async function restart(): Promise<void> {
  await deactivate();
  await start();
}

// The server offers this above each `#[test]`.
async function runTest(address: string, name: string): Promise<void> {
  const file = Uri.parse(address);
  if (file.scheme !== "file") {
    void window.showErrorMessage("Save the file first, to run its tests.");
    return;
  }
  await workspace.saveAll();
  const settings = workspace.getConfiguration("kern");
  const include = (settings.get<string[]>("include") ?? []).map((folder) => `--include=${folder}`);
  const args = ["test", file.fsPath, "--exact", "--filter", name, ...include];
  const execution = new ProcessExecution(settings.get<string>("path") || "kern", args);
  const scope = workspace.workspaceFolders?.[0] ?? TaskScope.Workspace;
  await tasks.executeTask(new Task({ type: "process" }, scope, `test ${name}`, "kern", execution));
}

export async function activate(context: ExtensionContext): Promise<void> {
  context.subscriptions.push(
    commands.registerCommand("kern.restart", restart),
    commands.registerCommand("kern.runTest", runTest),
    workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("kern") && restart()),
  );
  await start();
}
