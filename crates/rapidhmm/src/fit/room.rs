//! Checks that there is memory for a fit before it begins, since its many small copies cannot fail cleanly.

use crate::{Model, Result, memory};

/// How many copies of the parameters are alive at the peak of plain steps, of an accelerated run, and of a search.
/// Each copy of the model that is being stepped also has its statistics and its tables of densities.
pub(super) const PLAIN_COPIES: usize = 3;
pub(super) const ACCELERATED_COPIES: usize = 16;
pub(super) const SEARCH_COPIES: usize = 48;
const STATISTICS_COPIES: usize = 4;

impl Model {
    /// Fails unless there is room for so many copies of the parameters, and for the statistics.
    pub(super) fn check_room_to_fit(&self, copies: usize) -> Result<()> {
        let Some((name, _, largest)) = self.named_parameters().max_by_key(|(_, _, one)| one.values().len())
        else {
            return Ok(());
        };
        let values = copies * self.parameters().map(|one| one.values().len()).sum::<usize>();
        let check = |len| {
            memory::check_room::<f64>(
                len,
                format_args!("a fit in which {name} has shape {:?}", largest.shape()),
            )
        };
        // Preparing the densities takes memory too, so the parameters are checked by themselves first.
        check(values)?;
        let sums: usize = self.densities()?.iter().map(|density| density.statistics_len()).sum();
        check(values + STATISTICS_COPIES * sums)
    }
}
