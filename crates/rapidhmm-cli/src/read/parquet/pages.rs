//! Refuses a Parquet page that claims more than it holds, before the decoder sets memory aside for the claim.

use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};

pub struct CheckedPages(pub Box<dyn PageReader>);

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        match self.0.get_next_page()? {
            // Each entry takes a byte at least, bar the two that a dictionary of booleans can have.
            Some(Page::DictionaryPage { buf, num_values, .. }) if num_values as usize > buf.len() + 2 => {
                Err(ParquetError::General(format!(
                    "the file is damaged: a dictionary of {} bytes claims {num_values} values",
                    buf.len()
                )))
            }
            page => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.0.skip_next_page()
    }
}

impl Iterator for CheckedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
