//! A call's arguments, and what they say of the streams and events that it was about.
//!
//! CUPTI has records for events too, but some versions time each event on the GPU for those, which can make
//! streams wait for each other.

use std::ffi::c_int;

use super::functions::{Function, Order, Role};
use crate::{
    cupti::{Cupti, Handle, records::CallbackData},
    journal::Entry,
    os,
};

const STREAM_MEM_OP_WAIT_VALUE_32: u32 = 1;
const STREAM_MEM_OP_WRITE_VALUE_32: u32 = 2;
const STREAM_MEM_OP_WAIT_VALUE_64: u32 = 4;
const STREAM_MEM_OP_WRITE_VALUE_64: u32 = 5;
/// The driver takes no longer batch.
const LONGEST_LIST: usize = 256;

/// `cuCtxFromGreenCtx`
pub type ContextOfGreen = unsafe extern "C" fn(*mut Handle, Handle) -> c_int;

#[repr(C)]
struct MemoryOperation {
    operation: u32,
    address: usize,
    value: usize,
    rest: [u64; 3],
}

#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub function: &'a Function,
    pub data: &'a CallbackData,
}

/// A value at an address stands for an event, which writing it records.
fn event_for_value(address: usize, value: usize) -> usize {
    (os::scramble(address as u64) ^ u64::from(value as u32)) as usize >> 1
}

impl Arguments<'_> {
    /// # Safety
    /// The function must have that many arguments, and those before this one must be a word each.
    pub unsafe fn word(&self, index: usize) -> usize {
        // SAFETY: the caller's promise. A shorter argument is padded to a word, as the struct holds pointers.
        unsafe { *self.data.function_params.cast::<usize>().add(index) }
    }

    /// Only on leaving the call.
    pub fn has_succeeded(&self) -> bool {
        // SAFETY: every followed function returns a 32-bit status.
        unsafe { self.data.function_return_value.cast::<u32>().as_ref() == Some(&0) }
    }

    /// A launch's two ways of passing its kernel's arguments: `kernelParams` and `extra`.
    pub fn kernel_arguments(&self) -> Option<(*const *const u8, *const usize)> {
        let at = self.function.kernel_arguments?;
        // SAFETY: the function has those two.
        Some(unsafe { (self.word(at) as _, self.word(at + 1) as _) })
    }

    /// The handles of its stream and its event, where its role has them.
    pub fn stream_and_event(&self) -> (Option<usize>, Option<usize>) {
        let (stream_at, event_at) = match self.function.role {
            Role::AwaitStream
            | Role::HostFunction
            | Role::StreamCallback
            | Role::BeginCapture
            | Role::EndCapture => (Some(0), None),
            Role::Value(_) | Role::ValueBatch => (Some(0), None),
            Role::Semaphores(_) => (Some(3), None),
            Role::AwaitEvent => (None, Some(0)),
            Role::EventRecord => (Some(1), Some(0)),
            Role::EventWait => (Some(0), Some(1)),
            Role::Context(_) | Role::GreenContext(_) => (None, Some(1)),
            _ => (None, None),
        };
        // SAFETY: the role says what the arguments are.
        unsafe { (stream_at.map(|at| self.word(at)), event_at.map(|at| self.word(at))) }
    }

    /// Gives `log` what a call that has succeeded was about.
    pub fn describe(
        &self,
        cupti: &Cupti,
        context_of_green: Option<ContextOfGreen>,
        mut log: impl FnMut(Entry),
    ) {
        let Self { function, data } = *self;
        let (stream, event) = self.stream_and_event();
        if (stream, event) == (None, None) && function.role != Role::AwaitDevice || !self.has_succeeded() {
            return;
        }
        let correlation = data.correlation_id;
        // SAFETY: the role says what the arguments are, and those of a call that succeeded are valid.
        unsafe {
            let device = cupti.device_id(data.context);
            let stream = stream
                .and_then(|stream| cupti.stream_id(data.context, stream as Handle, function.is_per_thread));
            let mut order = |order, context, event| {
                log(Entry::Order {
                    correlation,
                    is_wait: order == Order::Wait,
                    device,
                    stream,
                    context,
                    event,
                });
            };
            match function.role {
                Role::Context(which) => {
                    let given = Some(self.word(0) as Handle).filter(|context| !context.is_null());
                    order(which, cupti.context_id(given.unwrap_or(data.context)), self.word(1));
                }
                Role::GreenContext(which) => {
                    let mut context = std::ptr::null_mut();
                    context_of_green.map(|convert| convert(&mut context, self.word(0) as Handle));
                    order(which, cupti.context_id(context), self.word(1));
                }
                Role::Value(which) => order(which, None, event_for_value(self.word(1), self.word(2))),
                Role::ValueBatch => {
                    for part in list::<MemoryOperation>(self.word(2), self.word(1)) {
                        let which = match part.operation {
                            STREAM_MEM_OP_WAIT_VALUE_32 | STREAM_MEM_OP_WAIT_VALUE_64 => Order::Wait,
                            STREAM_MEM_OP_WRITE_VALUE_32 | STREAM_MEM_OP_WRITE_VALUE_64 => Order::Record,
                            _ => continue,
                        };
                        order(which, None, event_for_value(part.address, part.value));
                    }
                }
                Role::Semaphores(which) => {
                    for &semaphore in list::<usize>(self.word(0), self.word(2)) {
                        order(which, None, semaphore);
                    }
                }
                _ => log(Entry::Link { correlation, device, stream, event }),
            }
        }
    }
}

/// # Safety
/// The address must be null, or have as many items as the low half of `count` says.
unsafe fn list<'a, T>(address: usize, count: usize) -> &'a [T] {
    if address == 0 {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(address as *const T, (count as u32 as usize).min(LONGEST_LIST)) }
}
