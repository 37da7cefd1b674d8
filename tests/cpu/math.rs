//! The `f32` transcendentals over their whole range. `KERN_FLOAT_STEP=1` tries each of the 2^32 arguments.

use crate::{device, kernel};

const FUNCTIONS: [&str; 10] = ["exp", "exp2", "log", "log2", "log10", "tanh", "erf", "sin", "cos", "rsqrt"];

/// The greatest error in ulp, against the `f64` function. A wrong NaN, infinity or sign of zero counts as 1000.
/// `argument` is an expression of `tid()`.
fn greatest_error(function: &str, argument: &str, count: i64) -> f32 {
    let source = format!(
        "kernel k(n: i64, worst: out f32[1] = 0) threads(n) {{
            let x = {argument};
            let (found, exact) = ({function}(x), {function}(x as f64));
            let near = exact as f32;
            let mut error: f32 = 1000.0;
            if is_nan(near) {{
                if is_nan(found) {{ error = 0.0; }}
            }} else if !is_finite(near) || exact == 0.0 {{
                if bitcast::<u32>(found) == bitcast::<u32>(near) {{ error = 0.0; }}
            }} else if !is_nan(found) {{
                let power = bitcast::<f32>(max(bitcast::<u32>(near) & 0x7f80_0000, 0x0080_0000)) as f64;
                error = (abs(found as f64 - exact) / power * 8388608.0) as f32;
            }}
            if error > atomic_load(worst[0]) {{ atomic_max(worst[0], error); }}
        }}"
    );
    let launch = kernel(&source).launch().on(&device("cpu", 0)).arg("n", count);
    launch.run().unwrap()["worst"].as_slice::<f32>().unwrap()[0]
}

#[test]
fn each_function_is_within_4_ulp() {
    let step = std::env::var("KERN_FLOAT_STEP").map_or(2039u32, |step| step.parse().unwrap());
    for function in FUNCTIONS {
        let error =
            greatest_error(function, &format!("bitcast::<f32>(tid() as u32 * {step})"), (1 << 32) / i64::from(step));
        println!("{function}: {error} ulp");
        assert!(error > 0.4 && error <= 4.0, "{function} is off by {error} ulp");
    }
}

#[test]
fn zeros_infinities_and_powers_of_two_are_right() {
    for function in FUNCTIONS {
        assert!(greatest_error(function, "bitcast::<f32>((tid() as u32) << 23)", 512) <= 4.0, "{function}");
    }
}

#[test]
fn the_hardest_arguments_are_within_4_ulp() {
    for function in ["sin", "cos"] {
        let error = greatest_error(function, "(tid() as f64 * (PI / 2.0)) as f32", 50_000);
        assert!(error <= 4.0, "{function} is off by {error} ulp beside a zero");
    }
    // Here a logarithm's two terms nearly cancel.
    for function in ["log", "log2", "log10"] {
        let error = greatest_error(function, "bitcast::<f32>(0x3f20_0000 + tid() as u32)", 0xa0_0000);
        println!("{function} near 1: {error} ulp");
        assert!(error <= 4.0, "{function} is off by {error} ulp near 1");
    }
}

#[test]
fn a_lane_does_not_depend_on_its_neighbours() {
    for function in FUNCTIONS {
        let kernel =
            kernel(&format!("kernel k(x: f32[n], y: out f32[n]) threads(n) {{ y[tid()] = {function}(x[tid()]); }}"));
        let apply = |x: &[f32]| kernel.launch().on(&device("cpu", 1)).arg("x", x).run().unwrap()["y"].bytes().to_vec();
        let x: Vec<f32> = (0..64).map(|i| if i % 5 == 0 { 1e9 } else { 0.37 } * (i + 1) as f32).collect();
        assert_eq!(apply(&x), x.chunks(1).flat_map(apply).collect::<Vec<_>>(), "{function}");
    }
}
