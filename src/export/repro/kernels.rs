//! The prelude's kernels, and the functions that launch them.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use crate::{
    export::text::identifier,
    kernels::BASE_REGISTERS,
    plan::{Kernel, Workload},
};

/// A `__global__` function of the prelude.
#[derive(Clone, Copy)]
pub enum Entry {
    Hold,
    Heavy { registers: u32 },
    Chained { waits: bool, triggers: bool },
    TakeItems,
}

impl Entry {
    pub fn of(kernel: &Kernel) -> Self {
        let code = kernel.code;
        if matches!(kernel.workload, Workload::Items { .. }) {
            Self::TakeItems
        } else if code.needs_sm_90() {
            Self::Chained { waits: code.waits, triggers: code.triggers }
        } else if code.registers > BASE_REGISTERS {
            Self::Heavy { registers: code.registers }
        } else {
            Self::Hold
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hold => write!(f, "hold"),
            Self::Heavy { registers } => write!(f, "heavy<{registers}>"),
            Self::Chained { waits, triggers } => write!(f, "chained<{waits}, {triggers}>"),
            Self::TakeItems => write!(f, "take_items"),
        }
    }
}

/// A host function that launches one kernel into the stream that it is given.
pub struct Launcher {
    pub name: String,
    pub kernel: Kernel,
    /// Which work-queue counter its launches share.
    pub counter: u32,
}

impl Launcher {
    pub fn definition(&self) -> String {
        let Self { name, kernel, counter } = self;
        let entry = Entry::of(kernel);
        let config = kernel.config;
        let config = format!("{}, {}, {}, s[stream]", config.blocks, config.threads, config.shared);

        // The counters are in the last slots of `stamps`.
        let arguments = if let Workload::Items { each, count } = kernel.workload {
            format!("stamp(stream), {each}, &stamps[SLOTS - {}].end, {count}", counter + 1)
        } else {
            format!("stamp(stream), {}", kernel.block_time())
        };
        let launch = if kernel.code.waits {
            format!("launch_dependent({entry}, {{{config}}}, {arguments})")
        } else if kernel.cooperative {
            format!("launch_cooperative({entry}, {{{config}}}, {arguments})")
        } else {
            format!("{entry}<<<{config}>>>({arguments})")
        };
        format!("void {name}(int stream) {{ {launch}; }}\n")
    }
}

/// The launchers that a program has used so far.
#[derive(Default)]
pub struct Launchers {
    all: Vec<Launcher>,
    /// In `all`, by kernel and counter.
    positions: HashMap<(Kernel, u32), usize>,
    names: HashSet<String>,
}

impl Launchers {
    pub fn iter(&self) -> impl Iterator<Item = &Launcher> {
        self.all.iter()
    }

    /// The name of the launcher for a kernel and a counter, which is added if it is new.
    pub fn name_for(&mut self, kernel: &Kernel, counter: u32) -> String {
        let position = *self.positions.entry((kernel.clone(), counter)).or_insert(self.all.len());
        if let Some(known) = self.all.get(position) {
            return known.name.clone();
        }

        let mut name = format!("run_{}", identifier(&kernel.name));
        while !self.names.insert(name.clone()) {
            name += &format!("_{position}");
        }
        self.all.push(Launcher { name: name.clone(), kernel: kernel.clone(), counter });
        name
    }
}
