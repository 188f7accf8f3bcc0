//! The host's calls, through CUPTI's callbacks.
//!
//! Callbacks can be switched on one function at a time in every CUPTI, which leaves out the nine calls
//! in ten that do nothing on the GPU. They also run on the calling thread, whose stack has the user's line.

mod arguments;
mod captures;
mod functions;
pub mod gate;
mod host_functions;
mod repeats;

use std::{
    cell::Cell,
    sync::{
        OnceLock,
        atomic::{
            AtomicBool, AtomicU32,
            Ordering::{Relaxed, SeqCst},
        },
    },
};

use self::{
    arguments::{Arguments, ContextOfGreen},
    functions::{Function, Role},
    repeats::Repeats,
};
use crate::{
    cupti::{Cupti, Handle, SharedObject, Status, Subscriber, records::*},
    guarded,
    journal::{Call, Entry, Journal, NO_NAME, Site, Thread},
    nvtx,
    os::{self, Ns, lock},
    places,
    turns::{self, LAUNCHES},
};

/// Of a thread that polls, one query in this long is kept, and the last.
const POLL_SPACING: Ns = 50_000;
const GRAPH_CALLBACKS: [u32; 3] = [
    CBID_RESOURCE_GRAPHNODE_CREATED,
    CBID_RESOURCE_GRAPHNODE_DEPENDENCY_CREATED,
    CBID_RESOURCE_GRAPHNODE_CLONED,
];

#[derive(Clone, Copy, PartialEq)]
pub enum Following {
    Nothing,
    Launches,
    AllButAttributes,
    Everything,
}

pub struct Calls {
    cupti: &'static Cupti,
    subscriber: Subscriber,
    context_of_green: Option<ContextOfGreen>,
    repeats: Option<Repeats>,
    /// By id.
    driver: Vec<Option<Function>>,
    runtime: Vec<Option<Function>>,
    has_seen_one: AtomicBool,
    /// How many graphs have been destroyed or updated since the latest burst began.
    retired_graphs: AtomicU32,
    /// How many quick attributes have been asked for since a slow one was, or since the last look.
    quick_attributes: AtomicU32,
    /// The correlations of the burst's first and last calls. The first is zero until there is one.
    first_correlation: AtomicU32,
    last_correlation: AtomicU32,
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
    static IS_INSTANTIATING: Cell<bool> = const { Cell::new(false) };
}

