//! The reproducible functions beside the C library's of `f64`. A conformance case sweeps those of one `f32`.

use kern::ir::Constant;
use kern::{Build, Scalar};

use crate::{Random, array_of_bits, device, first_difference, kernel, run};

const CALLS: &str = "exp(a) exp2(a) expm1(a) log(a) log2(a) log10(a) log1p(a) sin(a) cos(a) tan(a) asin(a) acos(a) \
                     atan(a) sinh(a) cosh(a) tanh(a) erf(a) rsqrt(a) pow(a,b) atan2(a,b) hypot(a,b)";

/// Every pair of some special numbers, and then random ones of several sizes.
fn arguments(ty: Scalar) -> [Vec<u64>; 2] {
    let sizes =
        [0.0, 1e-310, 1e-42, 0.5, 1.0, 2.0, 3.0, 88.7, 89.3, 709.7, 710.4, 3e38, 1.7e308, f64::INFINITY, f64::NAN];
    let special: Vec<_> = sizes.into_iter().flat_map(|size| [size, -size]).collect();
    let mut pairs: Vec<_> = special.iter().flat_map(|&a| special.iter().map(move |&b| [a, b])).collect();
    let mut random = Random(7);
    for scale in [1e-6, 1.0, 7.0, 100.0, 750.0, 1e12].repeat(300) {
        let [a, b] = [(); 2].map(|()| random.bits() as i64 as f64 / i64::MAX as f64);
        let any = Constant::from_bits(ty, random.bits()).as_float();
        pairs.extend([[a * scale, b * 20.0], [any, b], [1.0 + a / scale, b * 80.0 * scale]]);
    }
    [0, 1].map(|side| pairs.iter().map(|pair| Constant::from_float(ty, pair[side]).bits).collect())
}

#[test]
fn each_function_is_near_the_c_library_s_and_the_same_in_the_interpreter() {
    let calls: Vec<_> = CALLS.split_whitespace().collect();
    for ty in [Scalar::F32, Scalar::F64] {
        let results = |attribute: &str, working: Scalar, backend: &str| {
            let line = |(i, call)| format!("y[{i}, tid()] = {call} as {ty};");
            let (lines, count) = (calls.iter().enumerate().map(line).collect::<String>(), calls.len());
            let kernel = kernel(&format!(
                "{attribute} kernel k(x: {ty}[n], z: {ty}[n], y: out {ty}[{count}, n]) threads(n) {{
                    let (a, b) = (x[tid()] as {working}, z[tid()] as {working});
                    {lines}
                }}"
            ));
            let [x, z] = arguments(ty).map(|bits| array_of_bits(ty, &bits));
            run(&kernel, &device(backend, 1), &[("x", &x), ("z", &z)]).unwrap()["y"].clone()
        };
        let (found, wanted) = (results("#[reproducible]", ty, "cpu"), results("", Scalar::F64, "cpu"));
        assert_eq!(first_difference(&found, &results("#[reproducible]", ty, "sanitize")), None);
        let [x, z] = arguments(ty);
        for (at, (found, wanted)) in found.scalars().zip(wanted.scalars()).enumerate() {
            let [a, b] = [&x, &z].map(|bits| Constant::from_bits(ty, bits[at % x.len()]));
            // The library's own error takes the last of the 4 ulp.
            let is_near =
                found.bits.abs_diff(wanted.bits) <= 3 && found.as_float().is_finite() == wanted.as_float().is_finite();
            let are_nan = found.as_float().is_nan() && wanted.as_float().is_nan();
            assert!(is_near || are_nan, "`{}` of the {ty}s {a} and {b} is {found}, not {wanted}", calls[at / x.len()]);
        }
    }
}

/// No `f64` lies nearer to a multiple of a quarter turn. The C library is 8 ulp off here.
#[test]
fn the_hardest_angle_is_right() {
    let kernel = kernel("#[reproducible] kernel k(x: f64, y: out f64[1]) threads(1) { y[0] = cos(x); }");
    let launch = kernel.launch().on(&device("cpu", 1)).arg("x", 6_381_956_970_095_103.0 * 2f64.powi(797));
    assert_eq!(launch.run().unwrap()["y"].as_slice::<f64>().unwrap(), [-4.687_165_924_254_628e-19]);
}

#[test]
fn only_an_export_for_hopper_uses_its_instructions() {
    let source = "use fast; #[reproducible] kernel k(x: mut f32[n]) threads(n) { x[tid()] = fast::exp(x[tid()]); }";
    let module = kern::compile(source).unwrap();
    let uses_it = |archs: &[&str]| {
        let built = archs.iter().fold(Build::new(&module).backend("cuda"), |build, arch| build.arch(arch));
        let built = built.generate().unwrap();
        let text = built.files().iter().find(|file| file.name.ends_with(".cu")).unwrap();
        ["ex2.approx", "__CUDA_ARCH__ != 900"].map(|part| String::from_utf8_lossy(&text.bytes).contains(part))
    };
    assert_eq!(uses_it(&["sm_90"]), [true; 2]);
    assert_eq!([uses_it(&[]), uses_it(&["sm_80", "sm_90"])], [[false; 2]; 2]);
}
