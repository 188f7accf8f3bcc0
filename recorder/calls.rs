//! The host's calls, through CUPTI's callbacks.
//!
//! Callbacks can be switched on one function at a time in every CUPTI, which leaves out the nine calls
//! in ten that do nothing on the GPU. They also run on the calling thread, whose stack has the user's line.

use std::{
    cell::Cell,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use crate::{
    cupti::{
        Cupti, Handle, Status, Subscriber,
        records::{API_ENTER, CB_DOMAIN_DRIVER_API, CB_DOMAIN_RUNTIME_API, CallbackData},
    },
    guarded,
    journal::{Call, Entry, Journal, NO_NAME, Name, Thread},
    os::{self, Ns, lock},
    places,
};

/// Ids are dense, and CUPTI 13 has about 800 for the driver.
const MOST_IDS: u32 = 2048;
/// Of a thread that polls, one query in this long is kept, and the last.
const POLL_SPACING: Ns = 50_000;

/// The starts of the names, after `cuda` or `cu`, of the functions that submit work or may hold the host.
const FOLLOWED: [&str; 29] = [
    "Launch",
    "GraphLaunch",
    "GraphInstantiate",
    "GraphUpload",
    "GraphExecUpdate",
    "Memcpy",
    "Memset",
    "MemPrefetch",
    "Malloc",
    "MemAlloc",
    "HostAlloc",
    "MemHostAlloc",
    "HostRegister",
    "MemHostRegister",
    "HostUnregister",
    "MemHostUnregister",
    "Free",
    "MemFree",
    "MemCreate",
    "MemMap",
    "MemSetAccess",
    "MemUnmap",
    "MemRelease",
    "MemPoolTrim",
    "ModuleLoad",
    "LibraryLoad",
    "StreamAddCallback",
    "StreamWaitValue",
    "StreamWriteValue",
];

/// What a function's first arguments are.
#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Nothing,
    Device,
    Stream,
    Event,
    EventAndStream,
    StreamAndEvent,
}

struct Function {
    name: Name,
    subject: Subject,
    is_query: bool,
    /// A null stream is the thread's own.
    is_per_thread: bool,
}

impl Function {
    /// The function that CUPTI calls `full_name`, if it is worth following.
    fn new(full_name: &str, journal: &Journal) -> Option<Self> {
        let name = full_name.split('_').next()?;
        let verb = name.strip_prefix("cuda").or(name.strip_prefix("cu"))?;
        let subject = match verb {
            "DeviceSynchronize" | "ThreadSynchronize" | "CtxSynchronize" => Subject::Device,
            "StreamSynchronize" | "StreamQuery" => Subject::Stream,
            "EventSynchronize" | "EventQuery" => Subject::Event,
            "EventRecord" | "EventRecordWithFlags" => Subject::EventAndStream,
            "StreamWaitEvent" => Subject::StreamAndEvent,
            _ if FOLLOWED.iter().any(|start| verb.starts_with(start)) => Subject::Nothing,
            _ => return None,
        };
        Some(Self {
            name: journal.name(name.as_bytes()),
            subject,
            is_query: verb.ends_with("Query"),
            is_per_thread: full_name.contains("_ptsz"),
        })
    }
}

pub struct Calls {
    cupti: &'static Cupti,
    subscriber: Subscriber,
    /// By id.
    driver: Vec<Option<Function>>,
    runtime: Vec<Option<Function>>,
    has_seen_one: AtomicBool,
}

static CALLS: OnceLock<Calls> = OnceLock::new();

/// The call that a thread is in.
#[derive(Clone, Copy)]
struct Open {
    domain: u32,
    call: Call,
}

thread_local! {
    static OPEN: Cell<Option<Open>> = const { Cell::new(None) };
}

