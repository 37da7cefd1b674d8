//! The `kern` command line. A program with back ends of its own can offer it too.

mod arguments;
mod bench;
mod build;
mod check;
mod explain;
mod info;
mod options;
mod run;
mod select;
mod terminal;
mod test;
mod tune;
mod typing;

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};

use clap::FromArgMatches;

use crate::runtime::with_deep_stack;
use crate::{Compiler, Error, Result};
use options::{Cli, Command};

/// Runs a command line, whose first word is the program's name, and gives its exit code.
pub fn main(compiler: Compiler, words: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let words: Vec<OsString> = words.into_iter().map(Into::into).collect();
    with_deep_stack(|| {
        let bug = |_| Err(Error::Internal("this is a bug in Kern; please report it with the lines above".to_owned()));
        catch_unwind(AssertUnwindSafe(|| dispatch(compiler, words))).unwrap_or_else(bug).unwrap_or_else(|error| {
            terminal::error(&error);
            error.exit_code()
        })
    })
}

fn dispatch(compiler: Compiler, words: Vec<OsString>) -> Result<u8> {
    let mut grammar = options::grammar(compiler.registry());
    let parsed =
        grammar.try_get_matches_from_mut(words).and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    let (cli, matches) = match parsed {
        Ok(parsed) => parsed,
        Err(error) => {
            // There is nowhere to report that the message itself could not be written.
            let _ = error.print();
            return Ok(error.exit_code() as u8);
        }
    };
    let compiler = compiler.colour(terminal::has_colour()).on_warning(terminal::warning);
    let compiler = cli.include.iter().fold(compiler, Compiler::include);
    let launch_options = options::launch_options(compiler.registry(), &matches);
    match cli.command {
        Command::Check(options) => return check::check(&compiler, &options),
        Command::Fmt(options) => return check::format(&options),
        Command::Run(options) => return run::run(&compiler, &options, &launch_options),
        Command::Bench(options) => return bench::bench(&compiler, &options, &launch_options),
        Command::Test(options) => return test::test(&compiler, &options, &launch_options),
        Command::Build(options) => build::build(&compiler, &options),
        Command::List { file, json } => info::list(&terminal::load(&compiler, &file)?, json),
        Command::Backends { json } => info::backends(compiler.registry(), json),
        Command::Explain { code } => info::explain(code.as_deref()),
        Command::Completions { shell } => info::completions(shell, grammar),
        Command::Lsp { .. } => kern_lsp::serve(compiler.registry().reserved_names(), cli.include)
            .map_err(|error| Error::usage(format!("the language server stopped: {error}"))),
    }
    .map(|()| 0)
}
