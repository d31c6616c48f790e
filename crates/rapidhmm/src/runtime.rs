//! Where the work runs: threads, instruction set and interruption.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use crate::inference::ForcedPlan;
use crate::pool::Loan;
use crate::simd::{self, Level};
use crate::{Error, Result};

/// Settings for every call made inside [`Runtime::install`]. None of them but the instruction set changes
/// a single bit of any result.
///
/// ```
/// let answer = rapidhmm::Runtime::new().threads(1).install(|| 6 * 7);
/// assert_eq!(answer, 42);
/// ```
#[derive(Clone, Default)]
pub struct Runtime {
    threads: Option<usize>,
    /// The cores that the machine is taken to have.
    cores: Option<usize>,
    plan: Option<ForcedPlan>,
    level: Option<Level>,
    interrupt: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

thread_local! {
    static CURRENT: RefCell<Runtime> = const { RefCell::new(Runtime::new()) };
}

impl Runtime {
    /// As many threads as `OMP_NUM_THREADS` allows, or else one a core, and the widest vectors at hand.
    pub const fn new() -> Self {
        Self { threads: None, cores: None, plan: None, level: None, interrupt: None }
    }

    /// Uses at most this many threads, the calling one among them, and never more than one a core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads.max(1)), ..self }
    }

    /// Acts as if the machine had this many cores, so that a test can run more threads than it has.
    #[doc(hidden)]
    pub fn pretend_cores(self, cores: usize) -> Self {
        Self { cores: Some(cores.max(1)), ..self }
    }

    /// Runs the recursions in this way, whatever it costs, so that a test can cover each. The last digits may change.
    #[doc(hidden)]
    pub fn force_plan(self, plan: ForcedPlan) -> Self {
        Self { plan: Some(plan), ..self }
    }

    /// Uses this instruction set, one of [`simd::levels`], so that a test can cover each.
    #[doc(hidden)]
    pub fn level(self, level: Level) -> Self {
        Self { level: Some(level), ..self }
    }

    /// Polls `check` often, from any thread, and ends with [`Error::Interrupted`] once it returns true.
    pub fn interrupt_when(self, check: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { interrupt: Some(Arc::new(check)), ..self }
    }

    /// Runs `work` on this thread with these settings.
    pub fn install<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Runtime, Option<Level>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(std::mem::take(&mut self.0));
                simd::force_level(self.1);
            }
        }
        let level = simd::force_level(self.level);
        let _restore = Restore(CURRENT.replace(self), level);
        work()
    }

    /// The settings in force on this thread.
    pub fn current() -> Self {
        CURRENT.with_borrow(Clone::clone)
    }

    /// The number of threads that these settings come to.
    pub fn thread_count(&self) -> usize {
        static CORES: OnceLock<usize> = OnceLock::new();
        let from_environment = || std::env::var("OMP_NUM_THREADS").ok()?.parse().ok().filter(|&n| n > 0);
        let cores = || *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from));
        self.threads.or_else(from_environment).unwrap_or(usize::MAX).min(self.cores.unwrap_or_else(cores))
    }
}

/// The plan that a test has asked for.
pub(crate) fn forced_plan() -> Option<ForcedPlan> {
    CURRENT.with_borrow(|runtime| runtime.plan)
}

/// Fails if the caller has asked to stop.
pub(crate) fn poll() -> Result<()> {
    let check = CURRENT.with_borrow(|runtime| runtime.interrupt.clone());
    if check.is_some_and(|check| check()) { Err(Error::Interrupted) } else { Ok(()) }
}

/// Runs tasks `0..count` on all threads and hands the results to `merge` in that order, so that the
/// outcome does not depend on the thread count. Parallel calls inside a task stay on its thread.
pub(crate) fn in_order<T: Send>(
    count: usize,
    task: impl Fn(usize) -> Result<T> + Sync,
    mut merge: impl FnMut(T) + Send,
) -> Result<()> {
    let runtime = Runtime::current();
    let threads = if count > 1 { runtime.thread_count() } else { 1 };
    let Some(pool) = (threads > 1).then(|| Loan::new(threads - 1)).flatten() else {
        return (0..count).try_for_each(|index| task(index).map(&mut merge));
    };

    let next = AtomicUsize::new(0);
    let queue = Mutex::new((0, BTreeMap::new(), merge, Ok(())));
    let take_tasks = || {
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && index < count
        {
            let result = task(index);
            if result.is_err() {
                next.store(count, Ordering::Relaxed);
            }
            let (merged, waiting, merge, outcome) =
                &mut *queue.lock().unwrap_or_else(PoisonError::into_inner);
            waiting.insert(index, result);
            while outcome.is_ok()
                && let Some(result) = waiting.remove(merged)
            {
                *outcome = result.map(&mut *merge);
                *merged += 1;
            }
        }
    };
    let work = || runtime.clone().threads(1).install(take_tasks);
    // The caller works too, since it can start while the others are waking.
    let mut polled = Ok(());
    pool.in_place_scope(|scope| {
        let (working, finished) = std::sync::mpsc::channel::<()>();
        for working in std::iter::repeat_n(working, threads.min(count) - 1) {
            scope.spawn(move |_| {
                work();
                drop(working);
            });
        }
        work();
        // It alone can see Python's signals, so it goes on polling for as long as the others work.
        while finished.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout)
            && polled.is_ok()
        {
            polled = poll();
        }
    });
    polled?;
    queue.into_inner().unwrap_or_else(PoisonError::into_inner).3
}

/// The results of tasks `0..count`, computed on all threads.
pub(crate) fn map<T: Send>(count: usize, task: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let mut results = Vec::with_capacity(count);
    in_order(count, task, |result| results.push(result))?;
    Ok(results)
}

/// Hands each of the `parts`, which may borrow mutably, to `task` with its index, on all threads.
pub(crate) fn for_each<T>(
    parts: impl ExactSizeIterator<Item = T> + Send,
    task: impl Fn(usize, T) -> Result<()> + Sync,
) -> Result<()> {
    let (count, parts) = (parts.len(), Mutex::new(parts.enumerate()));
    let next = || parts.lock().unwrap_or_else(PoisonError::into_inner).next();
    in_order(count, |_| poll().and_then(|()| next().map_or(Ok(()), |(index, part)| task(index, part))), drop)
}
