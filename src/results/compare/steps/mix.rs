//! Whether a program's loops run in the same proportions as before. If a solver needs twice the iterations, or an
//! agent makes twice the updates, each step can be as fast as it was while the job is slower.

use super::{MAJOR_PHASE, PhaseChange, ProgramChange};
use crate::graph::Work;

/// Recordings of one program, cut at different points, differ by less than this factor.
const OTHER_PROPORTION: f64 = 1.5;
/// Work belongs to an outer loop if it comes in under this share of the steps.
const NOW_AND_THEN: f64 = 0.5;
const FEWEST_ROUNDS: f64 = 5.0;

pub enum OtherMix<'a> {
    /// An outer loop's kernel, and the steps from one of its launches to the next: before, and after.
    Outer { kernel: &'a str, steps: [f64; 2] },
    /// The positions of two phases. The first has this many times as many steps as it had for each of the second's.
    Phases { grown: usize, other: usize, factor: f64 },
}

impl<'a> ProgramChange<'a> {
    pub fn other_mix(&self) -> Option<OtherMix<'a>> {
        self.main_phase().and_then(outer_loop).or_else(|| self.phase_proportions())
    }

    fn phase_proportions(&self) -> Option<OtherMix<'a>> {
        let least_time = MAJOR_PHASE * self.whole_times()[0];
        let major =
            self.phases.iter().enumerate().filter(|(_, phase)| phase.before.whole_time() >= least_time);
        let growths =
            major.map(|(index, phase)| (index, phase.after.steps() * phase.fold / phase.before.steps()));
        let (grown, most) = growths.clone().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let (other, least) = growths.min_by(|a, b| a.1.total_cmp(&b.1))?;
        (most >= OTHER_PROPORTION * least).then_some(OtherMix::Phases { grown, other, factor: most / least })
    }
}

/// It goes by the longest of the kernels that both have now and then.
fn outer_loop<'a>(phase: &PhaseChange<'a>) -> Option<OtherMix<'a>> {
    let (before, after) = (phase.before.first(), phase.after.first());
    let is_outer = |work: &&Work| work.is_kernel && work.count < NOW_AND_THEN;
    let then = before.work.iter().filter(is_outer).max_by(|a, b| a.time.total_cmp(&b.time))?;
    let now = after.work.iter().filter(is_outer).find(|work| work.name == then.name)?;
    let steps = [1.0 / then.count, phase.fold / now.count];
    // A count of a few launches says little of how often they come.
    let is_known = [(before, then), (after, now)]
        .iter()
        .all(|(step, work)| step.whole_steps as f64 * work.count >= FEWEST_ROUNDS);
    let differs = steps[0].max(steps[1]) >= OTHER_PROPORTION * steps[0].min(steps[1]);
    (is_known && differs).then_some(OtherMix::Outer { kernel: &then.name, steps })
}
