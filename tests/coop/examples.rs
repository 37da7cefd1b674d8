//! The examples of `examples/coop` and the benchmarks' kernels, on several blocks, against plain loops.

use kern::{Device, Kernel, Outputs, Result};

use crate::case::{DEVICES, noise};

/// Runs one example on a device, and checks its results if it does not fault.
pub type Example = fn(&Device) -> Result<()>;

pub const EXAMPLES: [Example; 3] = [softmax, rms_norm, histogram];

fn kernel(path: &str, name: &str) -> Kernel {
    let module = kern::load(format!("{}/{path}.kern", env!("CARGO_MANIFEST_DIR")));
    module.and_then(|module| module.kernel(name)).unwrap_or_else(|error| panic!("{error}"))
}

fn example(file: &str, name: &str) -> Kernel {
    kernel(&format!("examples/coop/{file}"), name)
}

fn floats(len: usize) -> Vec<f32> {
    noise(len, 2000, 5).into_iter().map(|item| item as f32 / 250.0 - 4.0).collect()
}

fn keys(len: usize) -> Vec<u32> {
    noise(len, 1 << 32, 6).into_iter().map(|item| item as u32).collect()
}

fn assert_near(outputs: &Outputs, expected: impl Iterator<Item = f32>) {
    let (got, expected) = (outputs["y"].as_slice::<f32>().unwrap(), expected.collect::<Vec<_>>());
    assert_eq!(got.len(), expected.len());
    got.iter().zip(expected).for_each(|(got, want)| assert!((got - want).abs() <= 1e-4 * want.abs(), "{got} {want}"));
}

fn softmax(device: &Device) -> Result<()> {
    for cols in [1032, 77] {
        let x = floats(2 * cols);
        let outputs = example("softmax", "softmax").launch().on(device).shaped("x", &x, &[2, cols as u64]).run()?;
        let rows = x.chunks(cols).map(|row| (row, row.iter().map(|item| item.exp()).sum::<f32>()));
        assert_near(&outputs, rows.flat_map(|(row, total)| row.iter().map(move |item| item.exp() / total)));
    }
    Ok(())
}

fn rms_norm(device: &Device) -> Result<()> {
    for cols in [1032, 77] {
        let (x, weight) = (floats(2 * cols), floats(cols));
        let launch = example("rms_norm", "rms_norm").launch().on(device).arg("weight", &weight);
        let outputs = launch.shaped("x", &x, &[2, cols as u64]).run()?;
        let rows = x.chunks(cols).map(|row| (row, (row.iter().map(|v| v * v).sum::<f32>() / cols as f32).sqrt()));
        assert_near(&outputs, rows.flat_map(|(row, rms)| row.iter().zip(&weight).map(move |(v, w)| v / rms * w)));
    }
    Ok(())
}

fn histogram(device: &Device) -> Result<()> {
    let x: Vec<u8> = keys(20_003).into_iter().map(|key| key as u8).collect();
    let outputs = example("histogram", "histogram").launch().on(device).arg("x", &x).run()?;
    let mut expected = [0u32; 256];
    x.iter().for_each(|&item| expected[usize::from(item)] += 1);
    assert_eq!(outputs["counts"].as_slice::<u32>()?, expected);
    Ok(())
}

#[test]
fn examples_are_right_and_free_of_races() {
    for example in EXAMPLES {
        DEVICES.iter().try_for_each(example).unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn benchmark_kernels_are_right_at_a_ragged_size() -> Result<()> {
    let (ones, keys, numbers) = (vec![1f32; 16_400], keys(2100), (0..2100).collect::<Vec<i32>>());
    let mut sorted = keys.clone();
    sorted.chunks_mut(2048).for_each(<[u32]>::sort);
    let (sum, sort) = (kernel("bench/kernels/sum", "sum"), kernel("bench/kernels/tile_sort", "tile_sort"));
    let copy = kernel("bench/kernels/warp_copy", "transpose");
    for device in DEVICES.iter() {
        assert_eq!(sum.launch().on(device).arg("x", &ones).run()?["total"].as_slice::<f32>()?, [16_400.0]);
        assert_eq!(sort.launch().on(device).arg("x", &keys).run()?["y"].as_slice::<u32>()?, sorted);
        let copied = copy.launch().on(device).arg("x", &numbers).run()?;
        assert!(copied["y"].as_slice::<i32>()?.iter().copied().eq(numbers.iter().map(|i| i + i % 8)));
    }
    Ok(())
}
