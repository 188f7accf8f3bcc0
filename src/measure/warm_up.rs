//! Runs something new before it is timed, since its first run pays for loading and for cold caches.

use super::outcome::Stop;
use crate::base::os;

/// One thing that can be run and timed, again and again.
pub trait Executor {
    type Output;

    /// Does whatever is still to be done before a run.
    fn prepare(&mut self) -> Result<Readiness, Stop>;

    fn execute(&mut self) -> Result<Self::Output, Stop>;

    /// Is given what the warm-up gave.
    fn warmed_up(&mut self, _output: Self::Output) {}
}

#[derive(Clone, Copy, PartialEq)]
pub enum Readiness {
    /// It has run since it was prepared.
    Warm,
    /// It was prepared just now.
    Cold,
}

/// One run that counts, after preparing and warming up if that has not been done.
pub fn run_warm<E: Executor>(executor: &mut E) -> Result<E::Output, Stop> {
    if executor.prepare()? == Readiness::Cold {
        let output = run_unless_interrupted(executor)?;
        executor.warmed_up(output);
    }
    run_unless_interrupted(executor)
}

fn run_unless_interrupted<E: Executor>(executor: &mut E) -> Result<E::Output, Stop> {
    if os::interrupted().is_some() {
        return Err(Stop::Abandoned);
    }
    executor.execute()
}
