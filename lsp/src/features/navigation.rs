//! From a name to its declaration, and from a declaration to its uses.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use kern_frontend::Modules;
use kern_frontend::names::NameKind;
use kern_grammar::Span;
use kern_typeck::index::NameUse;
use lsp_types::*;

use crate::analysis::Analysis;
use crate::workspace::Workspace;

/// Some declarations in one file, named in a way that holds in every program that has the file.
pub struct Target {
    pub path: PathBuf,
    pub starts: Vec<u32>,
    /// The word that a file must hold to use it.
    pub word: String,
    /// Whether no other file can see it.
    pub is_local: bool,
}

impl Target {
    pub fn of(analysis: &Analysis, name: &NameUse) -> Option<Target> {
        let definition = name.definition?;
        let path = analysis.path(definition.file).to_owned();
        let word = match name.kind {
            NameKind::Module => path.file_stem()?.to_string_lossy().into_owned(),
            _ => analysis.source(definition).to_owned(),
        };
        let is_local = matches!(name.kind, NameKind::Variable | NameKind::Dimension | NameKind::TypeParameter);
        Some(Target { path, starts: vec![definition.start], word, is_local })
    }

    fn is(&self, analysis: &Analysis, definition: Span) -> bool {
        self.starts.contains(&definition.start) && analysis.path(definition.file) == self.path
    }

    /// Its uses and declarations in the root file.
    pub fn names_in<'a>(&self, analysis: &'a Analysis) -> impl Iterator<Item = &'a NameUse> {
        analysis.names().iter().filter(|name| name.definition.is_some_and(|definition| self.is(analysis, definition)))
    }

    /// The programs whose root file may use it, as seen from the file `from`.
    pub fn programs(&self, workspace: &Workspace, from: &Path) -> Vec<Rc<Analysis>> {
        let mut files = if self.is_local { Default::default() } else { workspace.files(Some(from)) };
        files.extend([from.to_owned(), self.path.clone()]);
        files.retain(|path| path == from || workspace.text(path).is_ok_and(|text| text.contains(&self.word)));
        files.iter().filter_map(|path| workspace.analysis(path)).collect()
    }
}

pub fn definition(workspace: &Workspace, params: GotoDefinitionParams) -> Option<Location> {
    let (analysis, offset) = workspace.analysis_at(&params.text_document_position_params)?;
    workspace.location(&analysis, analysis.name_at(offset)?.definition?)
}

pub fn references(workspace: &Workspace, params: ReferenceParams) -> Option<Vec<Location>> {
    let (analysis, offset) = workspace.analysis_at(&params.text_document_position)?;
    let name = analysis.name_at(offset)?;
    let target = Target::of(&analysis, name)?;
    let mut found = Vec::new();
    if params.context.include_declaration {
        found.extend(workspace.location(&analysis, name.definition?));
    }
    for program in target.programs(workspace, analysis.path(Modules::ROOT)) {
        let uses = target.names_in(&program).filter(|name| Some(name.span) != name.definition);
        found.extend(uses.filter_map(|name| workspace.location(&program, name.span)));
    }
    Some(found)
}

pub fn highlights(workspace: &Workspace, params: DocumentHighlightParams) -> Option<Vec<DocumentHighlight>> {
    let (analysis, offset) = workspace.analysis_at(&params.text_document_position_params)?;
    let target = Target::of(&analysis, analysis.name_at(offset)?)?;
    let highlight = |name: &NameUse| DocumentHighlight { range: analysis.range(name.span), kind: None };
    Some(target.names_in(&analysis).map(highlight).collect())
}
