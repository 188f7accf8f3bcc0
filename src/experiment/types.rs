//! An experiment as its file gives it.

use super::{
    node::{Definition, Field, Fields},
    source::Source,
    steps::Step,
    user_kernels::KernelFiles,
};
use crate::stats::Metric;

/// A file whose structure is right. Its values are checked when a case is planned.
#[derive(Debug)]
pub struct Experiment {
    pub name: String,
    pub source: Source,
    pub title: String,
    pub about: String,
    pub tags: Vec<String>,
    pub sources: Vec<String>,
    pub columns: Vec<Metric>,
    pub requires: Option<Field>,
    pub steps: Vec<Step>,
    pub params: Vec<Field>,
    /// For each swept param, its values. There is at least one.
    pub sweep: Vec<Vec<Field>>,
    pub env: Vec<Field>,
    pub streams: Vec<Definition>,
    pub buffers: Vec<Definition>,
    pub kernels: Vec<Definition>,
    pub files: KernelFiles,
    pub variants: Vec<Variant>,
    pub expect: Vec<Fields>,
}

impl Experiment {
    /// A variant's own steps, or else the experiment's.
    pub(super) fn steps_of<'a>(&'a self, variant: &'a Variant) -> &'a [Step] {
        variant.steps.as_ref().unwrap_or(&self.steps)
    }
}

#[derive(Debug, Default)]
pub struct Variant {
    pub name: String,
    pub about: String,
    pub params: Vec<Field>,
    pub env: Vec<Field>,
    /// A switch named `mps`, or a number named `threads_percent`.
    pub mps: Option<Field>,
    pub steps: Option<Vec<Step>>,
    pub when: Option<Field>,
    pub requires: Option<Field>,
    pub expect: Vec<Fields>,
}
