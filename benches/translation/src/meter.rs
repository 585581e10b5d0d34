//! Measures a piece of work's CPU time and peak memory.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::hint::black_box;
use std::sync::LazyLock;
use std::time::Duration;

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

/// What the processor's caches hold when a run starts.
#[derive(Clone, Copy)]
pub enum Caches {
    Warm,
    /// For comparing sizes, of which only the smaller would fit.
    Emptied,
}

/// The quickest of five batches, which is the one that other processes disturbed least.
/// `work` returns the bytes that it read and wrote.
pub fn measure(caches: Caches, mut work: impl FnMut() -> usize) -> Cost {
    const BATCH: Duration = Duration::from_millis(1);
    static BALLAST: LazyLock<Vec<u8>> = LazyLock::new(|| vec![1; 96 << 20]);
    HELD.set((0, 0));
    let start = ThreadTime::now();
    let bytes = work();
    let peak = HELD.get().1 as usize;
    let (runs, ballast) = match caches {
        Caches::Warm => (BATCH.div_duration_f64(start.elapsed()).clamp(1.0, 1000.0) as u32, &[][..]),
        Caches::Emptied => (1, &BALLAST[..]),
    };
    let batch = |_| {
        black_box(black_box(ballast).iter().step_by(64).max());
        let start = ThreadTime::now();
        (0..runs).for_each(|_| _ = black_box(work()));
        start.elapsed()
    };
    let quickest = (0..5).map(batch).min().unwrap_or_default();
    Cost { nanos: quickest.as_nanos() as f64 / f64::from(runs), bytes, peak }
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
