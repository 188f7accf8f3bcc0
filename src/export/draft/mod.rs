//! An experiment that mimics a trace, with a variant for each fix that applies.
//!
//! `translate` turns the graph's calls and waits into steps, and `script` deals them out to threads. `kernels`,
//! `peers` and `streams` make stand-ins for what the steps name. `writer` turns steps into TOML, and
//! `file` puts that together with the variants from `variants`, whose steps `moves` and `capture` rewrite.

mod about;
mod capture;
mod file;
mod graphs;
mod kernels;
mod moments;
mod moves;
mod peers;
mod script;
mod stalls;
mod step;
mod streams;
mod syntax;
mod translate;
mod variants;
mod writer;

use std::path::Path;

use about::Subject;
pub use file::Draft;

use crate::{
    backend::model::Profile,
    base::{
        error::{Error, Result},
        units::write_size,
    },
    experiment::{Experiment, limits, source::Source},
    graph::{self, Graph, Hardware},
    hardware::{device::DeviceProps, machine::Machine},
    stats::Summary,
    trace::Trace,
};

/// A draft is for reading and editing, so a longer trace has to be cut to a window.
const MOST_OPS: usize = 200_000;

/// `assumed` is the GPU that experiments are checked for. It is also taken as the traced one, where
/// the trace does not say. With `keep_names`, the kernels are named after the traced ones.
pub fn draft(
    trace: &Trace,
    summary: &Summary,
    hardware: &Hardware,
    assumed: &DeviceProps,
    keep_names: bool,
) -> Result<Draft> {
    let ops = trace.ops.len();
    if ops > MOST_OPS {
        return Err(refusal(&format!("its {ops} operations are over the limit of {MOST_OPS}")));
    }

    let profile = Profile::find(Path::new(Profile::DEFAULT))?;
    let device = trace.device.as_ref().unwrap_or(assumed);
    // A draft has the host's traced times, so it is held against a replay that has them too.
    let graph = Graph::link(trace);
    let forecast = graph::predict_whole(&graph, hardware, &[]);
    let subject = Subject { graph: &graph, hardware, summary, forecast: forecast.as_ref() };
    let draft = file::write(subject, device, &profile, keep_names);

    if draft.text.len() as u64 > limits::FILE_BYTES {
        let limit = write_size(limits::FILE_BYTES);
        return Err(refusal(&format!("the file would be over the limit of {limit}")));
    }
    validate(&draft.text, assumed).map_err(|error| refusal(&error.to_string()))?;
    Ok(draft)
}

/// Nobody should be handed a draft that `run` would refuse.
fn validate(text: &str, device: &DeviceProps) -> Result<()> {
    let experiment = Experiment::parse("draft", Source::new("the draft".to_owned(), text))?;
    let usual = Profile::find(Path::new(Profile::DEFAULT))?.machine();
    experiment.plan(&[], &Machine { device: device.clone(), ..usual })?;
    Ok(())
}

fn refusal(why: &str) -> Error {
    Error::Input(format!(
        "cannot draft this trace: {why}\nPick a window with --from and --to, or with --range."
    ))
}
