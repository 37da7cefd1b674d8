//! A back end with its launch options, and arrays in its memory.
#![allow(unsafe_code)]

use std::fmt;
use std::sync::Arc;

use kern_ir::Scalar;
use kern_ir::interface::Type;
use kern_runtime::{Backend, Context, Location, shape_text};

use crate::array::{check_len, size_of_array};
use crate::{Array, Compiler, Element, Error, Result};

/// Where launches run: a back end, with its launch options.
///
/// Arrays that are uploaded to it stay there between launches. The same code serves a back end on the host.
///
/// ```
/// let module = kern::compile("kernel bump(x: mut i32[n]) threads(n) { x[tid()] += 1; }")?;
/// let (bump, device) = (module.kernel("bump")?, kern::Device::open("auto")?);
/// let mut x = device.upload(&[0, 10, 20], &[3])?;
/// for _ in 0..5 {
///     bump.launch().arg("x", &mut x).queue()?;
/// }
/// assert_eq!(x.download()?.as_slice::<i32>()?, [5, 15, 25]);
/// # Ok::<(), kern::Error>(())
/// ```
#[derive(Clone)]
pub struct Device {
    backend: Arc<dyn Backend>,
    options: Vec<(&'static str, u64)>,
}

/// An array in a [`Device`]'s memory.
pub struct DeviceArray {
    device: Device,
    scalar: Scalar,
    /// As that of an [`Array`].
    pub(crate) holds: Option<Type>,
    shape: Vec<u64>,
    memory: Memory,
}

enum Memory {
    Host(Array),
    Device { address: u64, number: u32 },
}

impl Device {
    pub(crate) fn new(backend: Arc<dyn Backend>) -> Device {
        Device { backend, options: Vec::new() }
    }

    /// One of Kern's own back ends, or `auto`. [`Compiler::device`] knows the added ones too.
    pub fn open(backend: &str) -> Result<Device> {
        Compiler::new().device(backend)
    }

    /// Sets one of the back end's launch options, such as `workers`. A handle, such as `stream`, may only be 0.
    pub fn option(self, name: &str, value: u64) -> Result<Device> {
        if value != 0 && self.backend.launch_options().iter().any(|option| option.name == name && option.is_handle) {
            return Err(Error::usage(format!("`{name}` is a handle, so it is set by `Device::handle`")));
        }
        // SAFETY: It is no handle, or is the default one.
        unsafe { self.handle(name, value) }
    }

    /// Sets a launch option that is a handle, such as a CUDA `stream`.
    ///
    /// # Safety
    /// The handle stays valid while this device, its clones and their arrays live.
    pub unsafe fn handle(mut self, name: &str, value: u64) -> Result<Device> {
        let known = self.backend.launch_options();
        let Some(option) = known.iter().find(|option| option.name == name) else {
            let names: Vec<_> = known.iter().map(|option| format!("`{}`", option.name)).collect();
            let has = if names.is_empty() { "none".to_owned() } else { names.join(" and ") };
            let backend = self.backend.name();
            return Err(Error::usage(format!("the back end `{backend}` has no launch option `{name}`; it has {has}")));
        };
        self.options.retain(|&(set, _)| set != name);
        self.options.push((option.name, value));
        Ok(self)
    }

    pub fn backend(&self) -> &Arc<dyn Backend> {
        &self.backend
    }

    pub fn upload<T: Element>(&self, items: &[T], shape: &[u64]) -> Result<DeviceArray> {
        check_len(items.len(), shape)?;
        self.upload_bytes(T::SCALAR, shape, bytemuck::cast_slice(items))
    }

    pub fn upload_array(&self, array: &Array) -> Result<DeviceArray> {
        let mut copy = self.upload_bytes(array.scalar(), array.shape(), array.bytes())?;
        copy.holds.clone_from(&array.holds);
        Ok(copy)
    }

    pub fn zeros(&self, scalar: Scalar, shape: &[u64]) -> Result<DeviceArray> {
        let zeros = Array::zeros(scalar, shape)?;
        match self.backend.device_memory() {
            Some(_) => self.upload_array(&zeros),
            None => Ok(DeviceArray {
                device: self.clone(),
                scalar,
                holds: None,
                shape: shape.to_vec(),
                memory: Memory::Host(zeros),
            }),
        }
    }

