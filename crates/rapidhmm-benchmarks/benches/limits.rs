//! What this machine can do at best, as JSON: the rates that bound every operation of the engine.

use std::hint::black_box;
use std::time::Instant;

use rapidhmm::simd::{Row, SumProduct, TallMatrix};
use rapidhmm::vectorized;

/// Units a second in the fastest of many runs.
fn rate(units: usize, mut run: impl FnMut()) -> f64 {
    let timed = |_| {
        let start = Instant::now();
        run();
        units as f64 / start.elapsed().as_secs_f64()
    };
    (0..40).map(timed).fold(0.0, f64::max)
}

fn main() {
    const SIZE: usize = 48;
    const REPEATS: usize = 2000;
    let (input, mut output) = ([Row::splat(-0.5); SIZE], [Row::default(); SIZE]);
    let numbers = Row::flatten(&input).len() * REPEATS;

    let matrix = TallMatrix::from_fn(SIZE, SIZE, |_, _| 0.5);
    let multiply_adds = rate(SIZE * numbers, || {
        vectorized!(s => for _ in 0..REPEATS {
            matrix.multiply::<SumProduct, _>(s, black_box(&input), #[inline(always)] |i, sum| output[i] = sum.row());
            black_box(&mut output);
        });
    });
    let exponentials = rate(numbers, || {
        vectorized!(s => for _ in 0..REPEATS {
            for (out, row) in output.iter_mut().zip(black_box(&input)) {
                *out = row.load(s).exp_in_range().row();
            }
            black_box(&mut output);
        });
    });

    let mut memory = vec![0_u8; 256 << 20];
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let bytes = rate(memory.len(), || {
        let share = memory.len() / cores;
        std::thread::scope(|scope| {
            memory.chunks_mut(share).for_each(|part| drop(scope.spawn(|| part.fill(1))))
        });
        black_box(&mut memory);
    });
    println!(
        "{}",
        serde_json::json!({"multiply_adds": multiply_adds, "exponentials": exponentials, "bytes": bytes})
    );
}
