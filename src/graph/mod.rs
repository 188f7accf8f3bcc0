//! The dependency graph of a trace, and all that is read from it.
//!
//! A trace has times, and few reasons. [`link`] works out once who waited for whom: its nodes are the calls
//! and the GPU's operations, across threads, processes and devices. Nothing else infers that.
//!
//! - [`causes`] says why each operation waited, and [`path`] what the whole span waited for.
//! - [`timings`] gives each node of a stretch its own lengths, a fix in [`fixes`] edits those, and
//!   [`schedule`] runs them again. [`predict`] does that for each of the [`doubts`], which gives a range.
//! - [`steps`] finds what repeats, [`window`] what counts and how much, and [`stretches`] what is replayed.

mod account;
mod blame;
pub mod causes;
mod close_up;
mod doubts;
mod fixes;
mod forecast;
mod hardware;
mod hints;
mod link;
mod mean_step;
mod path;
mod predict;
pub mod ranks;
mod replay;
mod schedule;
mod search;
mod set_up;
mod sharing;
mod steps;
mod stream_order;
mod stretches;
#[cfg(test)]
mod tests;
mod timings;
mod window;

pub use account::{Hint, HintName, Kind, Part, Phase};
pub use close_up::{CloseUp, step_around};
pub use doubts::COST_DOUBT;
pub use fixes::{Blocker, Fix, GRAPH_LAUNCH_IN_LAUNCHES, LEAST_KERNELS, SMALL_COPY};
pub use forecast::{Forecast, Gain, HostTimes, Site, WORTH_MAKING};
pub use hardware::{Hardware, Rate, Source};
pub use link::{EdgeKind, Graph, HostId, Wait, tolerances::JITTER};
pub use mean_step::{MeanStep, Work, mean_steps};
pub use predict::{Known, Prediction, host_work_savings, predict, predict_whole};
pub use replay::{HostOverhead, NoForecast};
pub use steps::Steps;
pub use window::Window;
