//! The commands and their flags.

use std::path::PathBuf;

use clap::{Arg, ArgMatches, Args, CommandFactory, Parser, Subcommand, ValueHint};
use kern_runtime::{LaunchOption, Registry};

use crate::data::DecimalMark;

const VALUES: &str = "\
A VALUE is one of:
  2.5   true   1,2,3   [[1,2],[3,4]]      a number or a list
  zeros:1024   ones:4x4   range:3x70      a generator; also random:4096x4096
  x.npy   x.csv   x.tsv   x.txt   x.png   a file
  model.safetensors:NAME   x.npz:NAME     one tensor of an archive
A type in front converts it: bf16:random:8x8, f32:data.npy.

Examples:
  kern run saxpy.kern a=2 x=range:8 y=ones:8
  kern run ops.kern 'softmax::<f16>' x=f16:logits.npy -o y=p.npy";

/// Check, run and export GPU kernels that also run on any CPU
#[derive(Parser)]
#[command(name = "kern", bin_name = "kern", version, args_override_self = true)]
#[command(after_help = "Exit codes: 0 done, 1 the program has errors, 2 bad usage or input, 3 a fault at run time, \
                        4 the back end is unavailable.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Also look for imports in this folder
    #[arg(short = 'I', long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath, display_order = 100)]
    pub include: Vec<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Report the errors and warnings of files and folders
    Check(Check),
    /// Run a kernel, and print or save its results
    #[command(after_help = VALUES)]
    Run(Run),
    /// Time a kernel, or rank the variants of 'make_matmul({64,128}, {8,16})'
    #[command(after_help = VALUES.replace("kern run", "kern bench"))]
    Bench(Bench),
    /// Run the `#[test]` functions of files and folders
    Test(Test),
    /// Show a file's kernels with their keys and hashes
    List {
        /// A .kern file
        file: PathBuf,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Export kernels as plain C and CUDA
    Build(Build),
    /// Format files and folders
    Fmt(Format),
    /// Serve an editor over standard input and output
    Lsp {
        /// Accepted because editors pass it; there is no other transport
        #[arg(long, hide = true)]
        stdio: bool,
        /// Accepted likewise; the server ends when its input does
        #[arg(long = "clientProcessId", hide = true)]
        client_process_id: Option<String>,
    },
    /// Explain a diagnostic's code, or list the codes
    Explain {
        /// Such as E0301
        code: Option<String>,
    },
    /// Show the back ends, and whether each can run here
    Backends {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Check {
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Print one JSON object for each diagnostic
    #[arg(long)]
    pub json: bool,
    /// Fail on warnings too
    #[arg(long)]
    pub deny_warnings: bool,
}

#[derive(Args)]
pub struct Format {
    /// A file, a folder, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Change nothing, and fail if a file would change
    #[arg(long)]
    pub check: bool,
}

#[derive(Args)]
pub struct Run {
    /// A .kern file
    pub file: PathBuf,
    /// A kernel's name or expression, unless the file has just one; then its arguments
    #[arg(value_name = "[KERNEL] NAME=VALUE", value_hint = ValueHint::AnyPath)]
    pub words: Vec<String>,
    /// Write a `mut` or `out` array to a file, instead of printing it
    #[arg(short, long = "output", value_name = "NAME=PATH")]
    pub outputs: Vec<String>,
    /// Where to run; `kern backends` lists the choices
    #[arg(long, default_value = Registry::AUTO)]
    pub backend: String,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Seeds `random:` values
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub seed: u64,
    /// The decimal mark of tables that do not show theirs
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<DecimalMark>,
}

#[derive(Args)]
pub struct Bench {
    #[command(flatten)]
    pub run: Run,
    /// Also show the entry that ran, its resources, and the checks that are left in it
    #[arg(long)]
    pub explain: bool,
    /// Only explain the code for a GPU of this architecture, such as sm_90, which need not be there
    #[arg(long, value_name = "ARCH")]
    pub arch: Option<String>,
    /// How many launches to time [default: what fits in half a second]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub runs: Option<u32>,
    /// How far the floats of two variants may differ, relative to their size [default: by their type]
    #[arg(long, value_name = "RATIO", value_parser = ratio)]
    pub tolerance: Option<f64>,
}

#[derive(Args)]
pub struct Test {
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Run only the tests that have this in their names
    #[arg(long, value_name = "PART_OF_NAME")]
    pub filter: Option<String>,
    /// The filter is a whole name
    #[arg(long, requires = "filter")]
    pub exact: bool,
    /// A back end to run on [default: all that are available]
    #[arg(long = "backend", value_name = "BACKEND", value_delimiter = ',')]
    pub backends: Vec<String>,
}

#[derive(Args)]
pub struct Build {
    /// A .kern file
    pub file: PathBuf,
    /// The folder for the files
    #[arg(short, long, default_value = ".", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub output: PathBuf,
    /// A kernel to export [default: every concrete one]
    #[arg(long = "kernel", value_name = "EXPR")]
    pub kernels: Vec<String>,
    /// Start symbols with KEY instead of KEY_HASH
    #[arg(long)]
    pub strip_hash: bool,
    /// A back end to export for [default: all that export]
    #[arg(long = "backend", value_name = "BACKEND", value_delimiter = ',')]
    pub backends: Vec<String>,
    /// Further files: ptx, cubin, ir, clif, wide
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    pub emit: Vec<String>,
    /// A GPU architecture for ptx and cubin, such as sm_90
    #[arg(long = "arch", value_name = "ARCH", value_delimiter = ',')]
    pub archs: Vec<String>,
    /// The processor of the object file [default: x86-64-v3, or baseline aarch64]
    #[arg(long)]
    pub cpu: Option<String>,
    /// The start of the files' names and of the module's own symbols [default: the file's stem]
    #[arg(long, value_name = "NAME")]
    pub prefix: Option<String>,
    /// Start every symbol with this text, such as cloth_
    #[arg(long, value_name = "TEXT")]
    pub symbol_prefix: Option<String>,
    /// Write a rule for Make or Ninja with every source file that was read
    #[arg(long, value_name = "FILE")]
    pub depfile: Option<PathBuf>,
}

fn ratio(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|ratio: &f64| *ratio >= 0.0).ok_or("it must be a number, and not negative")
}

/// The commands, with a flag for each launch option of each back end.
pub fn grammar(registry: &Registry) -> clap::Command {
    let with_options = |mut command: clap::Command| {
        for (backend, LaunchOption { name, help, is_handle }) in all_options(registry) {
            if command.get_arguments().all(|taken| taken.get_long() != Some(name)) {
                let flag = Arg::new(id(name)).long(name).value_name("N").value_parser(move |text: &str| {
                    match text.parse::<u64>() {
                        Ok(1..) if is_handle => {
                            Err("a handle cannot come from another process, so only 0, the default, is valid")
                        }
                        number => number.map_err(|_| "it must be a whole number, and not negative"),
                    }
                });
                command = command.arg(flag.help(format!("[{backend}] {help}")).help_heading("Launch options"));
            }
        }
        command
    };
    Cli::command().mut_subcommands(|command| match command.get_name() {
        "run" | "bench" | "test" => with_options(command),
        _ => command,
    })
}

/// The launch options that the command line sets.
pub fn launch_options(registry: &Registry, matches: &ArgMatches) -> Vec<(&'static str, u64)> {
    let Some((_, matches)) = matches.subcommand() else { return Vec::new() };
    let given = |name| Some((name, *matches.try_get_one::<u64>(&id(name)).ok()??));
    all_options(registry).filter_map(|(_, option)| given(option.name)).collect()
}

fn all_options(registry: &Registry) -> impl Iterator<Item = (&str, LaunchOption)> {
    registry.backends().flat_map(|backend| backend.launch_options().iter().map(|&option| (backend.name(), option)))
}

fn id(option: &str) -> String {
    format!("launch-{option}")
}
