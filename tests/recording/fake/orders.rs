//! The fake's other ways to order work. A value's address and a semaphore are events by another name.

use crate::{
    GPU, create_stream,
    cupti::{DRIVER, traced},
    id_of,
};

const WAIT_VALUE: usize = 1;
const WRITE_VALUE: usize = 2;

fn record(event: usize, is_recorded: impl Fn(usize, usize) -> bool) -> u32 {
    let mut gpu = GPU.lock().unwrap();
    let streams = gpu.streams.iter().filter(|(id, stream)| is_recorded(**id, stream.context));
    let time = streams.map(|(_, stream)| stream.busy_until).max().unwrap_or(0);
    gpu.events.insert(event, time);
    0
}

fn wait(event: usize, waits: impl Fn(usize, usize) -> bool) -> u32 {
    let mut gpu = GPU.lock().unwrap();
    let time = gpu.events.get(&event).copied().unwrap_or(0);
    for (_, stream) in gpu.streams.iter_mut().filter(|(id, stream)| waits(**id, stream.context)) {
        stream.busy_until = stream.busy_until.max(time);
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxRecordEvent(context: u32, event: u32) -> u32 {
    let [context, event] = [context as usize, event as usize];
    traced(DRIVER, c"cuCtxRecordEvent", [context, event], |_| record(event, |_, own| own == context))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxWaitEvent(context: u32, event: u32) -> u32 {
    let [context, event] = [context as usize, event as usize];
    traced(DRIVER, c"cuCtxWaitEvent", [context, event], |_| wait(event, |_, own| own == context))
}

/// A green context's handle is one less than that of the context which it stands for.
#[unsafe(no_mangle)]
extern "C" fn cuCtxFromGreenCtx(context: &mut usize, green: usize) -> u32 {
    *context = green + 1;
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuGreenCtxStreamCreate(green: u32) -> u32 {
    create_stream(true, green as usize + 1)
}

#[unsafe(no_mangle)]
extern "C" fn cuGreenCtxWaitEvent(green: u32, event: u32) -> u32 {
    let [green, event] = [green as usize, event as usize];
    traced(DRIVER, c"cuGreenCtxWaitEvent", [green, event], |_| wait(event, |_, own| own == green + 1))
}

/// It waits for a value at one address, and then writes one at another.
#[unsafe(no_mangle)]
extern "C" fn cuStreamBatchMemOp(stream: u32, awaited: u32, written: u32) -> u32 {
    let [stream, awaited, written] = [stream, awaited, written].map(|number| number as usize);
    let batch = [[WAIT_VALUE, awaited, 1, 0, 0, 0], [WRITE_VALUE, written, 1, 0, 0, 0]];
    traced(DRIVER, c"cuStreamBatchMemOp_v2", [stream, 2, batch.as_ptr() as usize], |_| {
        wait(awaited, |id, _| id == id_of(stream));
        record(written, |id, _| id == id_of(stream))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuSignalExternalSemaphoresAsync(semaphore: u32, stream: u32) -> u32 {
    let [semaphore, stream] = [semaphore as usize, stream as usize];
    traced(DRIVER, c"cuSignalExternalSemaphoresAsync", [&raw const semaphore as usize, 0, 1, stream], |_| {
        record(semaphore, |id, _| id == id_of(stream))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuWaitExternalSemaphoresAsync(semaphore: u32, stream: u32) -> u32 {
    let [semaphore, stream] = [semaphore as usize, stream as usize];
    traced(DRIVER, c"cuWaitExternalSemaphoresAsync", [&raw const semaphore as usize, 0, 1, stream], |_| {
        wait(semaphore, |id, _| id == id_of(stream))
    })
}
