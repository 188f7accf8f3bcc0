//! A kernel, with its launch configuration resolved for a device. The user's and cuBLAS's do not stamp their
//! own times.

use serde::{Deserialize, Serialize};

use super::array::Array;
use crate::{
    base::units::Ns,
    cuda::cublas::Precision,
    hardware::device::{DeviceProps, LaunchConfig},
    kernels::{Code, image::Image},
};

/// A thread reads 16 bytes at a time, in a microsecond or so at worst.
const SLOWEST_THREAD_NS_PER_BYTE: u64 = 64;
/// Every supported GPU's memory is faster than this.
const SLOWEST_GPU_BYTES_PER_NS: u64 = 100;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    pub code: Code,
    pub config: LaunchConfig,
    pub workload: Workload,
    pub cold: bool,
    /// Its blocks start all at once, or not at all.
    pub cooperative: bool,
    pub stamp_blocks: bool,
    /// What the GPU runs in place of `code`, which with `workload` then only stands in for it in the model.
    pub user: Option<Box<UserKernel>>,
}

/// How much a kernel does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Workload {
    /// Each block stays for this long.
    Time(Ns),
    Cycles(u64),
    /// Each block does the arithmetic that takes this long when the kernel runs alone.
    Arithmetic(Ns),
    /// The grid sums this many bytes.
    Sum(u64),
    /// The launches share `count` items.
    Items {
        each: Ns,
        count: u64,
    },
    /// Only running it can tell.
    Unknown,
}

impl Kernel {
    /// The same work, with no option that changes how it is launched.
    pub fn plain(&self) -> Self {
        let code = Code { waits: false, triggers: false, ..self.code };
        // A user's kernel may sync its grid, which it cannot do in an ordinary launch.
        let cooperative = self.cooperative && self.user.is_some();
        Self { code, cold: false, cooperative, stamp_blocks: false, ..self.clone() }
    }

    pub fn is_gemm(&self) -> bool {
        matches!(self.user.as_deref(), Some(UserKernel::Gemm(_)))
    }

    /// A generous guess at one block's time when nothing contends, for deadlines and timeouts.
    pub fn block_time(&self) -> Ns {
        match self.workload {
            Workload::Time(time) | Workload::Arithmetic(time) => time,
            Workload::Cycles(cycles) => cycles as Ns,
            Workload::Sum(bytes) => {
                let threads = self.config.blocks * u64::from(self.config.threads);
                let bound_by_threads = bytes * SLOWEST_THREAD_NS_PER_BYTE / threads;
                let bound_by_memory = bytes / SLOWEST_GPU_BYTES_PER_NS;
                bound_by_threads.max(bound_by_memory) as Ns
            }
            Workload::Items { each, count } => each.saturating_mul(count.div_ceil(self.config.blocks) as Ns),
            Workload::Unknown => 0,
        }
    }

    /// The same for a whole launch.
    pub fn launch_time(&self, device: &DeviceProps) -> Ns {
        if let Workload::Sum(_) = self.workload {
            // The guess for a block already allows for all the bytes.
            return self.block_time();
        }
        let waves = self.config.blocks.div_ceil(device.wave(&self.config).max(1));
        self.block_time().saturating_mul(waves as Ns)
    }

    /// The size of the device buffer that it reads, if it reads one.
    pub fn buffer_bytes(&self) -> Option<u64> {
        match self.workload {
            Workload::Sum(bytes) => Some(bytes),
            Workload::Time(_)
            | Workload::Cycles(_)
            | Workload::Arithmetic(_)
            | Workload::Items { .. }
            | Workload::Unknown => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum UserKernel {
    Custom(Custom),
    Gemm(Gemm),
    /// A `.cu` file on a machine with no compiler. Only the model can run it.
    Uncompiled {
        why: String,
        /// Its source may declare shared memory, whose size only a compiler can tell.
        may_have_shared: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Custom {
    pub function: CustomFunction,
    pub blocks: [u32; 3],
    pub arguments: Vec<Argument>,
    /// Its file tells how much static shared memory it has.
    pub is_shared_known: bool,
}

/// All that decides how many of a custom kernel's blocks fit on an SM.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CustomFunction {
    pub image: Image,
    pub symbol: String,
    pub threads: [u32; 3],
    pub dynamic_shared: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Argument {
    /// Its address.
    Array(Array),
    Bits(u64),
}

/// C = A × B, where C has `m` rows and `n` columns.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Gemm {
    pub precision: Precision,
    pub m: u32,
    pub n: u32,
    pub k: u32,
    /// A, B and C.
    pub matrices: [Array; 3],
}

impl UserKernel {
    /// Whether its static shared memory, and so what fits beside it, is known with no driver.
    pub fn is_shared_known(&self) -> bool {
        match self {
            Self::Custom(custom) => custom.is_shared_known,
            Self::Gemm(_) => true,
            Self::Uncompiled { may_have_shared, .. } => !may_have_shared,
        }
    }

    pub fn has_array_per_stream(&self) -> bool {
        match self {
            Self::Custom(custom) => custom
                .arguments
                .iter()
                .any(|argument| matches!(argument, Argument::Array(array) if array.per_stream)),
            Self::Gemm(gemm) => gemm.matrices.iter().any(|array| array.per_stream),
            Self::Uncompiled { .. } => false,
        }
    }
}
