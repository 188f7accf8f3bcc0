//! `concbench doctor`: what on this machine would spoil a measurement, and what to do about it.

use super::{
    console::{Ending, print},
    gpu,
    options::Hardware,
};
use crate::{
    backend::gpu::{Session, Unavailable, inherited_variables},
    base::{
        error::Result,
        units::{Ns, US, count, show_time},
    },
    cuda::{cublas::Cublas, locate_cupti, nvrtc::Nvrtc},
    hardware::{
        machine::{CUDA_FOR_GREEN_CONTEXTS, CUDA_TO_PROVE_MPS},
        variables::effect_of,
    },
    measure::{Provenance, outcome::Stop},
    report::wrap,
};

/// Check this machine: driver, GPU, timer, variables, other users, and whether MPS starts
#[derive(clap::Args)]
#[command(after_help = "Example:\n  concbench doctor --device 1")]
pub struct Args {
    #[command(flatten)]
    pub hardware: Hardware,
}

const SUBJECT_WIDTH: usize = 14;
/// The shortest kernels and gaps that experiments measure are a few of these.
const COARSE_TICK: Ns = US;
/// One for each direction.
const COPY_ENGINES_TO_OVERLAP: u32 = 2;

/// One line of the report.
struct Item {
    subject: &'static str,
    found: String,
    /// What to do, if what was found is not good.
    advice: Option<&'static str>,
}

impl Item {
    fn good(subject: &'static str, found: impl Into<String>) -> Self {
        Self { subject, found: found.into(), advice: None }
    }

    fn bad(subject: &'static str, found: impl Into<String>, advice: &'static str) -> Self {
        Self { subject, found: found.into(), advice: Some(advice) }
    }

    fn text(&self) -> String {
        let mark = if self.advice.is_some() { "!!" } else { "ok" };
        let lead = format!("{mark} {:SUBJECT_WIDTH$}", self.subject);
        let indent = " ".repeat(lead.len());

        let mut lines = self.found.lines().chain(self.advice);
        let mut text = wrap(&lead, lines.next().unwrap_or_default());
        for line in lines {
            text += &wrap(&indent, line);
        }
        text
    }
}

pub fn run(args: &Args) -> Result<Ending> {
    let opened = gpu::open(&args.hardware, None, false);
    let capability = opened.as_ref().ok().map(|session| session.info().limits.capability);
    let (mut items, ending) = match opened {
        Ok(mut session) => (examine(&mut session), Ending::Done),
        Err(why) => (vec![unavailable(why)], Ending::Failed),
    };
    items.extend([cupti(capability), nvrtc(capability), cublas(capability)]);
    items.extend(variables());
    print(&items.iter().map(Item::text).collect::<String>())?;
    Ok(ending)
}

fn unavailable(why: Unavailable) -> Item {
    match why {
        Unavailable::Absent(why) => Item::bad(
            "driver",
            format!("no GPU: {why}"),
            "Install the NVIDIA driver; in a container, pass the GPU in (docker run --gpus all). Until then \
             `concbench run` predicts, and show, compare, report and analyze work as they are.",
        ),
        Unavailable::Broken(why) => {
            Item::bad("driver", why, "See whether nvidia-smi works. After a driver update, reboot.")
        }
    }
}

/// MPS is tried last, so that its daemon is not counted among the other users.
fn examine(session: &mut Session) -> Vec<Item> {
    let provenance = session.provenance();
    vec![
        driver(&provenance),
        device(session),
        clocks(session, &provenance),
        copy_engines(session),
        timer_tick(session),
        green_contexts(session),
        other_users(session),
        mps(session),
    ]
}

fn driver(provenance: &Provenance) -> Item {
    let driver = provenance.driver.as_deref().unwrap_or("unknown");
    let cuda = provenance.cuda.as_deref().unwrap_or("unknown");
    Item::good("driver", format!("{driver}, for CUDA {cuda}"))
}

fn device(session: &Session) -> Item {
    let info = session.info();
    let found = format!("{}: sm_{}, {} SMs", info.name, info.limits.capability, info.limits.sms);
    let advice = if info.exclusive {
        Some("Its compute mode allows one context, so cases with processes or variables are unsupported.")
    } else if info.watchdog {
        Some("It drives a display, so cases with long kernels are skipped. Prefer another GPU.")
    } else {
        None
    };
    Item { subject: "GPU", found, advice }
}

