//! What a plan asks of a device: time, features and SMs.

use super::{
    kernel::{Kernel, Workload},
    types::{Action, KernelId, Plan, Task},
};
use crate::{
    base::{
        ids::{Id, IdVec},
        units::{Ns, US, write_size},
    },
    hardware::device::{DeviceProps, Occupancy},
    trace::{ProcessId, Stream},
};

/// More than a driver call takes when nothing holds it.
const CALL_TIME: Ns = 10 * US;
/// The first compute capability with programmatic dependent launch.
const DEPENDENT_LAUNCH_CAPABILITY: u32 = 90;

impl Plan {
    /// The kernels that only wait, and so take room and nothing else.
    pub fn sleeping_kernels(&self) -> Vec<&str> {
        let waits =
            |workload| matches!(workload, Workload::Time(_) | Workload::Cycles(_) | Workload::Items { .. });
        let sleeping = self.kernels.iter().filter(|kernel| waits(kernel.workload) && kernel.user.is_none());
        sleeping.map(|kernel| kernel.name.as_str()).collect()
    }

    /// A generous guess at how long the calls and ops take one after another.
    pub fn serial_time(&self, device: &DeviceProps) -> Ns {
        let launch_times: IdVec<KernelId, Ns> =
            self.kernels.iter().map(|kernel| kernel.launch_time(device)).collect();

        let mut total: Ns = 0;
        for op in &self.ops {
            let time = match op.task {
                Task::Launch { kernel } => launch_times[kernel],
                // Any link moves more than a byte a nanosecond.
                Task::Copy { bytes, .. } | Task::Memset { bytes } => bytes as Ns,
                Task::HostFunc { duration } => duration,
            };
            total = total.saturating_add(time);
        }
        for call in &self.calls {
            let time = if let Action::HostWork { duration } = call.action { duration } else { CALL_TIME };
            total = total.saturating_add(time);
        }
        let last_arrival = self.arrivals.iter().map(|arrival| arrival.after).max();
        total.saturating_add(last_arrival.unwrap_or(0))
    }

    /// The time, one after another, of the launches that run for a set time by the GPU's clock.
    pub fn set_kernel_time(&self, device: &DeviceProps) -> Ns {
        let launched = self.ops.iter().filter_map(|op| self.kernel(op));
        let timed =
            launched.filter(|kernel| kernel.user.is_none() && matches!(kernel.workload, Workload::Time(_)));
        timed.map(|kernel| kernel.launch_time(device)).fold(0, Ns::saturating_add)
    }

    /// Why a device cannot run this plan, if it cannot.
    pub fn unsupported(&self, device: &DeviceProps) -> Option<String> {
        if let Some(why) = self.kernels.iter().find_map(|kernel| unsupported_kernel(kernel, device)) {
            return Some(why);
        }
        if let Some(why) = self.streams.iter().find_map(|stream| unsupported_priority(stream, device)) {
            return Some(why);
        }
        for process in ProcessId::range(self.processes() as usize) {
            let sms = self.green_context_sms(process);
            if sms > device.sms {
                return Some(format!("the green contexts need {sms} SMs, and this GPU has {}", device.sms));
            }
        }
        None
    }

    fn green_context_sms(&self, process: ProcessId) -> u32 {
        self.streams.iter().filter(|stream| stream.process == process).filter_map(|stream| stream.sms).sum()
    }
}

fn unsupported_kernel(kernel: &Kernel, device: &DeviceProps) -> Option<String> {
    let name = &kernel.name;
    if kernel.code.needs_sm_90() && device.capability < DEPENDENT_LAUNCH_CAPABILITY {
        let capability = device.capability;
        return Some(format!("dependent launch of `{name}` needs sm_90, and this GPU is sm_{capability}"));
    }
    if kernel.config.shared > device.shared_per_block {
        let most = write_size(device.shared_per_block.into());
        return Some(format!("`{name}` asks for more shared memory than this GPU's limit of {most} a block"));
    }
    let Occupancy { blocks: blocks_per_sm, limited_by: resource } = device.occupancy(&kernel.config);
    if blocks_per_sm == 0 {
        return Some(format!("a block of `{name}` is over this GPU's limit of {resource} on an SM"));
    }
    let wave = device.wave(&kernel.config);
    if kernel.cooperative && kernel.config.blocks > wave {
        let blocks = kernel.config.blocks;
        return Some(format!(
            "the cooperative `{name}` has {blocks} blocks, and this GPU holds {wave} at once"
        ));
    }
    None
}

fn unsupported_priority(stream: &Stream, device: &DeviceProps) -> Option<String> {
    let top = device.top_priority;
    if (top..=0).contains(&stream.priority) {
        return None;
    }
    Some(format!("`{}` has priority {}, and this GPU has {top} to 0", stream.name, stream.priority))
}
