//! What a worker keeps for the user's kernels: their modules, cuBLAS's handles and CUPTI.

use std::{collections::HashMap, ffi::CString, sync::Arc};

use crate::{
    cuda::{
        self, Context, CudaError, Function, FunctionAttributes, Module,
        activity::Tracer,
        cublas::{Blas, Cublas},
    },
    hardware::device::LaunchConfig,
    kernels::{FILL_BUFFER_PTX, image::Image},
    plan::CustomFunction,
    trace::ThreadId,
};

/// Each part is made when it is first needed.
pub struct UserCache {
    context: Context,
    /// The GPU's, which decides which copy of a library can serve.
    capability: u32,
    /// The kernels of one file share its `__device__` variables, so they share a module.
    modules: HashMap<Image, Arc<Module>>,
    fill: Option<Function>,
    handles: HashMap<ThreadId, Blas>,
    pub tracer: Option<Tracer>,
}

impl UserCache {
    pub fn new(context: Context, capability: u32) -> Self {
        Self {
            context,
            capability,
            modules: HashMap::new(),
            fill: None,
            handles: HashMap::new(),
            tracer: None,
        }
    }

    pub fn function(&mut self, custom: &CustomFunction) -> cuda::Result<Function> {
        if !self.modules.contains_key(&custom.image) {
            self.modules.insert(custom.image.clone(), self.context.load_image(custom.image.bytes())?);
        }
        let symbol = CString::new(custom.symbol.as_str()).unwrap_or_default();
        let function = self.context.function(&self.modules[&custom.image], &symbol, 0)?;
        self.context.allow_dynamic_shared(&function, custom.dynamic_shared)?;
        Ok(function)
    }

    /// What a block of it takes of an SM.
    pub fn attributes(&mut self, custom: &CustomFunction) -> cuda::Result<FunctionAttributes> {
        let function = self.function(custom)?;
        let threads = custom.threads.iter().product();
        let most = self.context.most_threads(&function)?;
        if threads > most {
            return Err(CudaError::Other(format!(
                "its registers or its launch bounds allow {most} threads a block, and `threads` is {threads}"
            )));
        }
        let config = LaunchConfig { blocks: 1, threads, registers: 0, shared: custom.dynamic_shared };
        self.context.function_attributes(&function, &config)
    }

    /// The kernel of `kernels/fill_buffer.ptx`.
    pub fn fill(&mut self) -> cuda::Result<Function> {
        if let Some(fill) = &self.fill {
            return Ok(fill.clone());
        }
        let module = self.context.module(FILL_BUFFER_PTX)?;
        Ok(self.fill.insert(self.context.function(&module, c"fill_buffer", 0)?).clone())
    }

    /// Each thread has its own, as NVIDIA advises.
    pub fn blas(&mut self, thread: ThreadId) -> cuda::Result<Blas> {
        if let Some(&blas) = self.handles.get(&thread) {
            return Ok(blas);
        }
        let blas = Cublas::load(Some(self.capability))?.handle()?;
        self.handles.insert(thread, blas);
        Ok(blas)
    }

    pub fn attach_tracer(&mut self) -> cuda::Result {
        if self.tracer.is_none() {
            self.tracer = Some(Tracer::attach(self.capability)?);
        }
        Ok(())
    }

    /// A worker has both traced and other work only where the GPU allows no second context.
    pub fn switch_tracer(&self, is_on: bool) -> cuda::Result<Option<&Tracer>> {
        let Some(tracer) = &self.tracer else { return Ok(None) };
        tracer.switch(is_on)?;
        Ok(is_on.then_some(tracer))
    }
}
