//! Any argument text or file is read as an array of any type, or refused. The first two bytes choose how.
#![no_main]

use kern::Scalar;
use kern::data::{DataFile, Format, ReadOptions, Value};

/// Larger arrays, such as `zeros:9999x9999` asks for, would only slow the search.
const MAX_ELEMENTS: u64 = 1 << 16;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [format, scalar, bytes @ ..] = input else { return };
    let options = ReadOptions::default();
    let value = match (Format::ALL.get(usize::from(*format) % (Format::ALL.len() + 1)), str::from_utf8(bytes)) {
        (Some(&format), _) => Value::from_bytes(format, bytes, &options),
        // Text that names a file would be read from the disk.
        (None, Ok(text)) if DataFile::parse(text).is_none() && !text.contains('/') => Value::parse(text, &options),
        (None, _) => return,
    };
    let Ok(value) = value else { return };
    let scalar = Scalar::ALL[usize::from(*scalar) % Scalar::ALL.len()];
    for shape in value.shapes() {
        let is_small = shape.iter().fold(1u64, |count, &length| count.saturating_mul(length)) <= MAX_ELEMENTS;
        if is_small && let Ok(array) = value.clone().into_array(scalar, &shape, &|_| {}) {
            assert_eq!(array.scalar(), scalar);
        }
    }
});
