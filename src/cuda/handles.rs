//! The driver's objects. Each owns its handle, so none can be used after it is destroyed.

use std::sync::Arc;

use super::{
    api::{Api, Handle, output},
    constants::{STREAM_LEGACY, STREAM_PER_THREAD},
    error::Result,
};

type Destroy = unsafe fn(&Api, Handle) -> Result;

/// Destroys its handle when it is dropped.
pub(super) struct Owned {
    pub handle: Handle,
    api: &'static Api,
    destroy: Destroy,
}

impl Owned {
    /// # Safety
    /// `create` must write a new handle, of the kind that `destroy` takes.
    pub unsafe fn new(
        api: &'static Api,
        destroy: Destroy,
        create: impl FnOnce(*mut Handle) -> Result,
    ) -> Result<Self> {
        Ok(Self { handle: output(create)?, api, destroy })
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the handle came from the matching create call, and is destroyed only here.
        let _ = unsafe { (self.destroy)(self.api, self.handle) };
    }
}

pub struct Stream {
    pub(super) handle: Handle,
    /// `None` for a built-in stream.
    _owned: Option<Owned>,
    _green_context: Option<Arc<GreenContext>>,
}

impl Stream {
    pub const LEGACY: Self = Self { handle: STREAM_LEGACY, _owned: None, _green_context: None };
    pub const PER_THREAD: Self = Self { handle: STREAM_PER_THREAD, _owned: None, _green_context: None };

    pub(super) fn new(owned: Owned, green_context: Option<Arc<GreenContext>>) -> Self {
        Self { handle: owned.handle, _owned: Some(owned), _green_context: green_context }
    }
}

impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        self.handle == other.handle
    }
}

pub struct Event(pub(super) Owned);

pub struct Module(pub(super) Owned);

/// A graph as it was captured.
pub struct GraphSource(pub(super) Owned);

/// A graph that has been instantiated.
pub struct Graph(pub(super) Owned);

pub struct GreenContext {
    pub(super) owned: Owned,
    /// How many SMs it was granted.
    pub sms: u32,
}

/// A kernel, which keeps its module loaded.
#[derive(Clone)]
pub struct Function {
    pub(super) handle: Handle,
    pub(super) _module: Arc<Module>,
}