impl Calls {
    pub fn subscribe(cupti: &'static Cupti, driver: Option<SharedObject>) -> Result<&'static Self, Status> {
        let subscriber = cupti.subscribe(on_callback)?;
        os::pthread_atfork(None, None, Some(gate::open_after_fork));
        Ok(CALLS.get_or_init(|| Self {
            cupti,
            subscriber,
            // SAFETY: that is the function's type.
            context_of_green: driver.and_then(|driver| unsafe { driver.function(c"cuCtxFromGreenCtx") }),
            repeats: driver.and_then(Repeats::load),
            driver: functions::list(cupti, CB_DOMAIN_DRIVER_API),
            runtime: functions::list(cupti, CB_DOMAIN_RUNTIME_API),
            has_seen_one: AtomicBool::new(false),
            retired_graphs: AtomicU32::new(0),
            quick_attributes: AtomicU32::new(0),
            first_correlation: AtomicU32::new(0),
            last_correlation: AtomicU32::new(0),
        }))
    }

    /// A function that some thread is in stays followed, so that its return is seen.
    pub fn follow(&self, following: Following) {
        self.switch(|function| match following {
            Following::Everything => true,
            Following::AllButAttributes if function.role != Role::Attribute => true,
            Following::Launches if function.is_always_followed => true,
            _ => function.callers.load(SeqCst) > 0,
        });
        // A thread may have entered one meanwhile, and is held there.
        self.switch(|function| function.is_followed.load(Relaxed) || function.callers.load(SeqCst) > 0);
    }

    fn switch(&self, is_wanted: impl Fn(&Function) -> bool) {
        for (domain, functions) in
            [(CB_DOMAIN_DRIVER_API, &self.driver), (CB_DOMAIN_RUNTIME_API, &self.runtime)]
        {
            for (id, function) in (0..).zip(functions) {
                let Some(function) = function else { continue };
                let is_on = is_wanted(function);
                if function.is_followed.swap(is_on, Relaxed) != is_on {
                    self.cupti.switch_callback(self.subscriber, domain, id, is_on);
                }
            }
        }
    }

    pub fn follow_graph_nodes(&self, is_on: bool) {
        for id in GRAPH_CALLBACKS {
            self.cupti.switch_callback(self.subscriber, CB_DOMAIN_RESOURCE, id, is_on);
        }
    }

    pub fn begin_burst(&self) {
        self.retired_graphs.store(0, Relaxed);
        self.first_correlation.store(0, Relaxed);
    }

    pub fn take_quick_attributes(&self) -> u32 {
        self.quick_attributes.swap(0, Relaxed)
    }

    pub fn retired_graphs(&self) -> u32 {
        self.retired_graphs.load(Relaxed)
    }

    /// The first and the last of the latest burst.
    pub fn correlations(&self) -> Option<(u32, u32)> {
        let first = self.first_correlation.load(Relaxed);
        (first != 0).then(|| (first, self.last_correlation.load(Relaxed)))
    }

    /// Whether any call has returned yet.
    pub fn has_seen_one(&self) -> bool {
        self.has_seen_one.load(Relaxed)
    }

    fn on_call(&'static self, domain: u32, id: u32, data: &CallbackData) -> Option<()> {
        let functions = if domain == CB_DOMAIN_RUNTIME_API { &self.runtime } else { &self.driver };
        let function = functions.get(id as usize)?.as_ref()?;
        let call = Arguments { function, data };
        let is_entering = data.callback_site == API_ENTER;
        if is_entering {
            gate::enter(function);
        }
        if function.is_always_followed {
            self.count(call, is_entering);
        }
        if !is_entering {
            self.note_repeat(call);
            self.leave(domain, call);
            gate::leave(function);
        } else if !turns::is_counting() {
            self.enter(domain, call);
        }
        Some(())
    }

    fn count(&self, call: Arguments<'_>, is_entering: bool) {
        match call.function.role {
            Role::BeginCapture | Role::EndCapture if !is_entering => captures::begin_or_end(call),
            Role::Instantiate => IS_INSTANTIATING.set(is_entering),
            _ if !is_entering => {}
            Role::RetireGraph => _ = self.retired_graphs.fetch_add(1, Relaxed),
            _ if captures::is_any_open() => {}
            // SAFETY: the role says which argument the kernel is.
            Role::Launch(kernel_at) => LAUNCHES.add(Some(unsafe { call.word(kernel_at) })),
            Role::GraphLaunch => LAUNCHES.add(None),
            _ => {}
        }
    }

    fn enter(&self, domain: u32, arguments: Arguments<'_>) -> Option<()> {
        let mut function = arguments.function.name;
        if arguments.function.role == Role::Attribute {
            // SAFETY: the role says that the second argument is the attribute.
            let attribute = unsafe { arguments.word(1) } as u32;
            let slow = arguments.function.slow_attributes.iter().find(|slow| slow.0 == attribute);
            let quick =
                if slow.is_some() { 0 } else { self.quick_attributes.load(Relaxed).saturating_add(1) };
            self.quick_attributes.store(quick, Relaxed);
            function = slow?.1;
        }
        let correlation = arguments.data.correlation_id;
        self.note_correlation(correlation);

        let outer = OPEN.get().filter(|open| open.domain == CB_DOMAIN_RUNTIME_API && domain != open.domain);
        let outer = outer.map(|open| open.call.correlation);
        if domain == CB_DOMAIN_DRIVER_API && !captures::is_any_open() {
            host_functions::wrap(arguments, outer.unwrap_or(correlation));
        }
        if let Some(outer) = outer {
            if outer != correlation {
                Journal::current()
                    .with_thread(|thread| thread.push(Entry::Alias { inner: correlation, outer }));
            }
            return Some(());
        }

        let start = os::now();
        let mut site = NO_NAME;
        Journal::current().with_thread(|thread| {
            let gap = thread.end_gap(start);
            site = places::of_caller(thread, gap);
        });
        let own = u32::try_from(os::now() - start).unwrap_or(u32::MAX);
        let call = Call { start, end: start, correlation, function, site, own, is_captured: false };
        OPEN.set(Some(Open { domain, call }));
        Some(())
    }

    /// Correlations only go up, but come round after 2^32 calls.
    fn note_correlation(&self, correlation: u32) {
        if self.first_correlation.load(Relaxed) == 0 {
            self.first_correlation.store(correlation, Relaxed);
            self.last_correlation.store(correlation, Relaxed);
        }
        let later = |last: u32| (correlation.wrapping_sub(last) as i32 > 0).then_some(correlation);
        let _ = self.last_correlation.fetch_update(Relaxed, Relaxed, later);
        let earlier = |first: u32| ((correlation.wrapping_sub(first) as i32) < 0).then_some(correlation);
        let _ = self.first_correlation.fetch_update(Relaxed, Relaxed, earlier);
    }

    fn note_repeat(&self, arguments: Arguments<'_>) -> Option<()> {
        let Role::Launch(kernel_at) = arguments.function.role else { return None };
        let Call { correlation, site, .. } = OPEN.get()?.call;
        if arguments.function.kernel_arguments.is_none()
            || !arguments.has_succeeded()
            || captures::is_any_open()
        {
            return None;
        }
        // SAFETY: the role says which argument the kernel is.
        let kernel = unsafe { arguments.word(kernel_at) };
        let is_chained = self.repeats.as_ref()?.is_chained(arguments, kernel, site)?;
        Journal::current().with_thread(|thread| thread.push(Entry::Repeat { correlation, is_chained }));
        Some(())
    }

    fn leave(&self, domain: u32, arguments: Arguments<'_>) {
        let correlation = arguments.data.correlation_id;
        let is_this = |open: &Open| open.domain == domain && open.call.correlation == correlation;
        let Some(Open { mut call, .. }) = OPEN.get().filter(is_this) else { return };
        OPEN.set(None);
        if !self.has_seen_one() {
            self.has_seen_one.store(true, Relaxed);
        }
        call.is_captured = captures::follow(arguments);
        Journal::current().with_thread(|thread| {
            if arguments.function.is_query {
                forget_last_poll(thread, &call);
            }
            if !call.is_captured {
                arguments.describe(self.cupti, self.context_of_green, |entry| thread.push(entry));
            }
            if matches!(arguments.function.role, Role::Launch(_))
                && let Some((communicator, number)) = nvtx::take_collective()
            {
                thread.push(Entry::Collective { correlation, communicator, number });
            }
            call.end = os::now();
            thread.push(Entry::Call(call));
            thread.idle_since.store(call.end, Relaxed);
        });
    }

    /// A node is made while its call is captured, when the user's line is still on the stack. The nodes that
    /// run are copies, which instantiation makes, with edges that say nothing new.
    fn on_graph_node(&self, id: u32, graph: &GraphData) -> Option<()> {
        if id != CBID_RESOURCE_GRAPHNODE_CLONED && IS_INSTANTIATING.get() {
            return None;
        }
        // SAFETY: CUPTI gives the handles that each of these callbacks has.
        let id_of = |node| unsafe { self.cupti.node_id(node) };
        let node = id_of(graph.node)?;
        let entry = match id {
            CBID_RESOURCE_GRAPHNODE_CLONED => Entry::Clone { node, original: id_of(graph.original_node)? },
            CBID_RESOURCE_GRAPHNODE_DEPENDENCY_CREATED => {
                Entry::Edge { from: id_of(graph.dependency)?, to: node }
            }
            _ => Entry::Node { node, site: site_of_open_call() },
        };
        Journal::current().with_thread(|thread| thread.push(entry));
        Some(())
    }
}

fn site_of_open_call() -> Site {
    let mut site = OPEN.get().map(|open| open.call.site);
    if site.is_none() {
        Journal::current().with_thread(|thread| site = Some(places::of_caller(thread, Ns::MAX)));
    }
    site.unwrap_or(NO_NAME)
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

unsafe extern "C" fn on_callback(_: Handle, domain: u32, id: u32, data: *const CallbackData) {
    guarded(|| {
        let calls = CALLS.get()?;
        // SAFETY: the two domains of calls pass the one struct, and the callbacks on graph nodes the other.
        unsafe {
            if domain == CB_DOMAIN_RESOURCE {
                calls.on_graph_node(id, data.cast::<ResourceData>().as_ref()?.resource_descriptor.as_ref()?)
            } else {
                calls.on_call(domain, id, data.as_ref()?)
            }
        }
    });
}
