//! What only API v2 has: moves of one mail, routes for drafts, a signed webhook, and stars that only a listing shows.

mod send;
mod signature;
mod stars;
mod transfer;

pub use self::signature::Signature;
pub use self::stars::Stars;
