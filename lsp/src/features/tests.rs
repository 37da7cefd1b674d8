//! An offer to run each `#[test]`. The editor does that, with `kern test FILE --filter NAME --exact`.

use kern_frontend::Modules;
use lsp_types::{CodeLens, CodeLensParams, Command};
use serde_json::json;

use crate::workspace::Workspace;

pub fn code_lenses(workspace: &Workspace, params: CodeLensParams) -> Option<Vec<CodeLens>> {
    let uri = &params.text_document.uri;
    let analysis = workspace.analysis_of(uri)?;
    let names =
        analysis.syntax(Modules::ROOT).items.iter().filter(|item| item.is_test()).filter_map(|item| item.name());
    let lens = |name: &kern_grammar::ast::Name| {
        let command = Command::new("Run test".into(), "kern.runTest".into(), Some(vec![json!(uri), json!(*name.text)]));
        CodeLens { range: analysis.range(name.span), command: Some(command), data: None }
    };
    Some(names.map(lens).collect())
}