    /// Waits for the [queued](crate::Launch::queue) launches, and reports their fault.
    pub fn synchronize(&self) -> Result<()> {
        self.backend.device_memory().map_or(Ok(()), |memory| memory.synchronize(&self.context()))
    }

    pub(crate) fn peak_speed(&self) -> Option<f64> {
        self.backend.device_memory()?.peak_speed(&self.context())
    }

    pub(crate) fn context(&self) -> Context<'_> {
        Context { options: &self.options, ..Context::default() }
    }

    /// Where this device's kernels need their arrays.
    pub(crate) fn location(&self) -> Result<Location> {
        self.backend
            .device_memory()
            .map_or(Ok(Location::Host), |memory| memory.device(&self.context()).map(Location::Device))
    }

    pub(crate) fn upload_bytes(&self, scalar: Scalar, shape: &[u64], bytes: &[u8]) -> Result<DeviceArray> {
        let Some(memory) = self.backend.device_memory() else {
            let mut array = self.zeros(scalar, shape)?;
            if let Memory::Host(host) = &mut array.memory {
                host.bytes_mut().copy_from_slice(bytes);
            }
            return Ok(array);
        };
        let context = self.context();
        let (number, address) = (memory.device(&context)?, memory.allocate(bytes.len(), &context)?);
        let array = DeviceArray {
            device: self.clone(),
            scalar,
            holds: None,
            shape: shape.to_vec(),
            memory: Memory::Device { address, number },
        };
        // SAFETY: Exactly these bytes were allocated just now.
        unsafe { memory.upload(bytes, address, &context) }.map(|()| array)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Device").field(&self.backend.name()).field(&self.options).finish()
    }
}

impl DeviceArray {
    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// Waits for the queued launches, reports their fault, and copies the array to the host.
    pub fn download(&self) -> Result<Array> {
        self.device.synchronize()?;
        let mut array = Array::zeros(self.scalar, &self.shape)?;
        self.copy_to(array.bytes_mut())?;
        array.holds.clone_from(&self.holds);
        Ok(array)
    }

    /// The array on the host, without a copy if it is there.
    pub(crate) fn into_array(mut self) -> Result<Array> {
        match &mut self.memory {
            Memory::Host(array) => Ok(std::mem::replace(array, Array::zeros(self.scalar, &[0])?)),
            Memory::Device { .. } => self.download(),
        }
    }

    pub(crate) fn copy_to(&self, bytes: &mut [u8]) -> Result<()> {
        assert_eq!(bytes.len(), size_of_array(self.scalar, &self.shape)?);
        match (&self.memory, self.device.backend.device_memory()) {
            (Memory::Host(array), _) => bytes.copy_from_slice(array.bytes()),
            // SAFETY: The allocation has as many bytes as were just checked.
            (Memory::Device { address, .. }, Some(memory)) => unsafe {
                memory.download(*address, bytes, &self.device.context())?
            },
            (Memory::Device { .. }, None) => return Err(Error::Internal("a back end lost its memory".to_owned())),
        }
        Ok(())
    }

    /// The address for reading, and where it is.
    pub(crate) fn place(&self) -> (u64, Location) {
        match &self.memory {
            Memory::Host(array) => (array.bytes().as_ptr() as u64, Location::Host),
            Memory::Device { address, number } => (*address, Location::Device(*number)),
        }
    }

    /// The same for writing.
    pub(crate) fn place_mut(&mut self) -> (u64, Location) {
        match &mut self.memory {
            Memory::Host(array) => (array.bytes_mut().as_mut_ptr() as u64, Location::Host),
            Memory::Device { .. } => self.place(),
        }
    }
}

impl Drop for DeviceArray {
    fn drop(&mut self) {
        if let (Memory::Device { address, number }, Some(memory)) = (&self.memory, self.device.backend.device_memory())
        {
            // SAFETY: This array alone owns the allocation.
            unsafe { memory.free(*address, *number) }
        }
    }
}

impl fmt::Debug for DeviceArray {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{} on {:?}", self.scalar, shape_text(&self.shape), self.device)
    }
}
