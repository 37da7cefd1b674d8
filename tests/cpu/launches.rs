//! Idle lanes, faults, waits and cancels.

use std::sync::Mutex;

use kern::runtime::Thread;
use kern::{Error, Monitor};

use crate::{device, kernel};

const BACKENDS: [&str; 3] = ["cpu", "general", "raw"];

#[test]
fn an_idle_lane_never_faults_divides_stores_or_prints() {
    let kernel = kernel(
        "kernel k(x: i32[n], y: mut i32[n]) threads(n) {
            let i = tid();
            if x[i] != 0 {
                assert(x[i] > 0);
                y[i] = 600 / x[i] + x[i + (x[i] as i64 - 3) * 1_000_000_000_000];
                print(\"{}\", i);
            }
        }",
    );
    let x: Vec<i32> = (0..75).map(|i| if i % 7 == 2 { 3 } else { 0 }).collect();
    for backend in BACKENDS {
        let (mut y, lines) = (vec![-1; 75], Mutex::new(Vec::new()));
        let print = |line: &str| lines.lock().unwrap().push(line.parse::<usize>().unwrap());
        kernel.launch().on(&device(backend, 1)).arg("x", &x).arg("y", &mut y).print(&print).run().unwrap();
        assert_eq!(y, x.iter().map(|&x| if x == 0 { -1 } else { 203 }).collect::<Vec<_>>());
        assert_eq!(lines.into_inner().unwrap(), (2..75).step_by(7).collect::<Vec<_>>());
    }
}

#[test]
fn a_fault_names_its_own_thread_and_values() {
    let flat = kernel(
        "kernel k(x: i64[m, n], y: out i64[m, n]) threads(m, n) { let (i, j) = tid(); y[i, j] = x[0, x[i, j]]; }",
    );
    let blocks = kernel(
        "kernel k(x: i64[m, n], y: out i64[m, n] = 0) grid(1, m) block(10, 5) {
            barrier();
            y[block_idx.y, thread_idx.y * 10 + thread_idx.x] = x[0, x[block_idx.y, thread_idx.y * 10 + thread_idx.x]];
        }",
    );
    for (backend, column) in BACKENDS.into_iter().flat_map(|backend| [0, 21, 49].map(|column| (backend, column))) {
        let mut x = vec![0i64; 150];
        x[100 + column as usize] = -77;
        let in_block = Thread::InBlock { block: [0, 2, 0], thread: [column % 10, column / 10, 0] };
        for (kernel, thread) in [(&flat, Thread::Flat(vec![2, column])), (&blocks, in_block)] {
            let Err(Error::Fault(fault)) = kernel.launch().on(&device(backend, 2)).shaped("x", &x, &[3, 50]).run()
            else {
                panic!("no fault on {backend}");
            };
            assert_eq!(fault.thread, Some(thread));
            assert!(fault.message.contains("-77") && fault.message.contains("50"), "{}", fault.message);
        }
    }
}

#[test]
fn short_rows_are_gathered_into_gangs() {
    let kernel = kernel(
        "kernel k(x: i64[h, w, c], y: out i64[h, w, c]) threads(h, w, c) {
            let (i, j, k) = tid();
            y[i, j, k] = (i * 1000 + j) * c + k + x[0, 0, x[i, j, k]];
        }",
    );
    for c in 1..=16 {
        let mut x = vec![0i64; 3 * 347 * c as usize];
        let launch = |x: &[i64]| kernel.launch().on(&device("cpu", 2)).shaped("x", x, &[3, 347, c as u64]).run();
        let expected = (0..3).flat_map(|i| i * 1000 * c..(i * 1000 + 347) * c);
        assert_eq!(launch(&x).unwrap()["y"].as_slice::<i64>().unwrap(), expected.collect::<Vec<_>>());
        x[((347 + 101) * c + c / 2) as usize] = c;
        let Err(Error::Fault(fault)) = launch(&x) else { panic!("no fault with {c} in a row") };
        assert_eq!(fault.thread, Some(Thread::Flat(vec![1, 101, c / 2])));
    }
}

