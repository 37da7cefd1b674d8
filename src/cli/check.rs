//! `kern check` and `kern fmt`, which take files and folders.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use kern_frontend::{File, Sources};

use super::options::{Check, Format};
use super::terminal::{self, counted};
use crate::atomic::{Staged, identity};
use crate::source::{self, file_error};
use crate::{Compiler, Error, Result};

pub fn check(compiler: &Compiler, options: &Check) -> Result<u8> {
    let mut codes = Vec::new();
    // A file that several others import has its diagnostics shown once.
    let mut seen = HashSet::new();
    let code = each_file(&options.paths, |path| {
        let module = compiler.check_file(path)?;
        let sources = module.sources();
        let places: Vec<_> = sources.files().iter().map(|file| identity(&file.path)).collect();
        let mut diagnostics = module.diagnostics().to_vec();
        diagnostics.retain(|diagnostic| {
            let span = diagnostic.primary.span;
            let remarks: Vec<_> =
                diagnostic.labels.iter().map(|label| (label.span.start, label.message.clone())).collect();
            seen.insert((places[span.file.0 as usize].clone(), span.range(), diagnostic.message.clone(), remarks))
        });
        codes.extend(diagnostics.iter().map(|diagnostic| (diagnostic.is_error(), diagnostic.code.id())));
        let has_failed = diagnostics.iter().any(|diagnostic| diagnostic.is_error());
        if options.json {
            terminal::print(|out| diagnostics.iter().try_for_each(|one| writeln!(out, "{}", one.to_json(&sources))))?;
        } else {
            terminal::say(&module.render(&diagnostics));
        }
        Ok(has_failed || (options.deny_warnings && !diagnostics.is_empty()))
    });
    if !options.json && !codes.is_empty() {
        let errors = codes.iter().filter(|(is_error, _)| *is_error).count();
        let counts = [(errors, "error"), (codes.len() - errors, "warning")].into_iter().filter(|&(count, _)| count > 0);
        let counts: Vec<_> = counts.map(|(count, noun)| counted(count, noun)).collect();
        terminal::say(&format!(
            "{}; `kern explain {}` says more\n",
            counts.join(" and "),
            codes.iter().min_by_key(|(is_error, _)| !is_error).map_or("CODE", |(_, code)| code)
        ));
    }
    Ok(code)
}

pub fn format(options: &Format) -> Result<u8> {
    Ok(each_file(&options.paths, |path| {
        let is_stdin = path == Path::new("-");
        let (path, text) =
            if is_stdin { (Path::new("<stdin>"), source::read(io::stdin())) } else { (path, source::read_file(path)) };
        let text = text.map_err(|error| file_error("read", path, &error))?;
        let formatted = kern_fmt::format(&text).map_err(|diagnostics| {
            let mut sources = Sources::default();
            sources.add(File::new(
                path.to_owned(),
                String::new(),
                text.strip_prefix('\u{feff}').unwrap_or(&text).into(),
                false,
            ));
            let rendered =
                diagnostics.iter().map(|one| one.render(&sources, terminal::has_colour()).trim_end().to_owned());
            Error::Program(rendered.collect::<Vec<_>>().join("\n\n"))
        })?;
        let differs = formatted != text;
        if options.check && differs {
            let same =
                text.split_inclusive('\n').zip(formatted.split_inclusive('\n')).take_while(|(a, b)| a == b).count();
            terminal::print(|out| writeln!(out, "{}:{}: not formatted", path.display(), same + 1))?;
        } else if !options.check && is_stdin {
            terminal::print(|out| out.write_all(formatted.as_bytes()))?;
        } else if !options.check && differs {
            let mut staged = Staged::default();
            staged.add(path, |to| to.write_all(formatted.as_bytes()))?;
            staged.commit()?;
        }
        Ok(options.check && differs)
    }))
}

/// Visits every file, whatever became of those before, and gives the worst exit code. `visit` says if a file fails.
pub fn each_file(paths: &[PathBuf], mut visit: impl FnMut(&Path) -> Result<bool>) -> u8 {
    let report = |error: Error| {
        terminal::error(&error);
        error.exit_code()
    };
    let mut visit_all = |path: &PathBuf| {
        let mut files = Vec::new();
        if path.is_dir() {
            find_sources(path, &mut files)?;
        } else {
            files.push(path.clone());
        }
        let worst = files.iter().map(|file| visit(file).map_or_else(report, u8::from)).max();
        worst.ok_or_else(|| Error::usage(format!("there is no `.kern` file in `{}`", path.display())))
    };
    paths.iter().map(|path| visit_all(path).unwrap_or_else(report)).max().unwrap_or(0)
}

/// Hidden names are passed over, and so are links to folders, which could form a loop.
fn find_sources(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    let entries = folder.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut entries = entries.map_err(|error| file_error("read", folder, &error))?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            find_sources(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("kern")) && path.is_file() {
            files.push(path);
        }
    }
    Ok(())
}
