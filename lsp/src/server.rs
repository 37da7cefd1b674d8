//! The conversation with the editor: its start and end, and which feature answers what.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use lsp_server::{ErrorCode, Message, Notification, Request, Response};
use lsp_types::notification::{self as notices, Notification as _};
use lsp_types::request::{self as requests, Request as _};
use lsp_types::*;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::features::{completion, diagnostics, formatting, hints, hover, navigation, outline, rename, tests};
use crate::lines::Encoding;
use crate::spellings::Spellings;
use crate::transport::Inbox;
use crate::uris;
use crate::workspace::Workspace;

type Refusal = (ErrorCode, String);

#[derive(PartialEq)]
enum Phase {
    Starting,
    Running,
    ShutDown,
}

struct Server<'a> {
    output: &'a mut dyn Write,
    workspace: Workspace,
    phase: Phase,
    /// Whether the editor will tell of changes on disk, if asked to.
    can_watch: bool,
    last_edited: Option<Uri>,
    spellings: Spellings,
}

pub fn run(inbox: &Inbox, output: &mut dyn Write, workspace: Workspace) -> io::Result<()> {
    let mut server = Server {
        output,
        workspace,
        phase: Phase::Starting,
        can_watch: false,
        last_edited: None,
        spellings: Spellings::default(),
    };
    let mut queue = VecDeque::new();
    loop {
        queue.extend(inbox.try_iter());
        let message = match queue.pop_front() {
            Some(message) => message,
            // Diagnostics wait until nothing else does, so a burst of edits is checked once.
            None if server.publish_one()? => continue,
            None => match inbox.recv() {
                Ok(message) => message,
                Err(_) => return Ok(()),
            },
        };
        match message {
            Ok(Message::Request(request)) => {
                let is_cancelled = queue.iter().flatten().any(|later| cancels(later, &request));
                server.respond(request, is_cancelled)?;
            }
            Ok(Message::Notification(notice)) if notice.method == notices::Exit::METHOD => {
                let is_orderly = server.phase == Phase::ShutDown;
                return is_orderly.then_some(()).ok_or(io::Error::other("the editor sent `exit` without `shutdown`"));
            }
            Ok(Message::Notification(notice)) if server.phase == Phase::Running => server.notice(notice)?,
            Ok(_) => {}
            Err(reason) => server.log(reason)?,
        }
    }
}

fn cancels(message: &Message, request: &Request) -> bool {
    matches!(message, Message::Notification(notice)
        if notice.method == notices::Cancel::METHOD && notice.params["id"] == json!(request.id))
}

fn parameters<P: DeserializeOwned>(params: Value) -> Result<P, Refusal> {
    serde_json::from_value(params).map_err(|error| (ErrorCode::InvalidParams, format!("malformed parameters: {error}")))
}

/// A fault of the compiler's own costs one answer, and not the session.
fn guarded<T>(work: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    let failed = |_| Err((ErrorCode::InternalError, "Kern failed on this text; please report it as a bug".into()));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(failed)
}

fn answer(workspace: &Workspace, method: &str, params: Value) -> Result<Value, Refusal> {
    let refused = |reason| (ErrorCode::RequestFailed, reason);
    Ok(match method {
        requests::Completion::METHOD => json!(completion::complete(workspace, parameters(params)?)),
        requests::SignatureHelpRequest::METHOD => json!(hints::signature_help(workspace, parameters(params)?)),
        requests::InlayHintRequest::METHOD => json!(hints::inlay_hints(workspace, parameters(params)?)),
        requests::HoverRequest::METHOD => json!(hover::hover(workspace, parameters(params)?)),
        requests::GotoDefinition::METHOD => json!(navigation::definition(workspace, parameters(params)?)),
        requests::References::METHOD => json!(navigation::references(workspace, parameters(params)?)),
        requests::DocumentHighlightRequest::METHOD => json!(navigation::highlights(workspace, parameters(params)?)),
        requests::PrepareRenameRequest::METHOD => {
            json!(rename::prepare(workspace, parameters(params)?).map_err(refused)?)
        }
        requests::Rename::METHOD => json!(rename::rename(workspace, parameters(params)?).map_err(refused)?),
        requests::CodeActionRequest::METHOD => json!(diagnostics::quick_fixes(workspace, parameters(params)?)),
        requests::CodeLensRequest::METHOD => json!(tests::code_lenses(workspace, parameters(params)?)),
        requests::Formatting::METHOD => json!(formatting::format(workspace, parameters(params)?)),
        requests::DocumentSymbolRequest::METHOD => json!(outline::document_symbols(workspace, parameters(params)?)),
        requests::WorkspaceSymbolRequest::METHOD => json!(outline::workspace_symbols(workspace, parameters(params)?)),
        requests::FoldingRangeRequest::METHOD => json!(outline::folds(workspace, parameters(params)?)),
        requests::SemanticTokensFullRequest::METHOD => json!(outline::semantic_tokens(workspace, parameters(params)?)),
        _ => return Err((ErrorCode::MethodNotFound, format!("unknown method `{method}`"))),
    })
}

