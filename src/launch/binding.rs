//! What one flat parameter gets: a value, borrowed memory, a dense copy of that, or a new output.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::sync::Arc;

use kern_ir::interface::Type;
use kern_ir::{Constant, ParamKind, Scalar};
use kern_runtime::host::{self, HostProgram};
use kern_runtime::{self as runtime, Argument, Location, PlainFloats};

use super::about;
use crate::argument::{Data, Memory};
use crate::array::constant;
use crate::{Arg, Array, Device, DeviceArray, Result};

#[derive(Default)]
pub struct Binding<'a> {
    arg: Option<Arg<'a>>,
    value: Option<Vec<Constant>>,
    array: Option<Passed>,
    /// An allocated output, or the copy of `arg`.
    owned: Option<DeviceArray>,
}

/// An array as the kernel gets it.
struct Passed {
    address: u64,
    scalar: Scalar,
    shape: Vec<u64>,
    /// In bytes. There are none if it is dense.
    strides: Vec<i64>,
    writable: bool,
    location: Location,
}

impl Memory {
    /// Its bytes, after the work queued so far.
    fn read(&self) -> Result<Cow<'_, [u8]>> {
        let on_device = self.home.as_ref().and_then(|(_, device)| Some((device, device.backend().device_memory()?)));
        let Some((device, memory)) = on_device else {
            // SAFETY: Its argument borrows these bytes, and no launch is running on them.
            return Ok(unsafe { std::slice::from_raw_parts(self.address as *const u8, self.bytes as usize) }.into());
        };
        let mut bytes = vec![0; self.bytes as usize];
        // SAFETY: As above.
        unsafe { memory.download(self.address, &mut bytes, &device.context()) }.map(|()| bytes.into())
    }

    /// It is writable.
    fn update(&self, change: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
        let on_device = self.home.as_ref().and_then(|(_, device)| Some((device, device.backend().device_memory()?)));
        let Some((device, memory)) = on_device else {
            // SAFETY: Its argument borrows these bytes for writing, and the views of them take turns.
            return change(unsafe { std::slice::from_raw_parts_mut(self.address as *mut u8, self.bytes as usize) });
        };
        let mut bytes = self.read()?.into_owned();
        change(&mut bytes)?;
        // SAFETY: As above.
        unsafe { memory.upload(&bytes, self.address, &device.context()) }
    }
}

/// The argument's items side by side.
fn gather<'m>(arg: &Arg, memory: &'m Memory) -> Result<Cow<'m, [u8]>> {
    let (all, size) = (memory.read()?, arg.item_bytes() as usize);
    let Some(view) = &arg.view else { return Ok(all) };
    let mut dense = Array::zeros(Scalar::U8, &[&view.shape[..], &[size as u64]].concat())?;
    let items = dense.bytes_mut().chunks_exact_mut(size.max(1)).zip(view.places());
    items.for_each(|(item, place)| item.copy_from_slice(&all[place * size..][..size]));
    Ok(dense.bytes().to_vec().into())
}

/// Why an argument is not of the structs or 8-bit floats that a parameter has. The plan checks all else.
fn type_problem(arg: &Arg, element: &Type) -> Option<String> {
    match (arg.struct_bytes, &arg.holds, element.leaf()) {
        (Some(bytes), _, record @ Type::Struct(_)) if bytes == record.bytes() => None,
        (Some(bytes), _, record @ Type::Struct(_)) => {
            Some(format!("got structs of {bytes} bytes, and not of {}", record.bytes()))
        }
        (Some(_), ..) => Some("got structs".to_owned()),
        (None, Some(own), wanted) if own.lies_as(wanted) && own.widest() == arg.scalar => None,
        (None, Some(own), wanted) if wanted.uniform().as_ref() == Some(own) => None,
        (None, Some(own), _) => Some(format!("got `{own}`")),
        (None, None, record) => record.uniform().is_none().then(|| format!("got an array of `{}`", arg.scalar)),
    }
}

