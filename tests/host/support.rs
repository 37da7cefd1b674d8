//! A scratch folder in which to run `kern`.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

pub const KERN: &str = env!("CARGO_BIN_EXE_kern");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub const SAXPY: &str = "kernel saxpy(a: f32, x: f32[n], y: mut f32[n]) threads(n) {
    let i = tid();
    y[i] = a * x[i] + y[i];
}
";

pub struct Folder(tempfile::TempDir);

pub struct Done {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// The names and contents of the files in a subfolder, hidden ones too.
    pub fn files(&self, folder: &str) -> Vec<(String, Vec<u8>)> {
        let entries = self.path(folder).read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file());
        let mut files: Vec<_> = entries
            .map(|entry| (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap()))
            .collect();
        files.sort();
        files
    }

    /// A shell command in this folder, with the `kern` under test first on its path.
    pub fn command(&self, line: &str) -> Command {
        let path = format!("{}:{}", Path::new(KERN).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(self.0.path()).env("PATH", path);
        command.env_remove("KERN_OPT").env_remove("KERN_ENTRY");
        command
    }

    pub fn sh(&self, line: &str) -> Done {
        self.command(line).output().unwrap().into()
    }

    /// Runs `kern WORDS`, which must succeed.
    #[track_caller]
    pub fn kern(&self, words: &str) -> Done {
        self.sh(&format!("kern {words}")).exits(0)
    }

    /// Runs `kern WORDS`, which must exit with `code` and say all of `says` on standard error.
    #[track_caller]
    pub fn refuses(&self, words: &str, code: i32, says: &[&str]) {
        let done = self.sh(&format!("kern {words}")).exits(code);
        says.iter().for_each(|text| assert!(done.err.contains(text), "`{words}` does not say {text:?}:\n{}", done.err));
    }
}

impl From<Output> for Done {
    fn from(output: Output) -> Done {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Done { code: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
    }
}

impl Done {
    #[track_caller]
    pub fn exits(self, code: i32) -> Done {
        assert_eq!(self.code, Some(code), "\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {}", self.out))
    }
}

/// Numbers that are the same in every run.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 ^ (self.0 >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_right(32)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.bits() % bound as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }
}