fn capabilities(encoding: Encoding) -> Value {
    json!({
        "positionEncoding": if encoding == Encoding::Utf8 { "utf-8" } else { "utf-16" },
        "textDocumentSync": { "openClose": true, "change": TextDocumentSyncKind::INCREMENTAL, "save": true },
        "completionProvider": { "triggerCharacters": [".", ":", "\""] },
        "signatureHelpProvider": { "triggerCharacters": ["(", ","] },
        "inlayHintProvider": true,
        "hoverProvider": true,
        "definitionProvider": true,
        "referencesProvider": true,
        "documentHighlightProvider": true,
        "renameProvider": { "prepareProvider": true },
        "codeActionProvider": { "codeActionKinds": [CodeActionKind::QUICKFIX] },
        "codeLensProvider": {},
        "documentFormattingProvider": true,
        "documentSymbolProvider": true,
        "workspaceSymbolProvider": true,
        "foldingRangeProvider": true,
        "semanticTokensProvider": { "legend": outline::legend(), "full": true },
        "workspace": { "workspaceFolders": { "supported": true, "changeNotifications": true } },
    })
}

impl Server<'_> {
    fn send(&mut self, message: impl Into<Message>) -> io::Result<()> {
        let mut message = message.into();
        match &mut message {
            Message::Request(Request { params, .. }) | Message::Notification(Notification { params, .. }) => {
                self.spellings.restore(params);
            }
            // An answer was restored while it was still a value.
            Message::Response(_) => {}
        }
        message.write(&mut self.output)
    }

    fn log(&mut self, message: String) -> io::Result<()> {
        let params = LogMessageParams { typ: MessageType::ERROR, message };
        self.send(Notification::new(notices::LogMessage::METHOD.into(), params))
    }

    fn respond(&mut self, Request { id, method, mut params }: Request, is_cancelled: bool) -> io::Result<()> {
        self.spellings.escape(&mut params);
        let result = match (&self.phase, method.as_str()) {
            (Phase::Starting, requests::Initialize::METHOD) => Ok(self.initialize(&params)),
            (Phase::Starting, _) => Err((ErrorCode::ServerNotInitialized, "`initialize` comes first".into())),
            (Phase::ShutDown, _) => Err((ErrorCode::InvalidRequest, "the server has shut down".into())),
            (_, requests::Shutdown::METHOD) => {
                self.phase = Phase::ShutDown;
                Ok(Value::Null)
            }
            _ if is_cancelled => Err((ErrorCode::RequestCanceled, "cancelled".into())),
            _ => guarded(|| answer(&self.workspace, &method, params)),
        };
        let response = match result {
            Ok(mut value) => {
                self.spellings.restore(&mut value);
                Response::new_ok(id, value)
            }
            Err((code, message)) => Response::new_err(id, code as i32, message),
        };
        self.send(response)
    }

    /// Reads only the few fields that matter, so that no other can make the start fail.
    fn initialize(&mut self, params: &Value) -> Value {
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let client = &params["capabilities"];
        if list(&client["general"]["positionEncodings"]).contains(&json!("utf-8")) {
            self.workspace.encoding = Encoding::Utf8;
        }
        self.can_watch = client["workspace"]["didChangeWatchedFiles"]["dynamicRegistration"] == true;
        self.workspace.nests_symbols =
            client["textDocument"]["documentSymbol"]["hierarchicalDocumentSymbolSupport"] == true;
        let folders = list(&params["workspaceFolders"]).into_iter().map(|folder| folder["uri"].clone());
        let folders = folders.chain([params["rootUri"].clone()]).filter_map(|uri| parameters(uri).ok());
        self.workspace.folders.extend(folders.filter_map(|uri| uris::to_path(&uri)));
        self.workspace.folders.dedup();
        let root = self.workspace.folders.first().cloned().unwrap_or_default();
        let include = list(&params["initializationOptions"]["include"]);
        self.workspace
            .include
            .extend(include.iter().filter_map(Value::as_str).map(|path| uris::absolute(&root.join(path))));
        self.phase = Phase::Running;
        json!({
            "capabilities": capabilities(self.workspace.encoding),
            "serverInfo": { "name": "kern", "version": env!("CARGO_PKG_VERSION") },
        })
    }

    fn notice(&mut self, Notification { method, mut params }: Notification) -> io::Result<()> {
        self.spellings.escape(&mut params);
        match self.apply(&method, params) {
            Ok(reply) => reply.map_or(Ok(()), |reply| self.send(reply)),
            Err((_, reason)) => self.log(format!("{method}: {reason}")),
        }
    }

    /// Acts on a notification, and gives the message that it calls for.
    fn apply(&mut self, method: &str, params: Value) -> Result<Option<Message>, Refusal> {
        let workspace = &mut self.workspace;
        match method {
            notices::Initialized::METHOD if self.can_watch => {
                let options = json!({ "watchers": [{ "globPattern": "**/*.kern" }] });
                let method = notices::DidChangeWatchedFiles::METHOD;
                let params =
                    json!({ "registrations": [{ "id": "sources", "method": method, "registerOptions": options }] });
                return Ok(Some(Request::new(0.into(), requests::RegisterCapability::METHOD.into(), params).into()));
            }
            notices::DidOpenTextDocument::METHOD => {
                let document = parameters::<DidOpenTextDocumentParams>(params)?.text_document;
                self.last_edited = Some(document.uri.clone());
                workspace.open(document.uri, document.version, document.text);
            }
            notices::DidChangeTextDocument::METHOD => {
                let DidChangeTextDocumentParams { text_document, content_changes } = parameters(params)?;
                workspace.edit(&text_document.uri, text_document.version, content_changes);
                self.last_edited = Some(text_document.uri);
            }
            // An editor that watches no files still learns of a deleted import when its user saves.
            notices::DidSaveTextDocument::METHOD => {
                workspace.changed(&workspace.path(&parameters::<DidSaveTextDocumentParams>(params)?.text_document.uri));
            }
            notices::DidCloseTextDocument::METHOD => {
                let uri = parameters::<DidCloseTextDocumentParams>(params)?.text_document.uri;
                workspace.close(&uri);
                return Ok(Some(published(uri, Vec::new(), None).into()));
            }
            notices::DidChangeWatchedFiles::METHOD => {
                for change in parameters::<DidChangeWatchedFilesParams>(params)?.changes {
                    workspace.changed(&workspace.path(&change.uri));
                }
            }
            notices::DidChangeWorkspaceFolders::METHOD => {
                let event = parameters::<DidChangeWorkspaceFoldersParams>(params)?.event;
                let paths =
                    |folders: &[WorkspaceFolder]| Vec::from_iter(folders.iter().filter_map(|f| uris::to_path(&f.uri)));
                workspace.folders.retain(|folder| !paths(&event.removed).contains(folder));
                workspace.folders.extend(paths(&event.added));
            }
            _ => {}
        }
        Ok(None)
    }

    /// Sends the diagnostics of one document whose are due, and says whether there was one.
    fn publish_one(&mut self) -> io::Result<bool> {
        let stale = self.workspace.take_stale(self.last_edited.as_ref()).filter(|_| self.phase == Phase::Running);
        let Some((uri, version)) = stale else { return Ok(false) };
        match guarded(|| Ok(diagnostics::of_document(&self.workspace, &uri))) {
            Ok(diagnostics) => self.send(published(uri, diagnostics, Some(version)))?,
            Err((_, reason)) => self.log(reason)?,
        }
        Ok(true)
    }
}

fn published(uri: Uri, diagnostics: Vec<Diagnostic>, version: Option<i32>) -> Notification {
    Notification::new(
        notices::PublishDiagnostics::METHOD.into(),
        PublishDiagnosticsParams { uri, diagnostics, version },
    )
}
