//! Running the system's C compiler. It gets fixed arguments, and no shell.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const FLAGS: [&str; 9] = [
    "-O2",
    "-shared",
    "-fPIC",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    // The code is in vectors already, and what is left in scalars is quicker there.
    "-fno-tree-vectorize",
    "-fno-tree-slp-vectorize",
    "-fstack-usage",
];

/// A compiler has hung when it takes this many times as long as expected.
const PATIENCE: u32 = 100;

/// The words of `CC`, or else `cc`.
pub struct Compiler(Vec<String>);

pub struct Built {
    pub library: Vec<u8>,
    pub stack_bytes: u64,
}

impl Compiler {
    pub fn from_environment() -> Compiler {
        let words = std::env::var("CC").ok().filter(|words| !words.trim().is_empty());
        Compiler(words.as_deref().unwrap_or("cc").split_whitespace().map(str::to_owned).collect())
    }

    /// All that decides the code, besides the source.
    pub fn identity(&self) -> Vec<u8> {
        format!("{:?}{FLAGS:?}", self.0).into_bytes()
    }

    /// Compiles in an empty folder.
    pub fn build(&self, source: &str, folder: &Path, expected: Duration) -> Result<Built, String> {
        self.run(source, folder, expected * PATIENCE).map_err(|error| format!("`{}` failed: {error}", self.0.join(" ")))
    }

    fn run(&self, source: &str, folder: &Path, limit: Duration) -> io::Result<Built> {
        let [input, output, log] = ["entry.c", "entry.so", "log"].map(|name| folder.join(name));
        fs::write(&input, source)?;
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]).args(FLAGS).arg(&input).arg("-o").arg(&output).arg("-lm").env("TMPDIR", folder);
        // It may outlive this process, so it must hold none of the pipes that others wait on.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let (mut child, start) = (command.spawn()?, Instant::now());
        let status = loop {
            match child.try_wait()? {
                Some(status) => break status,
                None if start.elapsed() < limit => std::thread::sleep(Duration::from_millis(5)),
                None => {
                    stop(&mut child);
                    return Err(io::Error::other(format!("it did not end in {} s", limit.as_secs())));
                }
            }
        };
        if !status.success() {
            let log = String::from_utf8_lossy(&fs::read(log)?).into_owned();
            let first = log.lines().find(|line| line.contains("error"));
            return Err(io::Error::other(first.map_or(status.to_string(), |line| line.chars().take(300).collect())));
        }
        let stack_bytes = stack_bytes(folder).ok_or_else(|| io::Error::other("it does not heed `-fstack-usage`"))?;
        Ok(Built { library: fs::read(output)?, stack_bytes })
    }
}

/// Ends a compiler, with the programs that it started.
fn stop(child: &mut Child) {
    #[cfg(unix)]
    // SAFETY: The call takes no memory. The child has not been waited for, so its number still names its group.
    unsafe {
        libc::killpg(child.id() as libc::pid_t, libc::SIGKILL)
    };
    drop(child.kill().and_then(|()| child.wait()));
}

/// The compiler writes a line for each function, with its name and its bytes, to a file whose name varies.
fn stack_bytes(folder: &Path) -> Option<u64> {
    let mut paths = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
    let report = fs::read_to_string(paths.find(|path| path.extension().is_some_and(|end| end == "su"))?).ok()?;
    report.lines().filter_map(|line| line.rsplit('\t').nth(1)?.parse().ok()).max()
}
