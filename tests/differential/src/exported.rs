//! A kernel that was exported, compiled by `cc` and loaded again.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::process::Command;
use std::sync::Arc;

use kern_ir::interface::{Declared, Type};
use kern_ir::{FaultKind, Kernel, ParamKind};
use kern_runtime::{Backend, Error, Export, ExportedKernel, Fault, Plan, Problem, Result, c};

use crate::execute::Ready;

pub struct Exported {
    kernel: Arc<Kernel>,
    library: libloading::Library,
}

fn internal(error: impl ToString) -> Error {
    Error::Internal(error.to_string())
}

/// A value as C lays it out, in words. A struct holds no struct.
fn in_c(plan: &Plan, param: &Declared) -> Vec<u64> {
    let mut bytes = Vec::new();
    let mut push = |bits: u64, size: u32| {
        bytes.resize(bytes.len().next_multiple_of(size as usize), 0);
        bytes.extend(&bits.to_le_bytes()[..size as usize]);
    };
    for part in param.parts.clone() {
        match plan.signature().params[part].kind {
            ParamKind::Array { .. } => push(plan.address(part), 8),
            ParamKind::Value { .. } => plan.value(part).iter().for_each(|scalar| push(scalar.bits, scalar.ty.bytes())),
        }
    }
    plan.dims()[param.dims.clone()].iter().for_each(|dim| push(*dim as u64, 8));
    bytes.chunks(8).map(|word| word.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))).collect()
}

impl Exported {
    pub fn new(kernel: &Arc<Kernel>, backend: &dyn Backend) -> Result<Exported> {
        let kernels = vec![ExportedKernel { kernel: kernel.clone(), base: "tested".to_owned() }];
        let package = backend.export(&Export { prefix: "module".to_owned(), kernels, ..Export::default() })?;
        let signature = &kernel.signature;
        let interface = signature.interface();
        let params = interface.params.iter().enumerate().map(|(i, param)| match param.ty {
            Type::Scalar(_) | Type::Float8(_) if !interface.parts[param.parts.start].is_optional => {
                format!("*({}*)p[{i}], ", c::scalar_type(param.ty.widest()))
            }
            _ => format!("p[{i}], "),
        });
        let arguments: String = params.chain((0..interface.own_dims).map(|i| format!("d[{i}], "))).collect();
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
        let params = &plan.program().interface().params;
        let values: Vec<_> = params.iter().map(|param| in_c(plan, param)).collect();
        let address = |(param, value): (&Declared, &Vec<u64>)| match param.ty {
            _ if !plan.program().is_passed(param.parts.start) => 0,
            Type::Memory { .. } => plan.address(param.parts.start),
            _ => value.as_ptr() as u64,
        };
        let addresses: Vec<_> = params.iter().zip(&values).map(address).collect();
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