fn clocks(session: &Session, provenance: &Provenance) -> Item {
    let sm_mhz = provenance.sm_clock_mhz.unwrap_or_default();
    let found = format!("SM {sm_mhz} MHz, memory {} MHz", session.info().memory_clock_mhz);
    match session.throttling() {
        None => Item::good("clocks", found),
        Some(why) => Item::bad(
            "clocks",
            format!("{found}, throttled by {why}"),
            "Compute kernels will vary. Let it cool, or measure later.",
        ),
    }
}

fn copy_engines(session: &Session) -> Item {
    let engines = session.info().copy_engines;
    let advice = (engines < COPY_ENGINES_TO_OVERLAP)
        .then_some("Uploads and downloads cannot overlap each other on this GPU.");
    Item { subject: "copy engines", found: engines.to_string(), advice }
}

fn timer_tick(session: &Session) -> Item {
    let tick = session.tick();
    let advice = (tick >= COARSE_TICK)
        .then_some("Gaps and kernels of a few microseconds are coarse here. Use longer kernels.");
    Item { subject: "timer tick", found: show_time(tick), advice }
}

fn green_contexts(session: &Session) -> Item {
    if session.info().cuda_version >= CUDA_FOR_GREEN_CONTEXTS {
        return Item::good("green ctx", "the driver has green contexts, which need CUDA 12.5");
    }
    Item::bad(
        "green ctx",
        "green contexts need CUDA 12.5",
        "Cases that use them do not run. Update the driver.",
    )
}

fn other_users(session: &Session) -> Item {
    let subject = "other users";
    match session.neighbours() {
        Some(0) => Item::good(subject, "none"),
        Some(processes) => Item::bad(
            subject,
            count(processes, "process"),
            "They take time slices. Measure when the GPU is idle, or choose another with --device.",
        ),
        None => Item::bad(
            subject,
            "NVML cannot tell",
            "Look with nvidia-smi. Kernels still notice when they are switched out.",
        ),
    }
}

fn mps(session: &mut Session) -> Item {
    if session.info().cuda_version < CUDA_TO_PROVE_MPS {
        let advice = "MPS variants are unsupported, and a daemon of this machine's would go unseen. Update the driver.";
        return Item::bad("MPS", "proving that a client attached needs CUDA 12.3", advice);
    }
    if session.info().mps == Some(true) {
        let advice = "Cases that should run without MPS attach to it too, and say so. Those that need time \
                      slicing are unsupported.";
        return Item::bad("MPS", "a daemon already serves this GPU", advice);
    }
    let why = match session.try_mps() {
        Ok(()) => {
            return Item::good(
                "MPS",
                "a private daemon started and a client attached (proving that needs CUDA 12.3)",
            );
        }
        Err(Stop::Skipped(why) | Stop::Unsupported(why) | Stop::Failed(why)) => why,
        Err(Stop::Abandoned) => String::new(),
    };
    let advice = "MPS variants are skipped. The daemon comes with the driver's compute utilities, runs on \
                  Linux only, and serves one user at a time.";
    Item::bad("MPS", why, advice)
}

fn cupti(capability: Option<u32>) -> Item {
    match locate_cupti(capability) {
        Ok(path) => Item::good("CUPTI", path.display().to_string()),
        Err(why) => Item::bad(
            "CUPTI",
            why,
            "Only `record` and custom and gemm kernels need it. A recorded program may bring its own.",
        ),
    }
}

fn nvrtc(capability: Option<u32>) -> Item {
    match Nvrtc::load(capability) {
        Ok(nvrtc) => Item::good("NVRTC", nvrtc.version()),
        Err(why) => Item::bad("NVRTC", why, "A kernel in a .ptx or .cubin file does without it."),
    }
}

fn cublas(capability: Option<u32>) -> Item {
    match Cublas::load(capability) {
        Ok(cublas) => Item::good("cuBLAS", cublas.version()),
        Err(why) => Item::bad("cuBLAS", why.to_string(), "Only gemm kernels need it."),
    }
}

fn variables() -> Vec<Item> {
    let mut items = Vec::new();
    for (name, value) in inherited_variables() {
        if let Some(effect) = effect_of(&name) {
            let advice = "Every case inherits it. Unset it unless that is what you want to measure.";
            items.push(Item::bad("variables", format!("{name}={value} {effect}"), advice));
        }
    }
    if items.is_empty() {
        items.push(Item::good("variables", "none that changes scheduling is set"));
    }
    items
}
