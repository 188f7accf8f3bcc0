//! Kernels that are not ours, and so do not stamp their own times: the user's, and cuBLAS's.

use serde::{Deserialize, Serialize};

use super::array::Array;
use crate::{cuda::cublas::Precision, kernels::image::Image};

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
