//! Packs the user's kernels and products, and what gives their arrays their contents.

use std::sync::Arc;

use flate2::Crc;

use super::{
    cache::{FILL_BLOCKS_PER_SM, FILL_THREADS, Purpose},
    gemm::PackedGemm,
    pack::{PackedOp, Packer},
};
use crate::{
    base::units::{KIB, MIB},
    cuda::{self, Buffer, CudaError, CustomLaunch, Grid, MemoryKind, Transfer, cublas::Product},
    plan::{Argument, Array, Custom, Fill, Gemm, Kernel, Scalar, UserKernel},
    trace::OpId,
};

// The sizes of workspace that cuBLAS's manual recommends. Which kernel it chooses depends on them.
const WORKSPACE_BYTES: u64 = 4 * MIB;
const HOPPER_WORKSPACE_BYTES: u64 = 32 * MIB;
const HOPPER_CAPABILITY: u32 = 90;

/// The side of the product with which a thread warms cuBLAS up, and the room for each of its matrices.
const TINY_SIDE: u32 = 16;
const TINY_MATRIX_BYTES: u64 = KIB;

// The modes of `kernels/fill_buffer.ptx`.
const CONSTANT: u64 = 0;
const RANDOM_INTEGERS: u64 = 1;
const RANDOM_F32: u64 = 2;
const RANDOM_F64: u64 = 3;
const RANDOM_F16: u64 = 4;
const RANDOM_BF16: u64 = 5;

impl Packer<'_> {
    pub(super) fn pack_user_kernel(
        &mut self,
        op: OpId,
        kernel: &Kernel,
        user: &UserKernel,
    ) -> cuda::Result<PackedOp> {
        match user {
            UserKernel::Custom(custom) => self.pack_custom(op, kernel, custom).map(PackedOp::Custom),
            UserKernel::Gemm(gemm) => self.pack_gemm(op, gemm).map(PackedOp::Gemm),
            UserKernel::Uncompiled { why, .. } => Err(CudaError::Unavailable(why.clone())),
        }
    }

    fn pack_custom(&mut self, op: OpId, kernel: &Kernel, custom: &Custom) -> cuda::Result<CustomLaunch> {
        let mut values = Vec::new();
        for argument in &custom.arguments {
            values.push(match argument {
                Argument::Array(array) => self.array(array, op)?.address(),
                Argument::Bits(bits) => *bits,
            });
        }
        let grid = Grid {
            blocks: custom.blocks,
            threads: custom.function.threads,
            shared: custom.function.dynamic_shared,
            dependent: kernel.code.waits,
            cooperative: kernel.cooperative,
        };
        Ok(CustomLaunch::new(self.cache.user.function(&custom.function)?, grid, values))
    }

    fn pack_gemm(&mut self, op: OpId, gemm: &Gemm) -> cuda::Result<PackedGemm> {
        let thread = self.threads[op];
        let blas = self.cache.user.blas(thread)?;
        let Gemm { precision, m, n, k, .. } = *gemm;
        let mut matrices = [0; 3];
        for (address, matrix) in matrices.iter_mut().zip(&gemm.matrices) {
            *address = self.array(matrix, op)?.address();
        }

        let is_hopper = self.cache.device.capability >= HOPPER_CAPABILITY;
        let bytes = if is_hopper { HOPPER_WORKSPACE_BYTES } else { WORKSPACE_BYTES };
        let stream = self.assignment.plan.ops[op].stream;
        let workspace = self.buffer(Purpose::Workspace(stream, thread), bytes)?;

        if !self.packed.warm_ups.contains_key(&thread) {
            let scratch = self.buffer(Purpose::Scratch, 3 * TINY_MATRIX_BYTES)?.address();
            let matrices = [0, 1, 2].map(|index| scratch + index * TINY_MATRIX_BYTES);
            let product = Product { precision, m: TINY_SIDE, n: TINY_SIDE, k: TINY_SIDE, matrices };
            let warm_up = PackedGemm { blas, product, workspace: Arc::clone(&workspace) };
            self.packed.warm_ups.insert(thread, warm_up);
        }
        Ok(PackedGemm { blas, product: Product { precision, m, n, k, matrices }, workspace })
    }

    /// The copy of `array` that `op` uses, which will be filled before each trial.
    pub(super) fn array(&mut self, array: &Array, op: OpId) -> cuda::Result<Arc<Buffer>> {
        let slot = if array.per_stream { self.assignment.plan.ops[op].slot } else { 0 };
        let purpose = Purpose::Array { id: self.cache.arrays.id(array), slot };
        let buffer = self.buffer(purpose, array.bytes())?;
        if !self.packed.fills.contains_key(&buffer.address()) {
            let fill = self.fill(array, &buffer)?;
            self.packed.fills.insert(buffer.address(), fill);
        }
        Ok(buffer)
    }

    /// Host memory that holds the first `bytes` of an array's fill. Anything else could be a bad index.
    pub(super) fn upload_source(
        &mut self,
        array: &Array,
        op: OpId,
        kind: MemoryKind,
        bytes: u64,
    ) -> cuda::Result<Arc<Buffer>> {
        let purpose = Purpose::Upload(self.cache.arrays.id(array), kind);
        let source = self.cache.buffer(purpose, bytes)?;
        if self.packed.buffers.insert(source.address(), Arc::clone(&source)).is_some() {
            return Ok(source);
        }

        let on_device = self.array(array, op)?;
        let fill = &self.packed.fills[&on_device.address()];
        let download = Transfer::new(Arc::clone(&source), on_device, bytes);
        let context = self.cache.context;
        // SAFETY: the fill writes the array's elements, and both have ended when the sync returns.
        unsafe {
            context.launch_custom(fill, &self.cache.stream)?;
            context.transfer(&download, Some(&self.cache.stream))?;
        }
        context.sync_stream(&self.cache.stream)?;
        Ok(source)
    }

    fn fill(&mut self, array: &Array, buffer: &Buffer) -> cuda::Result<CustomLaunch> {
        let (mode, value) = fill_mode(array);
        let mut seed = Crc::new();
        seed.update(array.name.as_bytes());
        let values =
            vec![buffer.address(), array.count, array.element.bytes().into(), mode, value, seed.sum().into()];
        let grid = Grid {
            blocks: [FILL_BLOCKS_PER_SM as u32 * self.cache.device.sms, 1, 1],
            threads: [FILL_THREADS, 1, 1],
            shared: 0,
            dependent: false,
            cooperative: false,
        };
        Ok(CustomLaunch::new(self.cache.user.fill()?, grid, values))
    }
}

/// With the value that the mode takes.
fn fill_mode(array: &Array) -> (u64, u64) {
    if let Fill::Bits(bits) = array.fill {
        return (CONSTANT, bits);
    }
    if let Some((_, most)) = array.element.range() {
        return (RANDOM_INTEGERS, array.count.min(most as u64 + 1));
    }
    match array.element {
        Scalar::F16 => (RANDOM_F16, 0),
        Scalar::Bf16 => (RANDOM_BF16, 0),
        Scalar::F64 => (RANDOM_F64, 0),
        _ => (RANDOM_F32, 0),
    }
}
