//! The tensor maps that a launch passes to Hopper's copy engine. `fill_slot` in `tiles.cuh` says how they are read.
#![allow(unsafe_code)]

use cudarc::driver::sys::{self, CUtensorMapDataType as DataType};
use kern_opt::tiles::instruction::{TensorMap, panel_columns};
use kern_runtime::Result;

use crate::driver::check;

pub const WORDS: usize = 16;

/// A map whose terms have their values, and which lacks only its array's address.
#[derive(Clone, Copy)]
pub struct Measured {
    pub map: TensorMap,
    pub pitch: u64,
    pub columns: u64,
    /// Whether the GPU reads it.
    pub is_read: bool,
}

impl Measured {
    pub fn encode(&self, address: u64) -> Result<[u64; WORDS]> {
        if !self.is_read {
            return Ok([0; WORDS]);
        }
        let TensorMap { bytes, rows, .. } = self.map;
        let ty = match bytes {
            1 => DataType::CU_TENSOR_MAP_DATA_TYPE_UINT8,
            2 => DataType::CU_TENSOR_MAP_DATA_TYPE_UINT16,
            4 => DataType::CU_TENSOR_MAP_DATA_TYPE_UINT32,
            _ => DataType::CU_TENSOR_MAP_DATA_TYPE_UINT64,
        };
        let pitch = self.pitch * u64::from(bytes);
        let (dims, strides) = ([self.columns, 1 << 30, 1 << 31, (1 << 30) + 1], [pitch, 16, (1 << 34) - pitch]);
        let mut encoded = sys::CUtensorMap { opaque: [0; WORDS] };
        // SAFETY: Each array has an item for each of the four axes, or for all but the first. No memory is touched but the map.
        check(unsafe {
            sys::cuTensorMapEncodeTiled(
                &mut encoded,
                ty,
                4,
                address as *mut _,
                dims.as_ptr(),
                strides.as_ptr(),
                [panel_columns(bytes), rows, 1, 1].as_ptr(),
                [1; 4].as_ptr(),
                sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
                sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
                sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
            )
        })?;
        Ok(encoded.opaque)
    }
}
