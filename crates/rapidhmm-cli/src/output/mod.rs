//! Where results go, and how they are written.

mod destination;
mod echo;
mod rows;

pub use self::destination::Destination;
pub use self::echo::Echo;
pub use self::rows::Rows;
