//! `concbench kernel`: a catalogue kernel's PTX.

use super::console::{Ending, print};
use crate::{
    base::{
        error::{Error, Result, suggest},
        keyword::Keyword,
    },
    kernels::{self, BASE_REGISTERS, Code, Dialect, KernelKind},
};

/// Print a catalogue kernel as a PTX module that is ready to load
#[derive(clap::Args)]
#[command(after_help = "Example:\n  concbench kernel occupancy --registers 128 > occupancy.ptx")]
pub struct Args {
    /// busy_sleep, compute, reduction, occupancy, work_queue, or support
    pub kind: String,
    /// Registers for each thread, rounded up to a multiple of 8
    #[arg(long, default_value_t = BASE_REGISTERS, value_parser = clap::value_parser!(u32).range(1..=255))]
    pub registers: u32,
    /// Build it for programmatic dependent launch (sm_90 and later)
    #[arg(long)]
    pub dependent: bool,
    /// The form for a graph that is launched many times
    #[arg(long)]
    pub relaunched: bool,
    /// The form for Pascal GPUs, which have no nanosleep
    #[arg(long = "sm-60", conflicts_with = "dependent")]
    pub sm_60: bool,
}

pub fn run(args: &Args) -> Result<Ending> {
    let dialect = Dialect { sm_60: args.sm_60, ..Dialect::default() };
    print(&dialect.translate(&ptx(args)?))?;
    Ok(Ending::Done)
}

fn ptx(args: &Args) -> Result<String> {
    if args.kind == "support" {
        return Ok(kernels::support_ptx());
    }
    let Some(kind) = KernelKind::from_word(&args.kind) else {
        let help = suggest(&args.kind, KernelKind::words());
        return Err(Error::Input(format!("there is no kernel `{}`; {help}", args.kind)));
    };
    let registers = kernels::granted_registers(args.registers);
    let code = Code { kind, registers, waits: args.dependent, triggers: args.dependent };
    Ok(if args.relaunched { code.counting_ptx() } else { code.ptx() })
}