impl Calls {
    pub fn subscribe(cupti: &'static Cupti) -> Result<&'static Self, Status> {
        let subscriber = cupti.subscribe(on_call)?;
        let driver = functions(cupti, CB_DOMAIN_DRIVER_API);
        let runtime = functions(cupti, CB_DOMAIN_RUNTIME_API);
        Ok(CALLS.get_or_init(|| Self {
            cupti,
            subscriber,
            driver,
            runtime,
            has_seen_one: AtomicBool::new(false),
        }))
    }

    pub fn switch(&self, is_on: bool) {
        for (domain, functions) in
            [(CB_DOMAIN_DRIVER_API, &self.driver), (CB_DOMAIN_RUNTIME_API, &self.runtime)]
        {
            for (id, function) in (0..).zip(functions) {
                if function.is_some() {
                    self.cupti.switch_callback(self.subscriber, domain, id, is_on);
                }
            }
        }
    }

    /// Whether any call has returned yet.
    pub fn has_seen_one(&self) -> bool {
        self.has_seen_one.load(Relaxed)
    }

    fn function(&self, domain: u32, id: u32) -> Option<&Function> {
        let functions = if domain == CB_DOMAIN_RUNTIME_API { &self.runtime } else { &self.driver };
        functions.get(id as usize)?.as_ref()
    }

    fn enter(&self, domain: u32, function: &Function, data: &CallbackData) {
        let correlation = data.correlation_id;
        let outer = OPEN.get().filter(|open| open.domain == CB_DOMAIN_RUNTIME_API && domain != open.domain);
        if let Some(outer) = outer.map(|open| open.call.correlation) {
            if outer != correlation {
                Journal::current()
                    .with_thread(|thread| thread.push(Entry::Alias { inner: correlation, outer }));
            }
            return;
        }
        let start = os::now();
        let mut place = NO_NAME;
        Journal::current().with_thread(|thread| {
            thread.idle_since.store(0, Relaxed);
            place = places::of_caller(thread);
        });
        let own = u32::try_from(os::now() - start).unwrap_or(u32::MAX);
        let call = Call { start, end: start, correlation, function: function.name, place, own };
        OPEN.set(Some(Open { domain, call }));
    }

    fn leave(&self, domain: u32, function: &Function, data: &CallbackData) {
        let is_this = |open: &Open| open.domain == domain && open.call.correlation == data.correlation_id;
        let Some(Open { mut call, .. }) = OPEN.get().filter(is_this) else { return };
        OPEN.set(None);
        if !self.has_seen_one() {
            self.has_seen_one.store(true, Relaxed);
        }
        let link = self.link(function, data);
        call.end = os::now();
        Journal::current().with_thread(|thread| {
            if function.is_query {
                forget_last_poll(thread, &call);
            }
            if let Some(link) = link {
                thread.push(link);
            }
            thread.push(Entry::Call(call));
            thread.idle_since.store(call.end, Relaxed);
        });
    }

    /// The stream and the event are read from the arguments. CUPTI has records for them too, but some
    /// versions time each event on the GPU for those, which can make streams wait for each other.
    fn link(&self, function: &Function, data: &CallbackData) -> Option<Entry> {
        let (stream_at, event_at) = match function.subject {
            Subject::Nothing => return None,
            Subject::Device => (None, None),
            Subject::Stream => (Some(0), None),
            Subject::Event => (None, Some(0)),
            Subject::EventAndStream => (Some(1), Some(0)),
            Subject::StreamAndEvent => (Some(0), Some(1)),
        };
        let arguments = data.function_params.cast::<Handle>();
        // SAFETY: each of these functions returns a 32-bit status, and starts with the arguments that its
        // subject says. The handles of a call that succeeded are valid.
        unsafe {
            if *data.function_return_value.cast::<u32>() != 0 {
                return None;
            }
            let stream = stream_at.map(|at| *arguments.add(at));
            Some(Entry::Link {
                correlation: data.correlation_id,
                device: self.cupti.device_id(data.context),
                stream: stream
                    .and_then(|stream| self.cupti.stream_id(data.context, stream, function.is_per_thread)),
                event: event_at.map(|at| *arguments.add(at) as usize),
            })
        }
    }
}

fn functions(cupti: &Cupti, domain: u32) -> Vec<Option<Function>> {
    (0..MOST_IDS).map(|id| Function::new(cupti.callback_name(domain, id)?, Journal::current())).collect()
}

/// A loop that polls makes a million calls a second, which would crowd everything else out of the log.
fn forget_last_poll(thread: &Thread, next: &Call) {
    let mut entries = lock(&thread.entries);
    if let [.., Entry::Call(kept), Entry::Call(last)] = entries[..]
        && kept.function == next.function
        && last.function == next.function
        && next.start - kept.start < POLL_SPACING
    {
        entries.pop();
    }
}

unsafe extern "C" fn on_call(_: Handle, domain: u32, id: u32, data: *const CallbackData) {
    guarded(|| {
        let calls = CALLS.get()?;
        let function = calls.function(domain, id)?;
        // SAFETY: only the two domains of calls are switched on, and both pass this struct.
        let data = unsafe { data.as_ref()? };
        if data.callback_site == API_ENTER {
            calls.enter(domain, function, data);
        } else {
            calls.leave(domain, function, data);
        }
        Some(())
    });
}
