//! Worker threads, lent to one call at a time so that no call waits for another's work.

use std::sync::Mutex;

use rayon::{ThreadPool, ThreadPoolBuilder};

/// The pools kept for later calls, each with the process that owns its threads. A fork may copy this lock
/// while it is held, so nobody ever waits for it.
static IDLE: Mutex<Vec<(u32, ThreadPool)>> = Mutex::new(Vec::new());
const MOST_IDLE: usize = 8;

/// A pool that goes back to the idle ones when it is dropped.
pub struct Loan(Option<ThreadPool>);

impl Loan {
    /// `None` if threads cannot be started.
    pub fn new(size: usize) -> Option<Self> {
        let idle = IDLE.try_lock().ok().and_then(|mut idle| {
            // A forked child has its parent's pools without their threads, and must not even drop them.
            let process = std::process::id();
            idle.extract_if(.., |(owner, _)| *owner != process).for_each(std::mem::forget);
            let place = idle.iter().rposition(|(_, pool)| pool.current_num_threads() == size)?;
            Some(idle.remove(place).1)
        });
        idle.or_else(|| ThreadPoolBuilder::new().num_threads(size).build().ok()).map(|pool| Self(Some(pool)))
    }
}

impl std::ops::Deref for Loan {
    type Target = ThreadPool;

    fn deref(&self) -> &ThreadPool {
        self.0.as_ref().expect("the pool leaves only with the loan")
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let (Ok(mut idle), Some(pool)) = (IDLE.try_lock(), self.0.take()) {
            if idle.len() == MOST_IDLE {
                idle.remove(0);
            }
            idle.push((std::process::id(), pool));
        }
    }
}
