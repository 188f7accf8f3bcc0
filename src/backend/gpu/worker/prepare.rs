//! Makes everything that a plan needs: its streams, functions, buffers, events and graphs.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use super::{
    cache::WorkerCache,
    graphs,
    layout::{ResultsLayout, Stamping},
    pack::pack_ops,
    prepared::Prepared,
};
use crate::{
    backend::gpu::protocol::{Assignment, Granted},
    base::ids::IdVec,
    cuda::{self, Context, Function, GreenContext, MemoryKind, Stream, activity::Tracer, cublas::Cublas},
    measure::outcome::Stop,
    plan::{Action, KernelId, Plan, UserKernel},
    trace::{StreamId, StreamKind},
};

pub fn prepare(assignment: Assignment, cache: &mut WorkerCache) -> Result<Prepared, Stop> {
    let context = cache.context;
    let plan = &assignment.plan;

    // CUPTI comes first, so that it sees the modules, the green contexts and the graphs being made.
    let is_traced = assignment.instrumented && plan.has_user_kernels();
    if is_traced {
        cache.user.attach_tracer()?;
    }
    cache.user.switch_tracer(is_traced)?;

    let layout = ResultsLayout::new(plan);
    let results = context.buffer(MemoryKind::Device, layout.bytes)?;
    let empty_graph = if plan.graphs.is_empty() { None } else { Some(cache.empty_graph()?) };

    let green_contexts = make_green_contexts(&assignment, context)?;
    let streams = make_streams(&assignment, &green_contexts, context)?;

    let mut granted =
        Granted { green_sms: green_contexts.first().map(|green| green.sms), ..Granted::default() };
    let functions = load_functions(plan, cache, &mut granted)?;
    let packed = pack_ops(&assignment, &results, &layout, cache)?;

    if !packed.warm_ups.is_empty() {
        granted.cublas = Some(Cublas::load(Some(cache.device.capability))?.version());
    }

    let mut prepared = Prepared {
        context,
        granted,
        graphs: plan.graphs.iter().map(|_| None).collect(),
        empty_graph,
        packed,
        events: (0..plan.events).map(|_| None).collect(),
        functions,
        results,
        layout,
        streams,
        _green_contexts: green_contexts,
        process: assignment.process,
        instrumented: assignment.instrumented,
        plan: assignment.plan,
    };
    make_events_and_graphs(&mut prepared, cache.user.tracer.as_ref().filter(|_| is_traced))?;
    Ok(prepared)
}

/// One for each stream of this process that asks for SMs of its own.
fn make_green_contexts(assignment: &Assignment, context: Context) -> Result<Vec<Arc<GreenContext>>, Stop> {
    let own_streams = assignment.plan.streams.iter().filter(|stream| stream.process == assignment.process);
    let wanted: Vec<u32> = own_streams.filter_map(|stream| stream.sms).collect();
    let Some(&sms) = wanted.first() else { return Ok(Vec::new()) };

    let made = match context.green_contexts(wanted.len() as u32, sms) {
        Err(error) if error.means_sms_refused() && is_mps_client() => {
            return Err(Stop::Unsupported(format!("this MPS client cannot make green contexts: {error}")));
        }
        made => made?,
    };
    if made.len() < wanted.len() {
        return Err(Stop::Skipped(format!(
            "this GPU splits into only {} green contexts of {sms} SMs",
            made.len()
        )));
    }
    Ok(made)
}

fn make_streams(
    assignment: &Assignment,
    green_contexts: &[Arc<GreenContext>],
    context: Context,
) -> cuda::Result<IdVec<StreamId, Stream>> {
    let mut unused_green_contexts = green_contexts.iter();
    let mut streams = IdVec::new();
    for planned in &assignment.plan.streams {
        let stream = match planned.kind {
            StreamKind::PerThread => Stream::PER_THREAD,
            StreamKind::Legacy => Stream::LEGACY,
            _ if planned.process != assignment.process => Stream::LEGACY,
            _ if planned.sms.is_some() => {
                let green = unused_green_contexts.next().expect("one was made for each stream that asks");
                context.green_stream(green, planned.priority)?
            }
            StreamKind::NonBlocking => context.non_blocking_stream(planned.priority)?,
            StreamKind::Blocking | StreamKind::Unknown => context.blocking_stream(planned.priority)?,
        };
        streams.push(stream);
    }
    Ok(streams)
}

/// Loads all but the cold kernels, and notes in `granted` what the driver gives each.
fn load_functions(
    plan: &Plan,
    cache: &mut WorkerCache,
    granted: &mut Granted,
) -> cuda::Result<IdVec<KernelId, Option<Function>>> {
    let mut functions = IdVec::new();
    for kernel in &plan.kernels {
        if let Some(UserKernel::Custom(custom)) = kernel.user.as_deref() {
            granted.kernels.push(Some(cache.user.attributes(&custom.function)?));
            functions.push(None);
        } else if kernel.cold || kernel.user.is_some() {
            granted.kernels.push(None);
            functions.push(None);
        } else {
            let function = cache.function(kernel, Stamping::Once)?;
            granted.kernels.push(Some(cache.context.function_attributes(&function, &kernel.config)?));
            functions.push(Some(function));
        }
    }
    Ok(functions)
}

fn make_events_and_graphs(prepared: &mut Prepared, tracer: Option<&Tracer>) -> cuda::Result {
    let context = prepared.context;
    for call in &prepared.plan.calls {
        if prepared.plan.threads[call.thread].process != prepared.process {
            continue;
        }
        if let Action::Record { event, timing, .. } = call.action {
            prepared.events[event] =
                Some(if timing { context.timing_event()? } else { context.plain_event()? });
        }
        if let Action::Graph { graph } = call.action
            && prepared.plan.graphs[graph].relaunch_of.is_none()
        {
            prepared.graphs[graph] = Some(graphs::capture(prepared, graph, tracer)?);
        }
    }
    Ok(())
}

/// Of the private daemon or the machine's own.
pub static IS_MPS_CLIENT: AtomicBool = AtomicBool::new(false);

pub fn is_mps_client() -> bool {
    IS_MPS_CLIENT.load(SeqCst)
}
