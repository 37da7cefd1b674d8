//! `kern run`.

use std::io::{self, Write};
use std::sync::OnceLock;

use kern_runtime::shape_text;

use super::arguments::{self, Call, Request};
use super::options::Run;
use super::terminal;
use crate::data::write_json;
use crate::{Array, Compiler, Error, Result};

/// What a shell reports for a program that wrote to a closed pipe.
const READER_IS_GONE: u8 = 141;

pub fn run(compiler: &Compiler, options: &Run, launch_options: &[(&str, u64)]) -> Result<u8> {
    let Request { module, expression, values, destinations } = Request::new(compiler, options)?;
    let mut call = Call::new(&module.kernel(&expression)?, values)?;
    let device = arguments::device(compiler, &options.backend, launch_options)?;

    let print_error = OnceLock::new();
    let allocated = terminal::with_progress(&format!("running `{expression}`"), |monitor| {
        let print = |line: &str| {
            if let Err(error) = terminal::print_line(line, options.json) {
                let _ = print_error.set(error);
                // Nobody is left to see the results, unless they go to files.
                if destinations.is_empty() && !options.json {
                    monitor.cancel();
                }
            }
        };
        let mut prepared = call.launch(&device).print(&print).monitor(monitor).prepare()?;
        arguments::check_destinations(&prepared, &destinations)?;
        prepared.run()?;
        prepared.finish()
    });
    terminal::output_result(print_error.into_inner().map_or(Ok(()), Err))?;
    let mut results = match allocated {
        Err(Error::Cancelled) => return Ok(READER_IS_GONE),
        allocated => call.into_results(allocated?),
    };

    arguments::save(&results, &destinations)?;
    let is_saved = |name: &str| destinations.iter().any(|(saved, _)| saved == name);
    results.0.retain(|(name, _)| !is_saved(name));
    let fields = arguments::by_fields(&results)?;
    let shown = fields.iter().filter(|(name, _)| !is_saved(name)).map(|(name, array)| (&**name, &**array));
    terminal::print(|out| if options.json { print_json(out, shown) } else { print_text(out, shown) }).map(|()| 0)
}

fn print_json<'a>(out: &mut impl Write, arrays: impl Iterator<Item = (&'a str, &'a Array)>) -> io::Result<()> {
    write!(out, "{{")?;
    for (i, (name, array)) in arrays.enumerate() {
        write!(out, "{}\"{name}\":", if i == 0 { "" } else { "," })?;
        write_json(out, array)?;
    }
    writeln!(out, "}}")
}

fn print_text<'a>(out: &mut impl Write, arrays: impl Iterator<Item = (&'a str, &'a Array)>) -> io::Result<()> {
    for (name, array) in arrays {
        let text = array.to_string();
        let space = if text.contains('\n') { '\n' } else { ' ' };
        writeln!(out, "{name}: {}{} ={space}{text}", array.type_name(), shape_text(array.shape()))?;
    }
    Ok(())
}
