//! One entry on its way to a device: optimised, then emitted, compiled and loaded as launches need it.

use std::sync::{Mutex, OnceLock, PoisonError};

use kern_ir::Form;
use kern_opt::Entry;
use kern_opt::tiles::instruction::TensorMap;
use kern_runtime::{Calls, Error, Plan, Result, with_deep_stack};

use crate::device::{self, Device};
use crate::driver::{Attribute, Function};
use crate::entry::{GpuEntry, too_much_shared};
use crate::tensor_map::Measured;
use crate::{arch, emit, mailbox};

/// Only its guard is needed until a launch takes it.
pub struct Prepared {
    pub gpu: GpuEntry,
    pub arch: u32,
    emitted: OnceLock<emit::Function>,
    /// One for each chain of calls that has launched it.
    tags: Mutex<Vec<(Calls, u64)>>,
    /// For each device.
    loaded: OnceLock<Vec<OnceLock<Function>>>,
}

impl Prepared {
    pub fn new(gpu: GpuEntry, arch: u32) -> Prepared {
        Prepared { gpu, arch, emitted: OnceLock::new(), tags: Mutex::default(), loaded: OnceLock::new() }
    }

    fn symbol(&self) -> String {
        format!("kern_{}_{}", self.gpu.entry.kernel.signature.key, self.gpu.entry.tier.name())
    }

    pub fn emitted(&self) -> &emit::Function {
        let Entry { kernel, resident_blocks, .. } = &self.gpu.entry;
        self.emitted.get_or_init(|| with_deep_stack(|| emit::function(kernel, *resident_blocks, &self.symbol())))
    }

    fn source(&self) -> String {
        // With this a wrong barrier stops the kernel, where it would hang the GPU.
        let bounds =
            self.emitted().has_instructions && std::env::var_os("KERN_BOUND_WAITS").is_some_and(|it| it == "1");
        let text = &self.emitted().text;
        format!("{}{}{text}", if bounds { "#define KERN_BOUND_WAITS\n" } else { "" }, emit::prelude(text))
    }

    pub fn tensor_maps(&self, plan: &Plan) -> Vec<Measured> {
        let measure = |&map: &TensorMap| {
            let terms = plan.evaluate(&self.gpu.entry.kernel.signature.formulas);
            let [pitch, columns] = [map.pitch, map.columns].map(|term| terms.get(term).unwrap_or(0) as u64);
            Measured { map, pitch, columns, is_read: self.arch == arch::HOPPER }
        };
        self.emitted().tensor_maps.iter().map(measure).collect()
    }

    pub fn function(&self, device: &Device) -> Result<Function> {
        let count = device::count()?;
        let slot = &self.loaded.get_or_init(|| vec![OnceLock::new(); count])[device.number as usize];
        if let Some(&function) = slot.get() {
            return Ok(function);
        }
        let needed = self.emitted().dynamic_shared_bytes;
        let most = device.gpu.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        if needed > most {
            let Entry { kernel, spread, .. } = &self.gpu.entry;
            return Err(Error::Usage(too_much_shared(kernel, spread.as_ref(), &device.gpu.name()?, most)));
        }
        let function = device.load(&self.source(), &self.symbol(), needed)?;
        Ok(*slot.get_or_init(|| function))
    }

    /// What its faults name it by, if it can have any. `form` is that of the kernel as it was written.
    pub fn tag(&self, form: &Form) -> Option<u64> {
        self.emitted().can_fault.then(|| {
            let (calls, mut tags) = (Calls::current(), self.tags.lock().unwrap_or_else(PoisonError::into_inner));
            tags.iter().find(|(known, _)| *known == calls).map(|(_, tag)| *tag).unwrap_or_else(|| {
                let tag = mailbox::tag(&self.gpu.entry.kernel, form, calls.clone());
                tags.push((calls, tag));
                tag
            })
        })
    }
}
