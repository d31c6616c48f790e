//! Running the library without the GIL, while Ctrl-C still works.

use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use rapidhmm::Runtime;

use crate::error::{Result, external, invalid};

/// Taking the GIL may mean waiting for another Python thread, so it is done no more often than this.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// The thread count that `n_jobs` asks for, but at most one a core. As in joblib, -1 is one thread a core,
/// and -2 one fewer.
pub fn threads(n_jobs: Option<isize>) -> Result<Option<usize>> {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    match n_jobs {
        None => Ok(None),
        Some(0) => Err(invalid("n_jobs must be a number of threads, -1 for all cores, or None; not 0")),
        Some(count @ 1..) => Ok(Some(count.unsigned_abs().min(*CORES))),
        Some(fewer) => Ok(Some((*CORES + 1).saturating_add_signed(fewer))),
    }
}

/// Runs `work` without the GIL. What a signal handler raises meanwhile ends the work and is passed on.
pub fn detached<T: Send>(
    py: Python<'_>,
    threads: Option<usize>,
    work: impl FnOnce() -> rapidhmm::Result<T> + Send,
) -> rapidhmm::Result<T> {
    Watch::new().detached(py, threads, work)
}

/// The first exception that Python raised during some work, in a signal handler or a callback.
pub struct Watch {
    caller: ThreadId,
    due: Mutex<Option<Instant>>,
    raised: OnceLock<PyErr>,
}

impl Watch {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { caller: thread::current().id(), due: Mutex::new(None), raised: OnceLock::new() })
    }

    /// As [`detached`], for work that [calls](Self::call) back into Python.
    pub fn detached<T: Send>(
        self: &Arc<Self>,
        py: Python<'_>,
        threads: Option<usize>,
        work: impl FnOnce() -> rapidhmm::Result<T> + Send,
    ) -> rapidhmm::Result<T> {
        let watch = Arc::clone(self);
        let runtime = threads.map_or_else(Runtime::new, |count| Runtime::new().threads(count));
        let outcome = py.detach(|| runtime.interrupt_when(move || watch.has_raised()).install(work));
        self.raised.get().map_or(outcome, |raised| Err(external(raised.clone_ref(py))))
    }

    /// Runs Python code in the midst of the work, which ends soon after if the code raises.
    pub fn call(&self, code: impl FnOnce(Python<'_>) -> PyResult<()>) {
        if let Err(raised) = Python::attach(code) {
            self.raised.get_or_init(|| raised);
        }
    }

    /// Only the calling thread can run Python's handlers; the others learn the outcome from it.
    fn has_raised(&self) -> bool {
        if thread::current().id() == self.caller && self.is_due() {
            self.call(|py| py.check_signals());
        }
        self.raised.get().is_some()
    }

    fn is_due(&self) -> bool {
        let (now, mut due) = (Instant::now(), self.due.lock().unwrap_or_else(PoisonError::into_inner));
        let has_come = now >= *due.get_or_insert(now + SIGNAL_INTERVAL);
        if has_come {
            *due = None;
        }
        has_come
    }
}
