//! The user's cuBLAS, loaded at run time.

use std::{
    ffi::{CStr, c_char},
    sync::OnceLock,
};

use super::{
    activity,
    api::Handle,
    constants::STREAM_LEGACY,
    cupti::find::Library,
    error::{CudaError, Result},
    handles::Stream,
    memory::Buffer,
    profiling::target,
};
use crate::base::keyword::keywords;

const LIBRARY: Library = Library {
    name: "cuBLAS",
    needed_by: "a gemm",
    file: "libcublas.so",
    variable: "CONCBENCH_CUBLAS",
    wheel: "cublas",
    // It can be asked only through a context.
    knows_gpu: |_, _| true,
};

// The numbers of `cublas_api.h` and `library_types.h`.
const STATUS_SUCCESS: u32 = 0;
const STATUS_ARCH_MISMATCH: u32 = 8;
const STATUS_NOT_SUPPORTED: u32 = 15;
const OP_N: u32 = 0;
const GEMM_DEFAULT: i32 = -1;
const COMPUTE_32F: u32 = 68;
const COMPUTE_32F_FAST_TF32: u32 = 77;
const R_32F: u32 = 0;
const R_16F: u32 = 2;
const R_16BF: u32 = 14;
/// The major version, the minor one and the patch level.
const VERSION_PROPERTIES: [u32; 3] = [0, 1, 2];

keywords! {
    /// What the three matrices hold. Sums are always in 32 bits.
    pub enum Precision {
        F32 = "f32",
        /// They hold `f32`, which the tensor cores round.
        Tf32 = "tf32",
        F16 = "f16",
        Bf16 = "bf16",
    }
}

#[rustfmt::skip]
type GemmEx = unsafe extern "C" fn(
    Handle, u32, u32, i32, i32, i32,
    *const f32, u64, u32, i32, u64, u32, i32,
    *const f32, u64, u32, i32, u32, i32,
) -> u32;

pub struct Cublas {
    create: unsafe extern "C" fn(*mut Handle) -> u32,
    set_stream: unsafe extern "C" fn(Handle, Handle) -> u32,
    set_workspace: unsafe extern "C" fn(Handle, Handle, usize) -> u32,
    gemm: GemmEx,
    property: extern "C" fn(u32, &mut i32) -> u32,
    status_name: extern "C" fn(u32) -> *const c_char,
}

/// One of cuBLAS's handles, for one thread at a time. It lasts as long as the process.
#[derive(Clone, Copy)]
pub struct Blas {
    library: &'static Cublas,
    handle: Handle,
}

/// C = A × B, in columns with no padding.
#[derive(Clone, Copy)]
pub struct Product {
    pub precision: Precision,
    pub m: u32,
    pub n: u32,
    pub k: u32,
    /// The addresses of A, B and C.
    pub matrices: [u64; 3],
}

impl Cublas {
    /// Loading does not initialize CUDA. A process has one GPU, so the first call chooses for all. The
    /// error says how to install it.
    pub fn load(capability: Option<u32>) -> Result<&'static Self> {
        static CUBLAS: OnceLock<Option<Cublas>> = OnceLock::new();
        let loaded = CUBLAS.get_or_init(|| Self::open(capability)).as_ref();
        loaded.ok_or_else(|| CudaError::Unavailable(LIBRARY.why_not(&target(capability))))
    }

    fn open(capability: Option<u32>) -> Option<Self> {
        let library = LIBRARY.open(&target(capability))?;
        // SAFETY: the fields have the header's types.
        unsafe {
            Some(Self {
                create: library.function(c"cublasCreate_v2")?,
                set_stream: library.function(c"cublasSetStream_v2")?,
                set_workspace: library.function(c"cublasSetWorkspace_v2")?,
                gemm: library.function(c"cublasGemmEx")?,
                property: library.function(c"cublasGetProperty")?,
                status_name: library.function(c"cublasGetStatusName")?,
            })
        }
    }

    /// `13.0.2`.
    pub fn version(&self) -> String {
        let mut numbers = Vec::new();
        for property in VERSION_PROPERTIES {
            let mut number = 0;
            (self.property)(property, &mut number);
            numbers.push(number.to_string());
        }
        numbers.join(".")
    }

    /// A handle in the calling thread's context.
    pub fn handle(&'static self) -> Result<Blas> {
        let mut handle = 0;
        // SAFETY: the pointer is to a local.
        self.check("cublasCreate", unsafe { (self.create)(&mut handle) })?;
        Ok(Blas { library: self, handle })
    }

    fn check(&self, call: &str, status: u32) -> Result {
        if status == STATUS_SUCCESS {
            return Ok(());
        }
        // SAFETY: it gives a static C string, even for a status that it does not know.
        let name = unsafe { CStr::from_ptr((self.status_name)(status)) }.to_string_lossy();
        let message = format!("{call} failed with status {status} ({name})");
        Err(match status {
            STATUS_ARCH_MISMATCH | STATUS_NOT_SUPPORTED => CudaError::Unavailable(message),
            _ => CudaError::Other(message),
        })
    }
}

/// Whether there is a cuBLAS, and a CUPTI to time it with. The error says what to install.
pub fn can_time_products(capability: u32) -> Result {
    static FOUND: OnceLock<Result> = OnceLock::new();
    FOUND
        .get_or_init(|| Cublas::load(Some(capability)).and_then(|_| activity::load(capability).map(drop)))
        .clone()
}

impl Blas {
    /// With a workspace of ours, cuBLAS allocates nothing, so it can be captured and adds no sync.
    ///
    /// # Safety
    /// The matrices are of their full size. They and the workspace must last until the product has ended,
    /// and no other stream may use the workspace meanwhile. No other thread is using the handle.
    pub unsafe fn multiply(&self, product: &Product, workspace: &Buffer, stream: &Stream) -> Result {
        let Self { library, handle } = *self;
        let [m, n, k] = [product.m, product.n, product.k].map(|size| size as i32);
        let [a, b, c] = product.matrices;
        let (data, compute) = match product.precision {
            Precision::F32 => (R_32F, COMPUTE_32F),
            Precision::Tf32 => (R_32F, COMPUTE_32F_FAST_TF32),
            Precision::F16 => (R_16F, COMPUTE_32F),
            Precision::Bf16 => (R_16BF, COMPUTE_32F),
        };
        // A handle that was never given a stream has the null one.
        let stream = if stream.handle == STREAM_LEGACY { 0 } else { stream.handle };

        // SAFETY: the caller's promise. Setting the stream drops the workspace, so that is set second.
        unsafe {
            library.check("cublasSetStream", (library.set_stream)(handle, stream))?;
            let status = (library.set_workspace)(handle, workspace.address, workspace.bytes);
            library.check("cublasSetWorkspace", status)?;
            #[rustfmt::skip]
            let status = (library.gemm)(
                handle, OP_N, OP_N, m, n, k,
                &1.0, a, data, m, b, data, k,
                &0.0, c, data, m, compute, GEMM_DEFAULT,
            );
            library.check("cublasGemmEx", status)
        }
    }
}
