//! Work on a series of items, shared among threads, whose results are taken in order.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

/// Each thread fetches an item, and works on it while it is still in the cache. The thread that has the result
/// which is due gives it to `consume`, and with it those that were done early. So a thread that is held up stops
/// nobody, until as many results wait as there are threads. The first error ends it.
pub fn map_in_order<I, T: Send>(
    threads: usize,
    items: impl Iterator<Item = I> + Send,
    work: impl Fn(I) -> Result<T> + Sync,
    consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let (items, consume, turn_taken) =
        (Mutex::new(items.fuse().enumerate()), Mutex::new(consume), Condvar::new());
    let queue = Mutex::new(Queue { turn: 0, early: BTreeMap::new(), outcome: Ok(()), is_over: false });
    // Returns whether there may be more to do.
    let take_one = || {
        let Some((number, item)) = lock(&items).next() else { return false };
        let result = work(item);
        let mut state = lock(&queue);
        state.early.insert(number, result);
        while let turn = state.turn
            && !state.is_over
            && let Some(result) = state.early.remove(&turn)
        {
            drop(state);
            let outcome = result.and_then(&mut *lock(&consume));
            state = lock(&queue);
            (state.turn, state.is_over, state.outcome) =
                (turn + 1, state.is_over || outcome.is_err(), outcome);
            turn_taken.notify_all();
        }
        let waiting = turn_taken.wait_while(state, |state| state.early.len() > threads && !state.is_over);
        !waiting.unwrap_or_else(PoisonError::into_inner).is_over
    };
    let take_all = || {
        // A thread that panics never takes its turn, so the others must not wait for it.
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| while take_one() {})) {
            lock(&queue).is_over = true;
            turn_taken.notify_all();
            resume_unwind(panic);
        }
    };
    // A small file is done before any thread would have started.
    if take_one() && take_one() {
        std::thread::scope(|scope| {
            // If the system has no thread to spare, this one does the work.
            (1..threads).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, take_all)));
            take_all();
        });
    }
    queue.into_inner().unwrap_or_else(PoisonError::into_inner).outcome
}

struct Queue<T> {
    /// The number of the item whose result is due.
    turn: usize,
    early: BTreeMap<usize, Result<T>>,
    outcome: Result<()>,
    is_over: bool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_up_to_the_first_error() {
        let mut seen = Vec::new();
        let work = |item: usize| if item >= 500 { Err(anyhow::anyhow!("{item}")) } else { Ok(item) };
        let outcome = map_in_order(5, 0..1000, work, |item| {
            seen.push(item);
            Ok(())
        });
        assert_eq!(outcome.unwrap_err().to_string(), "500");
        assert!(seen.into_iter().eq(0..500));
    }
}
