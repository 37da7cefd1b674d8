//! Views, structs and named constants from Rust.

use kern::ir::{Op, Stmt, walk};
use kern::{Arg, Array, Device, Float8, Launch, Module, View};
use kern_opt::{Settings, Target, Tier};

fn module() -> Module {
    let source = "
        struct Params { by: i32, limit: vec2 }
        struct Mark { value: i32, low: u8 }
        kernel add(x: i32[m, n], y: mut i32[m, n]) threads(m, n) { let (i, j) = tid(); y[i, j] += x[i, j]; }
        kernel negate(x: mut i32[..n]) threads(n) { x[tid()] = -x[tid()]; }
        kernel mark<const LOW: u8 = 1>(p: Params, extra?: i32, marks: mut Mark[n], copy: out Mark[n]) threads(n) {
            marks[tid()] = Mark { value: marks[tid()].value * p.by + p.limit.y as i32, low: LOW };
            if given(extra) { marks[tid()].value += extra; }
            copy[tid()] = marks[tid()];
        }
        kernel widen<E: Float8>(x: E[n], y: out f32[n]) threads(n) { y[tid()] = x[tid()] as f32; }";
    kern::compile(source).unwrap()
}

#[test]
fn views_of_one_buffer_are_used_in_place_on_every_device() -> kern::Result<()> {
    let (add, device) = (module().kernel("add")?, Device::open("auto")?);
    let views = [("x", View::new(1, &[2, 2], &[0, 4])), ("y", View::new(6, &[2, 2], &[-4, -2]))];
    let (mut slice, wanted) = ([0, 1, 2, 3, 4, 5, 6, 7], [5, 1, 3, 3, 9, 5, 7, 7]);
    let mut resident = device.upload(&slice, &[8])?;
    add.launch().views(&mut resident, &views).queue()?;
    add.launch().on(&device).views(&mut slice, &views).run()?;
    assert_eq!((resident.download()?.as_slice::<i32>()?, slice), (&wanted[..], wanted));
    Ok(())
}

/// The alignment of each access that a GPU's best entry makes, which the launch must admit, and its checks.
fn gpu_code(launch: Launch) -> kern::Result<(Vec<u32>, usize)> {
    let prepared = launch.on(&Device::open("sanitize")?).prepare()?;
    let settings = Settings { optimise: true, general_only: false };
    let entry =
        kern::runtime::with_deep_stack(|| kern_opt::entry(prepared.instance().ir(), Target::Gpu, Tier::Fast, settings));
    assert!(prepared.plan()?.evaluate(&entry.kernel.signature.formulas).holds(entry.guard));
    let (mut aligns, mut checks) = (Vec::new(), 0);
    walk(&entry.kernel.body, &mut |stmt| {
        aligns.extend(stmt.access().map(|access| access.align));
        checks += usize::from(matches!(stmt, Stmt::Let(_, Op::Check(_))));
    });
    Ok((aligns, checks))
}

#[test]
fn contiguous_rows_keep_their_wide_accesses() -> kern::Result<()> {
    let swiglu = "kernel swiglu(gate: bf16[..rows, d], up: bf16[..rows, d], y: out bf16[..rows, d]) threads(rows, d) {
        let (i, j) = tid();
        y[i, j] = gate[i, j] * sigmoid(gate[i, j]) * up[i, j];
    }";
    let (swiglu, rope) = (kern::compile(swiglu)?.kernel("swiglu")?, kern::load("examples/rope.kern")?.kernel("rope")?);
    let mut fused = Array::zeros(kern::Scalar::BF16, &[1 << 27])?;
    let [dense, apart] = [1, 2].map(|gap| {
        let halves = [0, 1].map(|half| {
            View::new(half << [26, 12][gap - 1], &[4, 1024, 4096], &[gap as i64 * (1 << 22), gap as i64 * 4096, 1])
        });
        let halves: Vec<_> = ["gate", "up"].into_iter().zip(halves).collect();
        let heads =
            [0, 1].map(|half| View::new(half << [26, 10][gap - 1], &[1 << 14, 8, 128], &[gap as i64 * 1024, 128, 1]));
        let heads: Vec<_> = ["q", "k"].into_iter().zip(heads).collect();
        [
            gpu_code(swiglu.launch().views(&fused, &halves)).unwrap(),
            gpu_code(rope.launch().views(&mut fused, &heads)).unwrap(),
        ]
    });
    assert_eq!(apart, dense);
    assert!(apart.iter().all(|(aligns, _)| aligns.starts_with(&[16; 6])));
    Ok(())
}

