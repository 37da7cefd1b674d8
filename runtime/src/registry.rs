//! The back ends that a program knows, by name.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Backend, Error, Result};

/// Back ends, in the order in which `auto` prefers them. Clones remember each other's warnings.
#[derive(Clone)]
pub struct Registry {
    entries: Vec<Entry>,
    warn: Arc<dyn Fn(&str) + Send + Sync>,
}

#[derive(Clone)]
struct Entry {
    backend: Arc<dyn Backend>,
    warned: Arc<AtomicBool>,
}

impl Registry {
    /// The name that picks the first back end that works.
    pub const AUTO: &str = "auto";

    pub fn empty() -> Registry {
        let warn = |message: &str| drop(writeln!(std::io::stderr(), "warning: {message}"));
        Registry { entries: Vec::new(), warn: Arc::new(warn) }
    }

    /// Adds a back end after the others. A taken name is refused.
    pub fn register(&mut self, backend: impl Backend + 'static) -> Result<()> {
        let name = backend.name();
        if name == Self::AUTO || self.backends().any(|known| known.name() == name) {
            return Err(Error::usage(format!("the back end name `{name}` is taken")));
        }
        self.entries.push(Entry { backend: Arc::new(backend), warned: Arc::default() });
        Ok(())
    }

    /// Sends warnings to `warn` instead of standard error.
    pub fn on_warning(&mut self, warn: impl Fn(&str) + Send + Sync + 'static) {
        self.warn = Arc::new(warn);
    }

    pub fn backends(&self) -> impl Iterator<Item = &Arc<dyn Backend>> {
        self.entries.iter().map(|entry| &entry.backend)
    }

    /// The back end of this name, whether it can run here or not.
    pub fn named(&self, name: &str) -> Result<&Arc<dyn Backend>> {
        let Some(Entry { backend, warned }) = self.entries.iter().find(|entry| entry.backend.name() == name) else {
            let known: Vec<_> = self.backends().map(|backend| format!("`{}`", backend.name())).collect();
            return Err(Error::usage(format!(
                "there is no back end `{name}`; the known ones are {}",
                known.join(", ")
            )));
        };
        if backend.experimental() && !warned.swap(true, Ordering::Relaxed) {
            (self.warn)(&format!("the back end `{name}` is experimental"));
        }
        Ok(backend)
    }

    /// The back end to run on: the one of this name, which must be available, or the first that works for `auto`.
    pub fn select(&self, name: &str) -> Result<&Arc<dyn Backend>> {
        if name == Self::AUTO {
            let working = self.backends().find(|backend| !backend.experimental() && backend.availability().is_ok());
            return working.ok_or_else(|| Error::Unavailable("no back end can run here".to_owned()));
        }
        let backend = self.named(name)?;
        match backend.availability() {
            Ok(_) => Ok(backend),
            Err(why) => Err(Error::Unavailable(format!("the back end `{name}` is unavailable: {why}"))),
        }
    }

    /// The first back end, experimental ones aside, for arrays on a device or for arrays on the host.
    pub fn for_arrays(&self, on_device: bool) -> Result<&Arc<dyn Backend>> {
        let place = if on_device { "a device" } else { "the host" };
        let found =
            self.backends().find(|backend| !backend.experimental() && backend.device_memory().is_some() == on_device);
        found.ok_or_else(|| Error::Unavailable(format!("no back end takes arrays on {place}")))
    }

    /// Each name that a kernel's signature may not take, with the back end that reserves it. All reserve `backend`,
    /// so it comes with an empty name.
    pub fn reserved_names(&self) -> Vec<(String, String)> {
        let options = self.backends().flat_map(|backend| {
            backend.launch_options().iter().map(|option| (option.name.to_owned(), backend.name().to_owned()))
        });
        [("backend".to_owned(), String::new())].into_iter().chain(options).collect()
    }
}
