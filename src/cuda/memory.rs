//! Device, pinned and pageable memory.

use std::sync::atomic::AtomicU64;

use super::{
    Context, Owned, Result, Stream,
    api::{Api, Handle},
    context::output,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Device,
    /// Also mapped for the device, at the same address.
    Pinned,
    Pageable,
}

pub struct Buffer {
    pub(super) address: Handle,
    pub(super) bytes: usize,
    pub(super) place: Place,
    _owner: Owner,
}

enum Owner {
    Driver { _memory: Owned<Handle> },
    Heap { _memory: Vec<u8> },
}

impl Buffer {
    /// For a kernel's arguments.
    pub fn address(&self) -> u64 {
        self.address as u64
    }

    /// Reads pageable memory through, which leaves it as cached as a program's fresh data would be.
    pub fn touch(&self) {
        if self.place == Place::Pageable {
            // SAFETY: every offset is inside the buffer, and no copy runs between trials.
            (0..self.bytes)
                .step_by(64)
                .for_each(|offset| unsafe { _ = ((self.address + offset) as *const u8).read_volatile() });
        }
    }

    /// Pinned memory, as words that a running kernel may read and write too.
    pub fn words(&self) -> &[AtomicU64] {
        assert_eq!(self.place, Place::Pinned);
        // SAFETY: the memory is page-aligned, lives as long as `self`, and any bits are a valid word.
        unsafe { std::slice::from_raw_parts(self.address as *const AtomicU64, self.bytes / 8) }
    }
}

impl Context {
    pub fn buffer(&self, place: Place, bytes: u64) -> Result<Buffer> {
        let bytes = bytes as usize;
        // SAFETY: the only pointer is to a local of the right type.
        let on_device = |out| unsafe { self.api.alloc(out, bytes) };
        // SAFETY: the same. With no flags this is cudaMallocHost: cached, not write-combined.
        let pinned = |out| unsafe { self.api.alloc_host(out, bytes, 0) };
        let memory = match place {
            Place::Device => self.own(|address| address, Api::free, on_device)?,
            Place::Pinned => self.own(|address| address, Api::free_host, pinned)?,
            Place::Pageable => {
                let mut memory = Vec::new();
                let refused = |_| super::CudaError::Status {
                    call: "malloc".to_owned(),
                    code: 2,
                    name: "on the host".to_owned(),
                };
                memory.try_reserve_exact(bytes).map_err(refused)?;
                memory.resize(bytes, 0x5A);
                return Ok(Buffer {
                    address: memory.as_mut_ptr() as Handle,
                    bytes,
                    place,
                    _owner: Owner::Heap { _memory: memory },
                });
            }
        };
        Ok(Buffer { address: *memory, bytes, place, _owner: Owner::Driver { _memory: memory } })
    }

    /// Allocates for a planned step, which [`Self::free`] undoes. With a stream it is from the pool.
    pub fn alloc(&self, place: Place, bytes: u64, stream: Option<Stream>) -> Result<usize> {
        // SAFETY: the only pointer is to a local of the right type.
        output(|out| unsafe {
            match (stream, place) {
                (Some(stream), _) => self.api.alloc_async(out, bytes as usize, stream.0),
                (None, Place::Device) => self.api.alloc(out, bytes as usize),
                (None, _) => self.api.alloc_host(out, bytes as usize, 0),
            }
        })
    }

    pub fn free(&self, place: Place, address: usize, stream: Option<Stream>) -> Result {
        // SAFETY: the driver checks the address, and nothing reads or writes memory from `alloc`.
        unsafe {
            match (stream, place) {
                (Some(stream), _) => self.api.free_async(address, stream.0),
                (None, Place::Device) => self.api.free(address),
                (None, _) => self.api.free_host(address),
            }
        }
    }

    /// Reads a device buffer, and waits for it.
    pub fn read(&self, from: &Buffer, stream: Stream) -> Result<Vec<u64>> {
        let mut words = vec![0u64; from.bytes / 8];
        // SAFETY: `words` is as long as the copy, which has ended when the sync returns.
        unsafe {
            self.api.download_async(words.as_mut_ptr() as Handle, from.address, words.len() * 8, stream.0)?
        };
        self.sync_stream(stream).map(|()| words)
    }
}
