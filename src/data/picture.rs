//! PNG pictures, as `u8[h, w]` or `u8[h, w, c]`.

use std::io::{self, BufRead, Seek, Write};

use kern_ir::{Constant, Scalar};
use kern_runtime::shape_text;
use png::{BitDepth, ColorType};

use super::{as_io, invalid};
use crate::{Array, Error, Result};

/// Decoded pixels: `u8` or `u16`, in the shape `[h, w, c]`.
#[derive(Clone, Debug)]
pub(super) struct Picture(Array);

pub(super) fn read(from: impl BufRead + Seek) -> io::Result<Picture> {
    let damaged = |error| match error {
        png::DecodingError::IoError(error) => error,
        error => invalid(format!("it is no whole PNG picture ({})", error.to_string().trim_end_matches('.'))),
    };
    let mut decoder = png::Decoder::new(from);
    decoder.set_transformations(png::Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let mut reader = decoder.read_info().map_err(damaged)?;
    let ((width, height), (colour, depth)) = (reader.info().size(), reader.output_color_type());
    let scalar = if depth == BitDepth::Sixteen { Scalar::U16 } else { Scalar::U8 };
    let mut pixels = Array::zeros(scalar, &[height.into(), width.into(), colour.samples() as u64]).map_err(as_io)?;
    reader.next_frame(pixels.bytes_mut()).map_err(damaged)?;
    if scalar == Scalar::U16 {
        pixels.bytes_mut().chunks_exact_mut(2).for_each(<[u8]>::reverse);
    }
    Ok(Picture(pixels))
}

impl Picture {
    pub(super) fn is_deep(&self) -> bool {
        self.0.scalar() == Scalar::U16
    }

    fn channels(&self) -> usize {
        self.0.shape()[2] as usize
    }

    /// Its own shape, and then those with other channels that show the same picture.
    pub(super) fn shapes(&self) -> Vec<Vec<u64>> {
        let (own, size) = (self.channels(), self.0.scalar().bytes() as usize);
        let pixels = || self.0.bytes().chunks_exact(own * size);
        let is_grey = own < 3 || pixels().all(|pixel| pixel[..2 * size] == pixel[size..3 * size]);
        let is_opaque = own % 2 == 1 || pixels().all(|pixel| pixel[(own - 1) * size..].iter().all(|&byte| byte == 255));
        let is_lossless =
            |&channels: &usize| channels != own && (is_grey || channels >= 3) && (is_opaque || channels % 2 == 0);
        let plane = &self.0.shape()[..2];
        let shapes = |channels: usize| {
            (channels == 1).then(|| plane.to_vec()).into_iter().chain([[plane, &[channels as u64]].concat()])
        };
        [own].into_iter().chain((1..=4).filter(is_lossless)).flat_map(shapes).collect()
    }

    /// The pixels in one of its shapes, with 16 bits a sample only if `keep_depth`; and whether they are exact.
    pub(super) fn into_array(self, shape: &[u64], keep_depth: bool) -> Result<(Array, bool)> {
        let (own, wanted) = (self.channels(), shape.get(2).map_or(1, |&channels| channels as usize));
        let narrows = self.is_deep() && !keep_depth;
        if own == wanted && !narrows {
            return Ok((self.0.reshape(shape)?, true));
        }
        if shape.get(..2) != Some(&self.0.shape()[..2]) || shape.len() > 3 || !(1..=4).contains(&wanted) {
            return Err(Error::usage(format!("the picture cannot take the shape {}", shape_text(shape))));
        }
        let (ty, mut exact) = (if narrows { Scalar::U8 } else { self.0.scalar() }, true);
        let array = Array::generate(ty, shape, |index| {
            let (start, channel) = (index / wanted * own, index % wanted);
            let sample = match wanted % 2 == 0 && channel == wanted - 1 {
                true if own % 2 == 1 => return Ok(Constant::from_bits(ty, u64::MAX)),
                true => self.0.get(start + own - 1).bits,
                false => self.0.get(start + if own >= 3 { channel } else { 0 }).bits,
            };
            exact &= !narrows || sample % 257 == 0;
            Ok(Constant::from_bits(ty, if narrows { (sample + 128) / 257 } else { sample }))
        })?;
        Ok((array, exact))
    }
}

pub(super) fn check(scalar: Scalar, shape: &[u64]) -> Result<(), String> {
    let fits = |len: u64| (1..1 << 31).contains(&len);
    match (scalar, shape) {
        (Scalar::U8 | Scalar::U16, &[h, w] | &[h, w, 1..=4]) if fits(h) && fits(w) => Ok(()),
        (Scalar::U8 | Scalar::U16, _) => Err(format!(
            "a picture is `[h, w]` or `[h, w, c]`, not empty and with 1 to 4 channels, and this is {}",
            shape_text(shape)
        )),
        _ => Err(format!(
            "a picture holds `u8` or `u16`, and this holds `{scalar}`; convert it in the kernel, or use `.npy`"
        )),
    }
}

pub(super) fn write(to: &mut impl Write, array: &Array) -> io::Result<()> {
    let (shape, is_deep) = (array.shape(), array.scalar() == Scalar::U16);
    let colours = [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba];
    let mut encoder = png::Encoder::new(to, shape[1] as u32, shape[0] as u32);
    encoder.set_color(colours[shape.get(2).map_or(0, |&channels| channels as usize - 1)]);
    encoder.set_depth(if is_deep { BitDepth::Sixteen } else { BitDepth::Eight });
    let failed = |error| if let png::EncodingError::IoError(error) = error { error } else { as_io(error) };
    let mut writer = encoder.write_header().map_err(failed)?;
    if is_deep {
        let big_endian: Vec<_> = array.bytes().chunks_exact(2).flat_map(|sample| [sample[1], sample[0]]).collect();
        writer.write_image_data(&big_endian).map_err(failed)?;
    } else {
        writer.write_image_data(array.bytes()).map_err(failed)?;
    }
    writer.finish().map_err(failed)
}
