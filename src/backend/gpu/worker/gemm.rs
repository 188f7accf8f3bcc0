//! A matrix product that is ready to be launched.

use crate::cuda::{
    self, Buffer, Stream,
    cublas::{Blas, Product},
};
use std::sync::Arc;

pub struct PackedGemm {
    pub(super) blas: Blas,
    pub(super) product: Product,
    pub(super) workspace: Arc<Buffer>,
}

impl PackedGemm {
    /// # Safety
    /// The packed ops that this is among must last until the product has ended. Only the thread that it was
    /// packed for may be using cuBLAS's handle.
    #[inline]
    pub unsafe fn multiply(&self, stream: &Stream) -> cuda::Result {
        // SAFETY: it was packed with whole matrices, and with a workspace of its stream and its thread.
        unsafe { self.blas.multiply(&self.product, &self.workspace, stream) }
    }
}
