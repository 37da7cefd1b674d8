//! Compiled code on disk. Any failure here costs a compilation and nothing else.
//!
//! An entry's name is the digest of all that decides its code. It starts with a digest of that name and its own
//! contents, so damage is seen. It appears by a rename, so many processes can share the folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use tempfile::TempDir;

/// Entries are spread over 16 folders, each capped by itself, so that a write never lists the whole cache.
const FOLDER_BYTES: u64 = 32 << 20;
const ABANDONED: Duration = Duration::from_secs(3600);
const EXTENSION: &str = "kerncode";

pub type Key = [u8; 32];

pub struct Cache {
    /// Starts the names of its folders.
    backend: &'static str,
    folder: Option<PathBuf>,
    folder_bytes: u64,
}

pub fn key(parts: &[&[u8]]) -> Key {
    let add = |digest: Sha256, part: &&[u8]| digest.chain_update((part.len() as u64).to_le_bytes()).chain_update(part);
    parts.iter().fold(Sha256::new(), add).finalize().into()
}

impl Cache {
    pub fn from_environment(backend: &'static str) -> Cache {
        let chosen = std::env::var_os("KERN_CACHE_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        Cache { backend, folder: chosen.or_else(|| Some(dirs::cache_dir()?.join("kern"))), folder_bytes: FOLDER_BYTES }
    }

    pub fn get(&self, key: Key) -> Option<Vec<u8>> {
        read(&self.path(key)?, key)
    }

    pub fn put(&self, key: Key, code: &[u8]) {
        drop(self.path(key).map(|path| self.write(&path, key, code)));
    }

    pub fn get_or_make<E>(&self, key: Key, make: impl FnOnce() -> Result<Vec<u8>, E>) -> Result<Vec<u8>, E> {
        self.get(key).map_or_else(|| make().inspect(|code| self.put(key, code)), Ok)
    }

    /// An empty folder to work in. Those that a process leaves behind in the cache are removed by a later call.
    pub fn scratch(&self) -> io::Result<TempDir> {
        let in_cache = |folder: &PathBuf| {
            let parent = folder.join(format!("{}-work", self.backend));
            fs::create_dir_all(&parent)?;
            for entry in parent.read_dir()?.flatten() {
                let age = entry.metadata().and_then(|metadata| metadata.modified()).map(|time| time.elapsed());
                if matches!(age, Ok(Ok(age)) if age > ABANDONED) {
                    let _ = fs::remove_dir_all(entry.path());
                }
            }
            tempfile::tempdir_in(parent)
        };
        self.folder.as_ref().and_then(|folder| in_cache(folder).ok()).map_or_else(tempfile::tempdir, Ok)
    }

    fn path(&self, key: Key) -> Option<PathBuf> {
        let name: String = key.iter().map(|byte| format!("{byte:02x}")).collect();
        Some(
            self.folder.as_ref()?.join(format!("{}-{}", self.backend, &name[..1])).join(name).with_extension(EXTENSION),
        )
    }

    fn write(&self, path: &Path, key: Key, code: &[u8]) -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        evict(folder, self.folder_bytes.saturating_sub(code.len() as u64))?;
        // A file that a killed process leaves behind has the extension too, so it is evicted in its turn.
        let mut file = tempfile::Builder::new().suffix(&format!(".{EXTENSION}")).tempfile_in(folder)?;
        file.write_all(&self::key(&[&key, code]))?;
        file.write_all(code)?;
        file.persist(path)?;
        Ok(())
    }
}

fn read(path: &Path, key: Key) -> Option<Vec<u8>> {
    let bytes = path.is_file().then(|| fs::read(path))?.ok()?;
    let (digest, code) = bytes.split_first_chunk()?;
    (*digest == self::key(&[&key, code])).then(|| {
        let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        code.to_vec()
    })
}

/// Removes the entries that were used longest ago, until the rest take at most `room`.
fn evict(folder: &Path, room: u64) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| {
        let (path, metadata) = (entry.path(), entry.metadata().ok()?);
        (path.extension()? == EXTENSION).then_some((metadata.modified().ok()?, metadata.len(), path))
    };
    let mut entries: Vec<_> = folder.read_dir()?.flatten().filter_map(describe).collect();
    entries.sort();
    let mut total = 0;
    for (_, bytes, path) in entries.into_iter().rev() {
        total += bytes;
        if total > room {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fetch(cache: &Cache, key: Key, fresh: &[u8]) -> Vec<u8> {
        cache.get_or_make(key, || io::Result::Ok(fresh.to_vec())).unwrap()
    }

    fn cache_in(folder: &Path) -> Cache {
        Cache { backend: "test", folder: Some(folder.to_owned()), folder_bytes: 1000 }
    }

    #[test]
    fn a_hit_skips_the_compiler() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(folder.path());
        assert_eq!(fetch(&cache, key(&[b"a", b"b"]), b"first"), b"first");
        assert_eq!(fetch(&cache, key(&[b"a", b"b"]), b"second"), b"first");
        assert_eq!(fetch(&cache, key(&[b"ab", b""]), b"third"), b"third");
    }

    #[test]
    fn a_damaged_entry_is_made_again() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, key, other) = (cache_in(folder.path()), [1; 32], [2; 32]);
        fetch(&cache, key, b"code");
        fetch(&cache, other, b"other");
        let path = cache.path(key).unwrap();
        let whole = fs::read(&path).unwrap();
        let flipped = [&whole[..whole.len() - 1], b"!"].concat();
        for damaged in [&[][..], &whole[..20], &whole[..34], &flipped, &fs::read(cache.path(other).unwrap()).unwrap()] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(fetch(&cache, key, b"again"), b"again");
            assert_eq!(fetch(&cache, key, b"unused"), b"again");
        }
    }

    #[test]
    fn an_unusable_folder_costs_only_a_compilation() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(fetch(&cache_in(file.path()), [1; 32], b"code"), b"code");
    }

    #[test]
    fn the_oldest_entries_make_room_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(folder.path());
        let notes = cache.path([0; 32]).unwrap().with_file_name("notes.txt");
        for i in 0..6 {
            fetch(&cache, [i; 32], &[i; 400]);
            let used = SystemTime::UNIX_EPOCH + Duration::from_secs(i.into());
            File::open(cache.path([i; 32]).unwrap()).unwrap().set_modified(used).unwrap();
            fs::write(&notes, [0; 2000]).unwrap();
        }
        let kept: Vec<_> = (0..6).filter(|&i| cache.path([i; 32]).unwrap().exists()).collect();
        assert_eq!(kept, [4, 5]);
        assert!(notes.exists());
    }

    #[test]
    fn only_abandoned_work_is_swept_away() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(folder.path());
        let [old, busy] = [(); 2].map(|()| cache.scratch().unwrap().keep());
        File::open(&old).unwrap().set_modified(SystemTime::now() - 2 * ABANDONED).unwrap();
        cache.scratch().unwrap();
        assert_eq!((old.exists(), busy.exists()), (false, true));
    }

    #[test]
    fn many_writers_share_one_folder() {
        let folder = tempfile::tempdir().unwrap();
        let cache = cache_in(folder.path());
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    (0..40).for_each(|i| assert_eq!(fetch(&cache, [i % 5; 32], &[i % 5; 300]), [i % 5; 300]))
                });
            }
        });
    }
}
