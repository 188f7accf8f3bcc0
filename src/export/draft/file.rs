//! A draft's file, from its title to its variants.

use super::{
    about::{Subject, about},
    kernels::Kernels,
    moves::SideStreams,
    peers,
    script::Script,
    streams::Streams,
    syntax::step_list,
    variants::{self, Change, Variant},
    writer::Writer,
};
use crate::{backend::model::Profile, base::units::show_time, graph::Fix, hardware::device::DeviceProps};

pub struct Draft {
    pub text: String,
    /// Their names.
    pub variants: Vec<String>,
}

/// `device` is the traced GPU, and `profile` has the copy rates that size the stand-ins for peer copies.
pub fn write(subject: Subject<'_>, device: &DeviceProps, profile: &Profile, keep_names: bool) -> Draft {
    let Subject { graph, forecast, .. } = subject;
    let trace = graph.trace;
    let script = Script::new(graph, subject.hardware);
    let fixes = variants::fixes_that_apply(forecast);
    let variants = variants::all(trace, forecast);
    let mut side_streams = SideStreams::new(trace);
    let mut own_lanes = Vec::new();
    for variant in &variants {
        own_lanes.push(variant.own_lanes(trace, &script, &mut side_streams));
    }

    let peers = peers::stand_ins(trace, profile);
    let kernels = Kernels::new(trace, device, &peers, &script.stalls, keep_names);
    let streams = Streams::new(&side_streams.all, device, &fixes);
    let writer =
        Writer { trace, script: &script, kernels: &kernels, peers: &peers, streams: &streams, fixes: &fixes };

    let (start, end) = trace.span();
    let span = show_time(end - start);
    let mut text = format!("title = \"A profiler trace, mimicked: as_traced should take {span}\"\n");
    text += &format!("about = \"\"\"\n{}\"\"\"\n", about(subject, &script, profile));
    text += &format!("\n{}\n", step_list(&writer.lanes(&script.lanes)));
    text += &table("params", &switches_off(&fixes));
    text += &streams.declarations;
    text += &table("kernels", &kernels.definitions);
    for (variant, lanes) in variants.iter().zip(own_lanes) {
        text += &variant_table(variant);
        if let Some(lanes) = lanes {
            text += &format!("{}\n", step_list(&writer.lanes(&lanes)));
        }
    }
    Draft { text, variants: variants.into_iter().map(|variant| variant.name).collect() }
}

/// Nothing, if there are no `lines`.
fn table(name: &str, lines: &str) -> String {
    if lines.is_empty() { String::new() } else { format!("\n[{name}]\n{lines}") }
}

fn switches_off(fixes: &[Fix]) -> String {
    let mut lines = String::new();
    for &fix in fixes {
        if matches!(Change::of(fix), Some(Change::Switch)) {
            lines += &format!("{fix} = false\n");
        }
    }
    lines
}

/// All but its steps.
fn variant_table(variant: &Variant) -> String {
    let mut params = Vec::new();
    let mut variables = Vec::new();
    for &fix in &variant.fixes {
        match Change::of(fix) {
            Some(Change::Switch) => params.push(format!("{fix} = true")),
            Some(Change::Variable { name, value }) => variables.push(format!("{name} = \"{value}\"")),
            Some(Change::Steps) | None => {}
        }
    }

    let mut text = format!("\n[[variants]]\nname = \"{}\"\nabout = \"{}\"\n", variant.name, variant.about);
    if !params.is_empty() {
        text += &format!("params = {{ {} }}\n", params.join(", "));
    }
    if !variables.is_empty() {
        text += &format!("env = {{ {} }}\n", variables.join(", "));
    }
    text
}
