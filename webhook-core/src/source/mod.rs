//! One provider account: catching up on it, and caring for its endpoints and their secrets.

mod account;
mod care;
mod catch_up;
mod key;
mod lookup;
mod plan;
mod record;
mod recovery;

pub(crate) use account::AnyAccount;
pub use account::{Account, Registration};
pub(crate) use care::Carer;
pub use catch_up::{CatchUp, CaughtUp, Found, Unchecked};
pub(crate) use catch_up::{Depth, Pursuit};
pub(crate) use key::random_bytes;
pub use key::{StoreKey, StoreKeyError};
pub use recovery::{Recovery, Round, SourceError};
