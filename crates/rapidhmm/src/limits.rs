//! The largest models accepted. Anything larger is refused before memory is set aside for it.

/// States in a model. Past a few thousand, the transitions have to be sparse.
pub const MAX_STATES: usize = 100_000;

/// States in a model whose [`time_to`](crate::Model::time_to) is wanted.
pub const MAX_PASSAGE_STATES: usize = 1024;

/// States in a chain in continuous time, whose every interval has a full matrix.
pub const MAX_CONTINUOUS_STATES: usize = 128;

/// Columns that one emission reads.
pub const MAX_COLUMNS: usize = 100_000;

/// Components in each state of a mixture.
pub const MAX_COMPONENTS: usize = 10_000;

/// Values in one parameter, such as states × states or states × symbols.
pub const MAX_VALUES: usize = 1 << 27;

/// Bytes in a model file, which is room for some forty million values.
pub const MAX_FILE_BYTES: u64 = 1 << 30;

/// Levels of one random term.
pub const MAX_LEVELS: usize = 1_000_000;

/// Random effects that are linked through sequences. Each adds four E-steps to every step of a fit.
pub const MAX_LINKED_EFFECTS: usize = 256;

/// Free parameters in a model whose standard errors are wanted.
pub const MAX_UNCERTAIN: usize = 2000;

/// Clusters in a mixture.
pub const MAX_CLUSTERS: usize = 1000;

/// A rate in continuous time. Its product with any time is still a finite number.
pub const MAX_RATE: f64 = 1e150;

/// The mean of a law of stays, in rows.
pub const MAX_MEAN_STAY: f64 = 1e15;

/// The rows for which a stay is followed in order to look ahead.
pub const MAX_STAY: usize = 1 << 25;
