//! The library's one error type.

/// The result of any call that can be refused.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call was refused. Each message says what was given and what is allowed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A parameter has the wrong shape, or a value outside its domain.
    #[error("{name} {problem}")]
    Parameter {
        /// The parameter's name, such as `transmat`.
        name: String,
        /// The rest of the sentence.
        problem: String,
    },
    /// A value in the data is one that the model cannot take.
    #[error("row {row}, column {name}: {value} is not {expected}")]
    Observation {
        /// The row, counted from 0.
        row: usize,
        /// The column's place in the data, counted from 0.
        column: usize,
        /// The column's name in the model.
        name: String,
        /// The value found; NaN where it is missing.
        value: f64,
        /// What the column must hold.
        expected: String,
    },
    /// The data or the options do not fit together.
    #[error("{0}")]
    Input(String),
    /// State probabilities or a path were asked of a sequence that the model cannot produce.
    #[error(
        "sequence {sequence} is impossible under the model: every state path has probability zero by row {row}"
    )]
    Impossible {
        /// The sequence, counted from 0.
        sequence: usize,
        /// The first row of the data that no path of that sequence gets through, counted from 0.
        row: usize,
    },
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: std::path::PathBuf,
        /// What the operating system said.
        cause: std::io::Error,
    },
    /// A call needs more memory than the system will give. Nothing was changed.
    #[error("out of memory: could not allocate {} for {purpose}", crate::memory::size_in_words(*bytes))]
    OutOfMemory {
        /// The bytes that were asked for.
        bytes: usize,
        /// What they were for, in words that tell the caller which size to reduce.
        purpose: String,
    },
    /// The [`Runtime`](crate::Runtime)'s interrupt check asked to stop.
    #[error("interrupted")]
    Interrupted,
    /// The caller's own code failed inside a call, as a remote data set may.
    #[error(transparent)]
    External(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// A complaint about the parameter `name`; `problem` completes the sentence.
    pub fn parameter(name: &str, problem: impl Into<String>) -> Self {
        Self::Parameter { name: name.into(), problem: problem.into() }
    }
}

/// Returns [`Error::Input`] with the formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Input(format!($($message)+)));
        }
    };
}
pub(crate) use require;