impl<'a> Binding<'a> {
    pub fn new(program: &HostProgram, index: usize, arg: Arg<'a>, device: &Device) -> Result<Binding<'a>> {
        let (param, element) = (&program.signature().params[index], &program.interface().parts[index].ty);
        let refuse = |problem: &str| Err(program.refuse(index, problem));
        if let (Some(view), Data::Memory(memory)) = (&arg.view, &arg.data) {
            let len = memory.bytes.checked_div(arg.item_bytes()).unwrap_or(0);
            view.check(len).map_err(|error| about(&param.name, error))?;
        }
        if let Some(problem) = type_problem(&arg, element) {
            return refuse(&problem);
        }
        if matches!(param.kind, ParamKind::Value { .. }) {
            program.check_value_shape(index, &arg.shape)?;
            let scalars = match &arg.data {
                Data::Value(value) => vec![*value],
                Data::Memory(Memory { home: Some(_), .. }) => return refuse("got an array on a device"),
                Data::Memory(memory) => {
                    let bytes = gather(&arg, memory)?;
                    bytes.chunks_exact(arg.scalar.bytes() as usize).map(|bytes| constant(arg.scalar, bytes)).collect()
                }
            };
            let to = param.element.scalar;
            let value = scalars.into_iter().map(|from| if from.ty.widens_to(to) { from.cast(to) } else { from });
            return Ok(Binding {
                value: Some(PlainFloats::around(|| value.collect())),
                arg: Some(arg),
                ..Binding::default()
            });
        }
        let (Data::Memory(memory), location) = (&arg.data, device.location()?) else {
            return refuse("got one number, not an array");
        };
        if let Some((at, own)) = &memory.home
            && (*at != location || location != Location::Host && !Arc::ptr_eq(own.backend(), device.backend()))
        {
            let (from, to) = (own.backend().name(), device.backend().name());
            return refuse(&format!("it is on {at} of `{from}`, and the launch is on {location} of `{to}`"));
        }
        let (size, writable) = (arg.item_bytes(), memory.writable);
        let (offset, strides) = arg.view.as_ref().map_or((0, &[][..]), |view| (view.offset, &view.strides));
        let address = memory.address.wrapping_add(offset.wrapping_mul(size));
        let strides = strides.iter().map(|stride| stride.wrapping_mul(size as i64)).collect();
        let mut array = Passed { address, scalar: arg.scalar, shape: arg.shape.clone(), strides, writable, location };
        if arg.struct_bytes.is_some() {
            array.scalar = element.widest();
            array.strides.extend(arg.view.as_ref().map(|_| i64::from(array.scalar.bytes())));
            array.shape.push(size / u64::from(array.scalar.bytes()));
        }
        Ok(Binding { arg: Some(arg), array: Some(array), ..Binding::default() })
    }

    pub fn output(mut array: DeviceArray, element: &Type) -> Binding<'a> {
        array.holds = Some(element.leaf().clone()).filter(|leaf| !matches!(leaf, Type::Scalar(_)));
        let mut binding = Binding::default();
        binding.own(array, true);
        binding
    }

    fn own(&mut self, mut array: DeviceArray, writable: bool) {
        let ((address, location), shape) = (array.place_mut(), array.shape().to_vec());
        self.array = Some(Passed { address, scalar: array.scalar(), shape, strides: Vec::new(), writable, location });
        self.owned = Some(array);
    }

    fn memory(&self) -> Option<(&Arg<'a>, &Memory)> {
        let arg = self.arg.as_ref().filter(|_| self.array.is_some())?;
        if let Data::Memory(memory) = &arg.data { Some((arg, memory)) } else { None }
    }

    pub fn is_given(&self) -> bool {
        self.arg.is_some()
    }

    /// Whether the kernel gets a slice of the caller's, as it is.
    pub fn is_borrowed(&self) -> bool {
        self.owned.is_none() && self.is_transient()
    }

    /// Whether it is an array that may be gone before a queued launch ends.
    pub fn is_transient(&self) -> bool {
        self.array.is_some() && self.memory().is_none_or(|(_, memory)| memory.home.is_none())
    }

    /// Gives the kernel a dense copy in the device's memory.
    pub fn copy(&mut self, device: &Device) -> Result<()> {
        if let (Some((arg, memory)), Some(&Passed { scalar, ref shape, writable, .. })) =
            (self.memory(), self.array.as_ref())
        {
            let copy = device.upload_bytes(scalar, shape, &gather(arg, memory)?)?;
            self.own(copy, writable);
        }
        Ok(())
    }

    pub fn view(&self) -> Option<host::View<'_>> {
        let Argument::Array(array) = self.argument() else { return None };
        let is_uploaded = array.location != Location::Host && self.is_borrowed() && !self.strides().is_empty();
        Some(host::View::new(array, self.strides(), is_uploaded.then_some("it is on the host")))
    }

    pub fn strides(&self) -> &[i64] {
        self.array.as_ref().map_or(&[], |array| &array.strides)
    }

    pub fn argument(&self) -> Argument<'_> {
        match (&self.value, &self.array) {
            (Some(value), _) => Argument::Value(value),
            (None, &Some(Passed { address, scalar, ref shape, writable, location, .. })) => {
                Argument::Array(runtime::Array { address, scalar, shape, writable, location })
            }
            (None, None) => Argument::Absent,
        }
    }

    /// Gives an output that was allocated, and takes a copy that `is_written` back to its array.
    pub fn finish(mut self, is_written: bool) -> Result<Option<Array>> {
        match (self.owned.take(), self.memory()) {
            (Some(output), None) => {
                let holds = output.holds.clone();
                let mut array = output.into_array()?;
                array.holds = holds;
                return Ok(Some(array));
            }
            (Some(copy), Some((arg, memory))) if is_written && memory.writable => memory.update(|all| {
                let (Some(view), size) = (&arg.view, arg.item_bytes() as usize) else { return copy.copy_to(all) };
                let dense = copy.into_array()?;
                let items = dense.bytes().chunks_exact(size.max(1)).zip(view.places());
                items.for_each(|(item, place)| all[place * size..][..size].copy_from_slice(item));
                Ok(())
            })?,
            _ => {}
        }
        Ok(None)
    }
}
