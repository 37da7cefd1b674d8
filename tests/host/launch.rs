//! Launches through the library, and the plan that checks them.

use std::sync::Mutex;

use kern::runtime::{Argument, Array, Location, Plan, Repeat, Requeue};
use kern::{Compiler, Device, Error, Monitor, Scalar};

use crate::support::{Folder, SAXPY};

fn kernel(source: &str) -> kern::Kernel {
    let module = kern::compile(source).unwrap_or_else(|error| panic!("{error}"));
    module.kernel(&module.listings()[0].name).unwrap()
}

#[test]
fn a_bad_argument_names_its_parameter() {
    let saxpy = kernel(SAXPY);
    let (x, mut y) = ([1f32; 4], [0f32; 4]);
    let refusal = |launch: kern::Launch| launch.run().unwrap_err().to_string();
    let start = || saxpy.launch().arg("a", 1f32);
    for (error, words) in [
        (refusal(start().arg("x", &x)), "`y` must be `mut f32[n]`, but it was not given"),
        (refusal(start().arg("x", &x).arg("y", &x)), "`y` must be `mut f32[n]`, but got a read-only array"),
        (refusal(start().arg("x", &[1f64; 4]).arg("y", &mut y)), "`x` must be `f32[n]`, but got an array of `f64`"),
        (refusal(start().arg("x", &x[..3]).arg("y", &mut y)), "got the shape [4], where `n` is 3, from `x`"),
        (refusal(start().shaped("x", &x, &[2, 2]).arg("y", &mut y)), "of rank 2 and not 1"),
        (refusal(start().shaped("x", &x, &[5]).arg("y", &mut y)), "`x`: 4 elements do not make the shape [5]"),
        (refusal(start().arg("x", 1f32)), "`x` must be `f32[n]`, but got one number"),
        (refusal(start().arg("a", 1f32)), "`a` is given twice"),
        (refusal(start().arg("yy", &x)), "did you mean `y`?"),
        (refusal(saxpy.launch().arg("a", 1f64).arg("x", &x).arg("y", &mut y)), "`a` must be `f32`, but got `f64`"),
    ] {
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_plan_checks_addresses() {
    let instance =
        kernel("kernel k(a: f32[n], b: f32[n], y: out f32[n]) threads(n) { y[tid()] = a[tid()] + b[tid()]; }");
    let instance = &instance.instances().unwrap()[0];
    let at = |address, location| {
        Argument::Array(Array { address, scalar: Scalar::F32, shape: &[4], writable: true, location })
    };
    let plan =
        |addresses: [u64; 3]| Plan::new(instance.signature(), &addresses.map(|address| at(address, Location::Host)));
    assert_eq!(plan([64, 64, 80]).unwrap().count(), 4);
    assert_eq!(plan([64, 64, 48]).unwrap().dims(), [4]);
    for (addresses, words) in [
        ([64, 0x100, 76], "`y` is writable, so it may not overlap `a`"),
        ([66, 64, 128], "aligned"),
        ([0, 64, 128], "null"),
    ] {
        assert!(plan(addresses).unwrap_err().to_string().contains(words));
    }
    let mixed =
        Plan::new(instance.signature(), &[at(64, Location::Host), at(64, Location::Device(1)), Argument::Absent]);
    assert!(mixed.unwrap_err().to_string().contains("it is on device 1"));

    let mut open =
        Plan::new(instance.signature(), &[at(64, Location::Host), at(64, Location::Host), Argument::Absent]).unwrap();
    assert_eq!((open.missing().collect::<Vec<_>>(), open.shape(2)), (vec![2], &[4][..]));
    assert!(open.clone().supply(2, 52, Location::Host).is_err());
    open.supply(2, 128, Location::Host).unwrap();
    assert!(open.is_complete());
}

#[test]
#[allow(unsafe_code)]
fn a_repeat_admits_only_what_would_get_the_same_plan() {
    struct Idle;
    impl Requeue for Idle {
        unsafe fn launch(&self, _: &[u64], _: &kern::runtime::Context) -> kern::Result<()> {
            Ok(())
        }
    }
    let k = kernel("kernel k(a: f32[n], b: f32[n], y: mut f32[n], m: i64, v: i64) threads(m) { y[v] = a[0] + b[0]; }");
    let (instance, one) = (&k.instances().unwrap()[0], [1i64.into()]);
    let at = |address| {
        Argument::Array(Array { address, scalar: Scalar::F32, shape: &[8], writable: true, location: Location::Host })
    };
    let (signature, one) = (instance.signature(), Argument::Value(&one));
    let plan = Plan::new(signature, &[at(64), at(128), at(256), one, one]).unwrap();
    let repeat = Repeat::new(&plan, &signature.formulas, Box::new(Idle)).unwrap();
    for (words, is_admitted) in [
        ([64, 128, 256, 1, 1], true),
        ([512, 512, 544, 1, 9], true),
        ([512, 128, 528, 1, 1], false),
        ([64, 528, 512, 1, 1], false),
        ([68, 128, 256, 1, 1], false),
        ([0, 128, 256, 1, 1], false),
        ([64, 128, 256, 2, 1], false),
    ] {
        assert_eq!(repeat.admits(&words), is_admitted, "{words:?}");
    }
}

#[test]
fn an_empty_launch_still_fills_and_a_huge_one_is_refused() {
    let k = kernel("kernel k(l: i64, m: i64, n: i64, y: out vec2[3] = [1.0, 2.0]) threads(l, m, n) { y[0].x = 9.0; }");
    let launch = |l: i64, m: i64, n: i64| k.launch().arg("l", l).arg("m", m).arg("n", n).run();
    assert_eq!(launch(i64::MAX, 0, 1).unwrap()["y"].as_slice::<f32>().unwrap(), [1.0, 2.0, 1.0, 2.0, 1.0, 2.0]);
    assert!(launch(1 << 32, 0, 1 << 32).unwrap_err().to_string().contains("overflows"));
    assert!(launch(-1, 0, 1).unwrap_err().to_string().contains("`l`, is negative"));
}

#[test]
fn values_widen_and_slices_are_value_arrays() {
    let k = kernel(
        "kernel k(n: i64, v: vec2, flags: mut bool[2], y: out vec2[n]) threads(1) { y[n - 1] = v; flags[1] = true; }",
    );
    let mut flags = [false; 2];
    let outputs = k.launch().arg("n", 2).arg("v", &[1f32, 2.0]).arg("flags", &mut flags).run().unwrap();
    assert_eq!((outputs["y"].shape(), &outputs["y"].as_slice::<f32>().unwrap()[2..]), (&[2, 2][..], &[1f32, 2.0][..]));
    assert_eq!(flags, [false, true]);
}

#[test]
fn a_fault_has_its_place_and_the_kernel_runs_again() {
    let k = kernel("kernel k(at: i64, y: out i64[3]) threads(1) {\n    print(\"at {}\", at);\n    y[at] = 1;\n}");
    let lines = Mutex::new(Vec::new());
    let print = |line: &str| lines.lock().unwrap().push(line.to_owned());
    let Err(Error::Fault(fault)) = k.launch().arg("at", 731).print(&print).run() else { panic!("no fault") };
    assert_eq!((fault.marks[0].place.line, fault.thread.clone()), (3, Some(kern::runtime::Thread::Flat(vec![0]))));
    assert!(fault.to_string().contains("731") && fault.to_string().contains("y[at] = 1;"), "{fault}");
    k.launch().arg("at", 2).print(&print).run().unwrap();
    assert_eq!(*lines.lock().unwrap(), ["at 731", "at 2"]);
}

#[test]
fn an_endless_kernel_can_be_cancelled() {
    let k = kernel(
        "kernel k(x: mut i32[1]) threads(1) { print(\"started\"); while atomic_load(x[0]) >= 0 { x[0] = (x[0] + 1) & 0xffffff; } }",
    );
    for backend in ["cpu", "sanitize"] {
        let monitor = Monitor::default();
        let (device, cancel) = (Device::open(backend).unwrap(), |_: &str| monitor.cancel());
        let ended = k.launch().on(&device).arg("x", &mut [0]).print(&cancel).monitor(&monitor).run();
        assert!(matches!(ended, Err(Error::Cancelled)), "{backend}: {ended:?}");
    }
}

#[test]
fn threads_share_a_kernel() {
    let k = kernel("kernel k<T: Num>(x: mut T[n]) threads(n) { x[tid()] += 1; }");
    std::thread::scope(|scope| {
        for len in 1..5 {
            let k = &k;
            scope.spawn(move || {
                let mut x = vec![0u16; len];
                (0..20).for_each(|_| drop(k.launch().arg("x", &mut x).run().unwrap()));
                assert_eq!(x, vec![20; len]);
            });
        }
    });
}

#[test]
fn a_fault_goes_to_the_thread_that_launched() {
    let k = kernel("kernel k(at: i64, y: out i64[3]) threads(1) { y[at] = 1; }");
    std::thread::scope(|scope| {
        for at in 0..8i64 {
            let k = &k;
            scope.spawn(move || (0..50).for_each(|_| assert_eq!(k.launch().arg("at", at).run().is_ok(), at < 3)));
        }
    });
}

#[test]
fn a_bundle_rebuilds_without_its_files() {
    let source = "use util; kernel k(y: out i32[1]) threads(1) { y[0] = util::VALUE; }";
    let folder = Folder::with(&[("k.kern", source), ("lib/util.kern", "pub const VALUE = 42;")]);
    let module = Compiler::new().include(folder.path("lib")).load(folder.path("k.kern")).unwrap();
    let stored = serde_json::to_string(module.bundle()).unwrap();
    drop(folder);
    let rebuilt = Compiler::new().rebuild(&serde_json::from_str(&stored).unwrap()).unwrap();
    assert_eq!(rebuilt.kernel("k").unwrap().launch().run().unwrap()["y"].as_slice::<i32>().unwrap(), [42]);
}

#[test]
fn arrays_stay_on_a_device_between_queued_launches() {
    let k = kernel("kernel k(by: i64, x: i32[n], y: mut i32[n]) threads(n) { y[tid() + by] += x[tid()]; }");
    let gpu = Device::open("cuda").inspect_err(|_| eprintln!("SKIPPED on `cuda`: it is not available here")).ok();
    for device in [Device::open("cpu").unwrap()].into_iter().chain(gpu) {
        let (x, mut y) = (device.upload(&[1, 2, 3], &[3]).unwrap(), device.zeros(Scalar::I32, &[3]).unwrap());
        let mut queue = |by: i64| k.launch().arg("by", by).arg("x", &x).arg("y", &mut y).queue().map(drop);
        (0..4).for_each(|_| queue(0).unwrap());
        let fault = queue(731).and_then(|()| device.synchronize()).unwrap_err();
        assert!(matches!(fault, Error::Fault(_)), "{device:?}: {fault}");
        queue(0).unwrap();
        assert_eq!(y.download().unwrap().as_slice::<i32>().unwrap(), [5, 10, 15], "{device:?}");
    }
}
