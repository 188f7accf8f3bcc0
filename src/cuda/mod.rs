//! The CUDA driver. All calls into it are here, and each method makes only the calls that it names:
//! this tool measures hidden synchronization, so it must add none.

pub mod activity;
mod api;
mod constants;
mod context;
pub mod cublas;
#[path = "../../recorder/cupti/mod.rs"]
#[allow(dead_code, reason = "it is the recorder's, which uses all of it")]
pub mod cupti;
mod custom;
mod device;
mod error;
mod handles;
mod issue;
mod memory;
pub mod nvrtc;
mod profiling;
mod settings;

pub use context::{Context, FunctionAttributes};
pub use custom::CustomLaunch;
pub use device::{Device, DeviceInfo};
pub use error::{CudaError, Result};
pub use handles::{Event, Function, Graph, GraphSource, GreenContext, Module, Stream};
pub use issue::{Arguments, Grid, HostTask, Launch, Transfer};
pub use memory::{Buffer, MemoryKind};
pub use profiling::locate_cupti;
pub use settings::{Pool, Schedule};