#[test]
fn atomics_on_one_address_each_find_their_own_value() {
    let kernel = kernel(
        "kernel k(n: i64, count: out f32[1] = 0, seen: out i32[n] = 0) threads(n) {
            if tid() % 3 != 1 { seen[atomic_add(count[0], 1.0) as i64] += 1; }
        }",
    );
    let outputs = kernel.launch().on(&device("cpu", 7)).arg("n", 30_000i64).run().unwrap();
    assert_eq!(outputs["seen"].as_slice::<i32>().unwrap(), [vec![1; 20_000], vec![0; 10_000]].concat());
}

#[test]
fn blocks_may_wait_for_earlier_ones_on_any_number_of_workers() {
    let kernel = kernel(
        "kernel k(n: i64, ticket: out i64[1] = 0, sums: out i64[n] = 0) grid(n) block(1) {
            let turn = atomic_add(ticket[0], 1);
            let mut before = 0;
            while turn > 0 && before == 0 { before = atomic_load(sums[turn - 1]); }
            atomic_store(sums[turn], before + 1);
        }",
    );
    for workers in [1, 2, 7] {
        let outputs = kernel.launch().on(&device("cpu", workers)).arg("n", 500i64).run().unwrap();
        assert_eq!(outputs["sums"].as_slice::<i64>().unwrap(), (1..=500).collect::<Vec<_>>());
    }
}

#[test]
fn a_wait_ends_when_another_block_faults() {
    let kernel = kernel(
        "kernel k(ticket: out i64[1] = 0, ready: out i32[1] = 0) grid(2) block(1) {
            if atomic_add(ticket[0], 1) == 0 {
                while atomic_load(ticket[0]) < 2 {}
                assert(false, \"too late\");
                atomic_store(ready[0], 1);
            }
            while atomic_load(ready[0]) == 0 {}
        }",
    );
    assert!(kernel.launch().on(&device("cpu", 2)).run().unwrap_err().to_string().contains("too late"));
}

#[test]
fn an_endless_loop_can_be_cancelled() {
    let nested =
        "for a in 0..999 { for b in 0..999 { for c in 0..999 { for d in 0..999 { y[0] += a + b + c + d; } } } }";
    for body in ["loop { y[0] += 1; }", "for i in 0..i64::MAX { y[0] += i; }", nested] {
        let (kernel, monitor) =
            (kernel(&format!("kernel k(y: out i64[1] = 0) threads(1) {{ print(\"\"); {body} }}")), Monitor::default());
        let cancel = |_: &str| monitor.cancel();
        let result = kernel.launch().on(&device("cpu", 0)).monitor(&monitor).print(&cancel).run();
        assert!(matches!(result, Err(Error::Cancelled)));
    }
}

#[test]
fn a_small_launch_runs_on_the_calling_thread() {
    let kernel = kernel("kernel k(y: out i32[n], n: i64) threads(n) { y[tid()] = 1; }");
    let workers = |n: i64| {
        let report = kernel.launch().on(&device("cpu", 0)).arg("n", n).prepare().unwrap().report().unwrap();
        report.details.iter().find(|(name, _)| name == "workers").unwrap().1.parse::<usize>().unwrap()
    };
    assert_eq!(workers(1000), 1);
    assert_eq!(workers(1 << 22), std::thread::available_parallelism().unwrap().get());
}

#[test]
fn large_values_need_no_large_stack_of_the_caller() {
    let kernel = kernel(
        "type M = [[f32; 64]; 64];
        kernel k(x: M[n], y: out M[n]) threads(n) {
            let mut s = [[0.0; 64]; 64];
            for i in 0..=tid() { if i % 2 == 0 { s += x[i]; } }
            y[tid()] = s;
        }",
    );
    let (x, device) = (vec![1f32; 3 * 4096], device("cpu", 1));
    let launch = || kernel.launch().on(&device).shaped("x", &x, &[3, 64, 64]).run().unwrap();
    let small = std::thread::Builder::new().stack_size(128 << 10);
    let outputs = std::thread::scope(|scope| small.spawn_scoped(scope, launch).unwrap().join().unwrap());
    assert_eq!(outputs["y"].as_slice::<f32>().unwrap(), [vec![1.0; 2 * 4096], vec![2.0; 4096]].concat());
}
