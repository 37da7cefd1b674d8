//! A kernel that was exported, compiled by `cc` and loaded again.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::process::Command;
use std::sync::Arc;

use kern_ir::{FaultKind, Kernel, ParamKind};
use kern_runtime::{Backend, Error, Export, ExportedKernel, Fault, Problem, Result, c};

use crate::execute::Ready;

pub struct Exported {
    kernel: Arc<Kernel>,
    library: libloading::Library,
}

fn internal(error: impl ToString) -> Error {
    Error::Internal(error.to_string())
}

impl Exported {
    pub fn new(kernel: &Arc<Kernel>, backend: &dyn Backend) -> Result<Exported> {
        let kernels = vec![ExportedKernel { kernel: kernel.clone(), base: "tested".to_owned() }];
        let package = backend.export(&Export { prefix: "module".to_owned(), kernels, ..Export::default() })?;
        let signature = &kernel.signature;
        let params = signature.params.iter().enumerate().map(|(i, param)| match param.kind {
            ParamKind::Value { .. } if param.element.shape.is_empty() => {
                format!("*({}*)p[{i}], ", c::scalar_type(param.element.scalar))
            }
            _ => format!("p[{i}], "),
        });
        let arguments: String = params.chain((0..signature.dims.len()).map(|i| format!("d[{i}], "))).collect();
        let call = format!("\nint call(void** p, const int64_t* d) {{ return tested_cpu_launch({arguments}1); }}\n");
        let folder = tempfile::tempdir().map_err(internal)?;
        let mut cc = Command::new("cc");
        cc.current_dir(folder.path()).args(["-shared", "-fPIC", "-pthread", "-o", "module.so"]);
        for mut file in package.files {
            if file.name.ends_with(".c") {
                file.bytes.extend(call.bytes());
            }
            std::fs::write(folder.path().join(&file.name), file.bytes).map_err(internal)?;
            cc.arg(file.name);
        }
        let output = cc.arg("-lm").output().map_err(internal)?;
        if !output.status.success() {
            return Err(internal(String::from_utf8_lossy(&output.stderr)));
        }
        // SAFETY: The library runs nothing when it is loaded.
        let library = unsafe { libloading::Library::new(folder.path().join("module.so")) }.map_err(internal)?;
        Ok(Exported { kernel: kernel.clone(), library })
    }

    pub fn run(&self, ready: &Ready) -> Result<()> {
        let plan = ready.plan();
        let bytes = |param| -> Vec<u8> {
            let scalars = plan.value(param).iter();
            scalars.flat_map(|scalar| scalar.bits.to_le_bytes().into_iter().take(scalar.ty.bytes() as usize)).collect()
        };
        let params = 0..self.kernel.signature.params.len();
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let values: Vec<Vec<u64>> = params.map(|param| bytes(param).chunks(8).map(word).collect()).collect();
        let address = |(param, value): (usize, &Vec<u64>)| {
            if value.is_empty() { plan.address(param) } else { value.as_ptr() as u64 }
        };
        let addresses: Vec<_> = values.iter().enumerate().map(address).collect();
        // SAFETY: The functions have these types, and a ready launch's arrays are valid.
        unsafe {
            let call = self.library.get::<extern "C" fn(*const u64, *const i64) -> i32>(b"call").map_err(internal)?;
            let error =
                self.library.get::<extern "C" fn() -> *const c_char>(b"module_cpu_last_error").map_err(internal)?;
            let message = || CStr::from_ptr(error()).to_string_lossy();
            match call(addresses.as_ptr(), plan.dims().as_ptr()) {
                0 => Ok(()),
                3 => Err(Fault::new(&self.kernel, Problem::Check(FaultKind::Assert), message()).into()),
                _ => Err(internal(message())),
            }
        }
    }
}
