//! How a launch is shared: among workers, among lanes, and between the tiers of code.

use kern::Kernel;

use crate::{device, kernel, tiers};

fn detail(kernel: &Kernel, name: &str, x: &[i32]) -> String {
    let device = device("cranelift", 1);
    let report = kernel.launch().on(&device).arg("x", x).prepare().unwrap().report().unwrap();
    report.details.into_iter().find(|(known, _)| known == name).unwrap().1
}

#[test]
fn only_loops_that_follow_data_run_thread_by_thread() {
    let bodies = [
        ("for j in x[tid()]..x[tid() + 1] { s += x[x[j]]; }", true),
        ("while x[s] != x[tid()] { s = x[s + x[tid()]]; }", true),
        ("for j in 0..tid() { s += x[x[j]]; }", false),
        ("for j in 0..x[tid()] { s += (exp(s as f32) * sin(j as f32)) as i32; }", false),
        (
            "let mut e = n as i32; while s < e { let m = (s + e) / 2; if x[m] < x[tid()] { s = m + 1; } else { e = m; } }",
            false,
        ),
    ];
    for (body, is_scalar) in bodies {
        let source =
            format!("kernel k(x: i32[n], y: out i32[n]) threads(n - 1) {{ let mut s: i32 = 0; {body} y[tid()] = s; }}");
        assert_eq!(detail(&kernel(&source), "threads in a gang", &[0; 9]) == "1", is_scalar, "{body}");
    }
}

/// The first kernel's workers have copies of their own. Each other has a reason not to.
#[test]
fn no_atomic_is_lost_on_any_number_of_workers() {
    let endings = ["", "fence();", "atomic_max(top[0], bin);", "if atomic_add(top[0], 0) < 0 { print(\"?\"); }"];
    let (count, bins) = (300_003, 61);
    let wanted: Vec<_> = (0..bins).map(|bin| 7 + (0..count).filter(|i| i * 5 % bins == bin).count() as i64).collect();
    for ending in endings {
        let kernel = kernel(&format!(
            "#[allow(unused)] kernel k(n: i64, whole: mut i64[m], real: mut f32[m], top: out i64[1] = 0) threads(n) {{
                let bin = tid() * 5 % m;
                atomic_add(whole[bin], 1);
                if bin % 3 != 1 {{ atomic_add(real[bin], 1.0); }} else {{ atomic_add(real[bin], 2.0); atomic_add(real[bin], -1.0); }}
                {ending}
            }}"
        ));
        for (backend, workers) in tiers(ending.is_empty()).into_iter().flat_map(|tier| [(tier, 1), (tier, 4)]) {
            let (mut whole, mut real) = (vec![7i64; bins], vec![7f32; bins]);
            let device = device(backend, workers);
            kernel
                .launch()
                .on(&device)
                .arg("n", count as i64)
                .arg("whole", &mut whole)
                .arg("real", &mut real)
                .run()
                .unwrap();
            assert_eq!(whole, wanted, "{backend} with `{ending}`");
            assert_eq!(real.iter().map(|&sum| sum as i64).collect::<Vec<_>>(), wanted, "{backend} with `{ending}`");
        }
    }
}

/// Each launch is long enough for the wide code to arrive from the cache, and its rows are no whole gangs.
#[test]
fn a_launch_that_changes_tier_runs_each_thread_once() {
    let source = "kernel k(y: mut u32[m, n]) threads(m, n) {
        let (i, j) = tid();
        let mut hash = (i * n + j) as u32;
        for _round in 0..30_000 { hash = (hash ^ hash >> 7) * 0x2c1b3c6d; }
        y[i, j] += hash | 1;
    }";
    for shape in [[700, 83], [20_000, 3]] {
        let results = |backend, workers| {
            let (kernel, mut y) = (kernel(source), vec![0u32; (shape[0] * shape[1]) as usize]);
            kernel.launch().on(&device(backend, workers)).shaped("y", &mut y, &shape).run().unwrap();
            y
        };
        let tiers = tiers(true);
        assert!(results(tiers[1.min(tiers.len() - 1)], 1) == results("cpu", 2), "{shape:?}");
    }
}
