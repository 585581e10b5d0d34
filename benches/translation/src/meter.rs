//! Measures a piece of work's CPU time and peak memory.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::hint::black_box;
use std::sync::LazyLock;

use cpu_time::ThreadTime;
use mimalloc::MiMalloc;

#[derive(Clone, Copy)]
pub struct Cost {
    pub nanos: f64,
    /// Read and written.
    pub bytes: usize,
    /// The most that was allocated at once.
    pub peak: usize,
}

impl Cost {
    pub fn per_byte(self) -> f64 {
        self.nanos / self.bytes as f64
    }
}

/// Does the work once, and returns the bytes that it read and wrote.
pub type Run = Box<dyn FnMut() -> usize>;

/// The quickest of five batches, which is the one that other processes disturbed least.
pub fn measure(mut run: Run) -> Cost {
    const BATCH_NANOS: f64 = 1e6;
    let first = first_cost(&mut run);
    let runs = (BATCH_NANOS / first.nanos).clamp(1.0, 1000.0) as u32;
    let batches = (0..5).map(|_| time(|| (0..runs).for_each(|_| _ = black_box(run()))));
    Cost { nanos: batches.fold(f64::MAX, f64::min) / f64::from(runs), ..first }
}

/// How many times as much the larger of two inputs costs.
pub struct Growth {
    pub time: f64,
    pub memory: f64,
}

/// The median of nine rounds. The sizes take turns, so that the machine's drift meets both alike, and start with the
/// processor's caches emptied, which only the smaller would fit.
pub fn compare(mut runs: [Run; 2]) -> Growth {
    static BALLAST: LazyLock<Vec<u8>> = LazyLock::new(|| vec![1; 96 << 20]);
    let [small, large] = runs.each_mut().map(first_cost);
    let round = |_| {
        let [small, large] = runs.each_mut().map(|run| {
            black_box(black_box(&BALLAST[..]).iter().step_by(64).max());
            time(|| _ = black_box(run()))
        });
        large / small
    };
    Growth { time: median(&Vec::from_iter((0..9).map(round))), memory: large.peak as f64 / small.peak as f64 }
}

pub fn median(figures: &[f64]) -> f64 {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

fn first_cost(run: &mut Run) -> Cost {
    HELD.set((0, 0));
    let mut bytes = 0;
    let nanos = time(|| bytes = run());
    Cost { nanos, bytes, peak: HELD.get().1 as usize }
}

fn time(work: impl FnOnce()) -> f64 {
    let start = ThreadTime::now();
    work();
    start.elapsed().as_nanos() as f64
}

thread_local! {
    /// Bytes allocated now, and at most.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

fn note(change: isize) {
    let (now, most) = HELD.get();
    HELD.set((now + change, most.max(now + change)));
}

/// The proxy's allocator, counted.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each call goes to mimalloc unchanged, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(layout.size() as isize);
        unsafe { MiMalloc.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        note(-(layout.size() as isize));
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        note(size as isize - layout.size() as isize);
        unsafe { MiMalloc.realloc(pointer, layout, size) }
    }
}
