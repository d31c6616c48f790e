//! Where results go, and how they are written.

mod destination;
mod rows;

pub use self::destination::Destination;
pub use self::rows::Rows;
