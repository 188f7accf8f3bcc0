//! What each change to a program would gain.
//!
//! [`traced`] builds a plan straight from a trace, in which every call and operation keeps its own time.
//! [`changes`] makes each fix to that plan, the model replays it, and [`search`] picks the combinations
//! that are worth trying. All that comes out is a prediction.

mod account;
pub mod causes;
mod changes;
mod close_up;
mod fix;
mod forecast;
mod hardware;
mod overhead;
mod predict;
mod replay;
mod search;
#[cfg(test)]
mod tests;
mod traced;

pub use account::{Hint, HintName, Kind, Part, Phase};
pub use close_up::{CloseUp, close_ups, step_around};
pub use fix::Fix;
pub use forecast::{Blocker, Forecast, Gain, HostTimes, Obstacle, Site, Source, WORTH_MAKING};
pub use overhead::HostOverhead;
pub use predict::{Known, predict};
pub use traced::{JITTER, leads, waits_for_loader};
