//! Where results go, and how they are written.

mod destination;
mod piece;
mod rows;

pub use self::destination::Destination;
pub use self::piece::Piece;
pub use self::rows::Rows;
