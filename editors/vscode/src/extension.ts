// Starts `kern lsp`, which does all the work.

import { commands, ExtensionContext, window, workspace } from "vscode";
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

export async function activate(context: ExtensionContext): Promise<void> {
  context.subscriptions.push(
    commands.registerCommand("kern.restart", restart),
    workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("kern") && restart()),
  );
  await start();
}
