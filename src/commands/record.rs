//! `concbench record`: running the user's program under the recorder, and diagnosing it.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    path::{Path, PathBuf},
};

use super::{
    analyze::{self, Diagnosis},
    console::{Ending, tell},
    options::parse_time,
    rescue,
};
use crate::{
    backend::program::{
        recording::{Logs, Recording, Schedule},
        running::Running,
        variables,
    },
    base::{
        error::{Error, Result},
        files::{Kind, OutputFile, Outputs},
        os,
        units::Ns,
    },
    import,
};

/// Run your own program under a recorder, and diagnose it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  concbench record -- python train.py
  concbench record --trace train.trace --range step -- python train.py
  concbench record --runs 6 --trace before.trace -- python train.py
  concbench record --delay 60s --duration 2s -- ./server

With no --range, --from, --to or --duration, a long run is recorded in bursts.
The program's output goes to stderr.
If the program fails, the exit code is 3.")]
pub struct Args {
    /// Also save the recording, for `concbench analyze`. {host} and {rank} in its name are filled in
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Begin to record this long after the program starts
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub delay: Option<Ns>,
    /// Record for this long, and then print the results. The program runs on
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Ns>,
    /// Run the program this many times, so that `concbench compare` can tell how its processes differ. The first
    /// run is diagnosed
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    pub runs: u32,
    #[command(flatten)]
    pub options: analyze::Options,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

fn parse_duration(text: &str) -> Result<Ns, String> {
    match parse_time(text)? {
        0 => Err("it must be longer than zero".to_owned()),
        duration => Ok(duration),
    }
}

/// What a recording that is not saved is called in the results.
const UNSAVED: &str = "recording";

pub fn run(args: &Args) -> Result<Ending> {
    if args.runs > 1 && args.trace.is_none() && args.options.out.is_none() {
        return Err(Error::Input(
            "--runs is for `concbench compare`, so save the runs with --trace FILE".to_owned(),
        ));
    }
    let mut outputs = Outputs::default();
    for word in args.command.iter().map(Path::new).filter(|word| word.is_file()) {
        outputs.protect(word, "is part of the command");
    }
    let trace_path = args.trace.as_deref().map(fill_in).transpose()?;
    let trace_file = outputs.optional("--trace", trace_path.as_deref(), Kind::Recording)?;
    let diagnosis = Diagnosis::prepare(&args.options, &mut outputs)?;

    os::catch_interrupts();
    let mut earlier_runs = String::new();
    let mut run = 1;
    let (logs, mut program, is_over) = loop {
        let is_whole = args.duration.is_some() || !diagnosis.window().is_open();
        let schedule = Schedule { delay: args.delay, duration: args.duration, is_whole };
        let mut recording = Recording::start(&args.command, schedule, &tell).inspect_err(|_| {
            if run > 1 {
                rescue::recording(&earlier_runs)
            }
        })?;
        recording.wait(&tell);
        let is_over = recording.program.has_ended();
        let logs = recording.collect();
        let mut program = recording.into_program();
        let text =
            logs.as_ref().ok().filter(|_| run < args.runs).and_then(|logs| sound_run(logs, &mut program));
        let Some(text) = text else { break (logs, program, is_over) };
        earlier_runs += &text;
        tell(&format!("recorded run {run} of {}", args.runs));
        run += 1;
    };
    if is_over {
        // One that came while the logs were read must not cost the recording. Nothing is left to clear away now.
        program.interrupt = program.interrupt.or(os::take_interrupt());
        os::exit_on_interrupt();
    }

    let concluded = conclude(
        args,
        (earlier_runs, logs),
        &program,
        trace_path.as_deref().zip(trace_file.as_ref()),
        &diagnosis,
    );
    if !program.has_ended() {
        tell("the recording is over, and the program runs on; Ctrl-C stops it");
        program.wait(None, &tell);
    }
    Ok(ending(&program, concluded))
}

/// Waits for the program's end, and gives the run's text if another run is worth making.
fn sound_run(logs: &Logs, program: &mut Running) -> Option<String> {
    let text = import::recorder_file(&logs.lines, None);
    logs.check_room().ok().and(import::parse(text.as_bytes()).ok())?;
    program.wait(None, &tell);
    program.interrupt = program.interrupt.or(os::take_interrupt());
    (program.failure().is_none() && program.interrupt.is_none()).then_some(text)
}

/// One command line can then save a file for each host or rank of a job.
fn fill_in(path: &Path) -> Result<PathBuf> {
    let Some(mut name) = path.to_str().map(str::to_owned) else { return Ok(path.to_owned()) };
    if name.contains("{host}") {
        let host = fs::read_to_string("/proc/sys/kernel/hostname");
        let host = host.map_err(|why| {
            Error::Machine(format!("--trace has {{host}}, and the host's name cannot be read: {why}"))
        })?;
        name = name.replace("{host}", host.trim());
    }
    if name.contains("{rank}") {
        let rank = variables::RANKS.iter().find_map(|[rank, _]| env::var(rank).ok()?.parse::<u32>().ok());
        let rank = rank.ok_or_else(|| {
            let names = variables::RANKS.map(|[rank, _]| rank).join(", ");
            Error::Input(format!(
                "--trace has {{rank}}, and none of {names} is set. Where concbench starts the launcher, one file \
                 holds all of this host's ranks: use {{host}}"
            ))
        })?;
        name = name.replace("{rank}", &rank.to_string());
    }
    Ok(name.into())
}

/// Saves the recording and diagnoses it. An error is told here, since the program may run on for hours, and
/// its own ending outranks it.
fn conclude(
    args: &Args,
    (mut text, logs): (String, Result<Logs>),
    program: &Running,
    trace: Option<(&Path, &OutputFile)>,
    diagnosis: &Diagnosis<'_>,
) -> Result<()> {
    let (trace_path, trace_file) = trace.unzip();
    let logs = logs.inspect_err(tell_error).inspect_err(|_| {
        if !text.is_empty() {
            rescue::recording(&text)
        }
    })?;
    let how = program.failure().or(program.interrupt.map(|_| "was interrupted".to_owned()));
    text += &import::recorder_file(&logs.lines, how.map(|how| format!("the program {how}")).as_deref());
    let unusable = |why| why_unusable(format!("cannot analyze the recording: {why}"), args, &logs);
    let had_room = logs.check_room();

    let recording = match import::parse(text.as_bytes()) {
        Ok(recording) => recording,
        Err(why) => {
            let saved = trace_file.map_or(Ok(()), |file| save_without_work(file, &text));
            // A full disk is why there is no work.
            return Error::join([had_room.and(Err(unusable(why))), saved]).inspect_err(tell_error);
        }
    };
    let is_whole = recording.is_whole();
    let saved = trace_file.map(|file| save(file, &text, is_whole));

    let name = trace_path.unwrap_or(Path::new(UNSAVED));
    let devices = import::traces(recording, diagnosis.window()).map_err(unusable);
    let reported = devices.and_then(|devices| diagnosis.report(name, devices));

    let would_be_lost = saved.as_ref().map_or(reported.is_err(), Result::is_err);
    let concluded = Error::join([had_room, reported, saved.unwrap_or(Ok(()))]).inspect_err(tell_error);
    if would_be_lost {
        rescue::recording(&text);
    }
    concluded
}

fn tell_error(error: &Error) {
    tell(&format!("error: {error}"));
}

/// A part of a run does not cost the recording of a whole one.
fn save(file: &OutputFile, text: &str, is_whole: bool) -> Result<()> {
    if !is_whole
        && holds_whole_recording(file)
        && let Some(backup) = file.back_up(text)?
    {
        tell(&format!("this recording is not whole, so the earlier {file} is kept as {}", backup.display()));
    }
    file.write(text)?;
    tell(&format!("wrote {file}"));
    Ok(())
}

fn holds_whole_recording(file: &OutputFile) -> bool {
    let Some(Ok(earlier)) = file.resolved().map(File::open) else { return false };
    import::parse(earlier).is_ok_and(|recording| recording.is_whole())
}

/// It replaces nothing, and is written only for what it says of the cause.
fn save_without_work(file: &OutputFile, text: &str) -> Result<()> {
    if file.create(text)? {
        tell(&format!("wrote {file}"));
    } else {
        tell(&format!("{file} is left as it was, since this recording has no GPU work to analyze"));
    }
    Ok(())
}

fn why_unusable(why: String, args: &Args, logs: &Logs) -> Error {
    if logs.has_problem {
        Error::Machine(why)
    } else if args.delay.is_some() || args.duration.is_some() {
        Error::Input(format!(
            "{why}\n--delay and --duration count from the program's start, with its start-up"
        ))
    } else {
        Error::Input(why)
    }
}

fn ending(program: &Running, concluded: Result<()>) -> Ending {
    if let Some(signal) = program.interrupt {
        os::restore_interrupt(signal);
    } else if let Some(how) = program.failure() {
        tell(&format!("error: the program {how}"));
        return Ending::Failed;
    }
    match concluded {
        Ok(()) => Ending::Done,
        Err(Error::Input(_)) => Ending::Refused,
        Err(Error::Machine(_)) => Ending::Failed,
    }
}