#[test]
fn a_view_that_cannot_be_one_row_is_copied_and_named() -> kern::Result<()> {
    let (negate, device) = (module().kernel("negate")?, Device::open("auto")?);
    let (mut x, view) = (device.upload(&[1, 2, 3, 4, 5, 6], &[6])?, View::new(0, &[2, 2], &[3, 1]));
    let mut prepared = negate.launch().view("x", &mut x, view.clone()).prepare()?;
    assert_eq!(prepared.copies().map(|(name, _)| name).collect::<Vec<_>>(), ["x"]);
    prepared.run()?;
    prepared.finish()?;
    assert_eq!(x.download()?.as_slice::<i32>()?, [-1, -2, 3, -4, -5, 6]);
    assert!(negate.launch().view("x", &mut x, view).queue().unwrap_err().to_string().contains("cannot copy `x`"));
    Ok(())
}

#[test]
fn bad_views_are_refused_by_name() {
    let (add, mut data) = (module().kernel("add").unwrap(), [0; 8]);
    let cases = [
        (View::new(4, &[2, 2], &[2, 2]), "`y`: the view reaches the items 4 to 8"),
        (View::new(4, &[2, 2], &[-5, 1]), "`y`: the view reaches the items -1 to 5"),
        (View::new(4, &[2, 2], &[i64::MIN, i64::MAX]), "`y`: the view reaches"),
        (View::new(4, &[2, 2], &[1]), "`y`: the view has 2 axes"),
        (View::new(4, &[2, 2], &[1, 1]), "`y` is writable, so its elements may not overlap"),
        (View::new(3, &[2, 2], &[1, 2]), "`y` is writable, so it may not overlap `x`"),
    ];
    for (y, words) in cases {
        let error =
            add.launch().views(&mut data, &[("x", View::new(0, &[2, 2], &[2, 1])), ("y", y)]).run().unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn structs_go_by_fields_and_arrays_of_them_as_they_lie() -> kern::Result<()> {
    let module = module();
    let launch = |low| -> kern::Result<Launch> {
        kern::Result::Ok(
            module.kernel("mark")?.with_constant("LOW", low)?.launch().arg("p.by", 2).arg("p.limit", &[0f32, 1.0]),
        )
    };
    let mut marks = [[10, 0], [20, 0]];
    let outputs = launch("7")?.arg("marks", Arg::structs_mut(&mut marks)).run()?;
    assert_eq!((marks, outputs["copy"].to_string()), ([[21, 7], [41, 7]], "value: [21, 41]\nlow: [7, 7]".to_owned()));

    let (value, low) = (Array::new(&[5], &[1])?, Array::new(&[0u8], &[1])?);
    let mut array = Array::from_fields(&module.find_type("Mark")?, &[("low", &low), ("value", &value)])?;
    launch("9")?.arg("extra", 100).arg("marks", &mut array).run()?;
    assert_eq!(array.fields()?[0].1.as_slice::<i32>()?, [111]);

    let error = launch("7")?.arg("marks", Arg::structs_mut(&mut [[0; 3]])).run().unwrap_err().to_string();
    assert!(error.contains("`marks` must be `mut Mark[n]`, but got structs of 12 bytes"), "{error}");
    assert!(launch("256").err().unwrap().to_string().contains("`LOW` cannot be `256`"));
    Ok(())
}

#[test]
fn eight_bit_floats_choose_their_instance() -> kern::Result<()> {
    let (widen, rounded) = (module().kernel("widen")?, Array::new(&[0.3f32], &[1])?.to_float8(Float8::E4M3)?);
    assert_eq!(widen.launch().arg("x", &rounded).run()?["y"].as_slice::<f32>()?, [0.3125]);
    assert_eq!(
        widen.launch().arg("x", Arg::from(&[0x3cu8]).float8(Float8::E5M2)).run()?["y"].as_slice::<f32>()?,
        [1.0]
    );
    Ok(())
}

#[test]
fn a_kernel_rounds_to_eight_bits_as_the_host_does() -> kern::Result<()> {
    let source = "kernel k<T: f32 | f64>(x: T[n], y: out u8[n, 2]) threads(n) {
        (y[tid(), 0], y[tid(), 1]) = (bitcast::<u8>(x[tid()] as f8e4m3), bitcast::<u8>(x[tid()] as f8e5m2));
    }";
    // Every tie is among these, with its neighbours.
    let near = |high: u32| [0, 1, u32::MAX].map(|step| f32::from_bits((high << 18).wrapping_add(step)));
    let narrow: Vec<_> = (0..1 << 14).flat_map(near).collect();
    let wide: Vec<_> = narrow.iter().map(|x| f64::from(*x)).flat_map(|x| [x.next_down(), x, x.next_up()]).collect();
    let wanted = |x: &[f64]| x.iter().flat_map(|x| Float8::ALL.map(|format| format.encode(*x))).collect::<Vec<_>>();
    let kernel = kern::compile(source)?.kernel("k")?;
    let widened: Vec<_> = narrow.iter().map(|x| f64::from(*x)).collect();
    assert!(kernel.launch().arg("x", &narrow[..]).run()?["y"].as_slice::<u8>()? == wanted(&widened));
    assert!(kernel.launch().arg("x", &wide[..]).run()?["y"].as_slice::<u8>()? == wanted(&wide));
    Ok(())
}
