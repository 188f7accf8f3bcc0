//! Running steps several times: in a loop, on several host threads, or in several processes.

use std::{collections::HashMap, mem};

use super::{
    lock::refuse_under_lock,
    planner::{Bindings, Planner, Step, Verb},
};
use crate::{
    base::ids::Id,
    experiment::{
        expr::Value,
        keys::{Key, STEPS},
        limits::PROCESSES,
        source::{Checked, problem},
    },
    plan::{
        Action, BarrierId, MAIN_THREAD,
        limits::{OPERATIONS, THREADS},
    },
    trace::{ProcessId, Thread, ThreadId},
};

const THREADS_PERCENT: Key = Key::scalar(
    "threads_percent",
    "Under MPS, each process's share of the GPU's threads. It can name the index.",
);
const WHOLE_GPU_PERCENT: u64 = 100;

pub const VERBS: &[Verb] = &[
    Verb {
        key: Key::scalar("repeat", "Repeats the steps this many times."),
        options: &[AS, STEPS.required()],
        can_be_captured: true,
        plan: repeat,
    },
    Verb {
        key: Key::scalar("threads", "Runs the steps on this many host threads."),
        options: &[AS, STEPS.required()],
        can_be_captured: false,
        plan: threads,
    },
    Verb {
        key: Key::scalar("processes", "Runs the steps in this many processes."),
        options: &[AS, THREADS_PERCENT, STEPS.required()],
        can_be_captured: false,
        plan: processes,
    },
];

fn repeat(planner: &mut Planner<'_>, step: &Step) -> Checked<()> {
    let count = planner.scope.count(&step.subject, 0, OPERATIONS)?;
    let mut rounds = Rounds::begin(planner, step, count)?;
    for index in 0..count {
        rounds.begin_round(planner, index);
        planner.plan_steps(&step.steps)?;
        if !rounds.has_index && rounds.issued_in_round(planner) == 0 {
            // With no index, every other round would make no call either.
            break;
        }
        rounds.end_round(planner, index)?;
    }
    rounds.end(planner);
    Ok(())
}

/// All the threads are new ones, and their parent only waits.
fn threads(planner: &mut Planner<'_>, step: &Step) -> Checked<()> {
    refuse_under_lock(planner, step)?;
    let count = planner.scope.count(&step.subject, 1, THREADS)?;
    let parent = planner.builder.plan().threads[planner.builder.thread()].clone();
    let inherited = planner.bindings.clone();
    let mut joined = inherited.clone();

    let mut fork = Fork::begin(planner, step);
    let mut rounds = Rounds::begin(planner, step, count)?;
    for index in 0..count {
        rounds.begin_round(planner, index);
        planner.bindings = inherited.clone();
        fork.plan_child(planner, child_thread(&parent, index))?;
        pass_to_parent(mem::take(&mut planner.bindings), &inherited, &mut joined);
        rounds.end_round(planner, index)?;
    }
    rounds.end(planner);
    fork.join(planner, joined);
    Ok(())
}

/// Process 0 is the parent itself, so that no context stands idle. The others share no names with it.
fn processes(planner: &mut Planner<'_>, step: &Step) -> Checked<()> {
    if planner.fork_depth > 0 {
        let message = "`processes` cannot be inside `threads` or `processes`";
        return problem(&step.subject.span, message, "put `processes` outermost, and `threads` inside it");
    }
    refuse_under_lock(planner, step)?;
    let count = planner.scope.count(&step.subject, 1, PROCESSES)?;

    let mut fork = Fork::begin(planner, step);
    let mut rounds = Rounds::begin(planner, step, count)?;
    rounds.begin_round(planner, 0);
    limit_threads(planner, step, ProcessId::FIRST)?;
    planner.plan_steps(&step.steps)?;
    rounds.end_round(planner, 0)?;
    let parents_bindings = mem::take(&mut planner.bindings);

    for index in 1..count {
        rounds.begin_round(planner, index);
        planner.bindings = Bindings::default();
        let process = ProcessId::new(index as usize);
        limit_threads(planner, step, process)?;
        fork.plan_child(planner, Thread { name: MAIN_THREAD.to_owned(), process })?;
        rounds.end_round(planner, index)?;
    }
    rounds.end(planner);
    fork.join(planner, parents_bindings);
    Ok(())
}

/// Gives a process the step's `threads_percent`.
fn limit_threads(planner: &mut Planner<'_>, step: &Step, process: ProcessId) -> Checked<()> {
    let Some(field) = step.fields.get(THREADS_PERCENT.name) else { return Ok(()) };
    let percent = planner.scope.count(field, 1, WHOLE_GPU_PERCENT)?;
    let plan = planner.builder.plan();
    if !plan.environment.mps {
        if percent == WHOLE_GPU_PERCENT {
            return Ok(());
        }
        let help = "give the variant `mps = true`, or make the percentage 100 in it";
        return problem(&field.span, "a thread percentage does nothing without MPS", help);
    }
    if let Some(&earlier) = plan.thread_percentages.get(&process)
        && u64::from(earlier) != percent
    {
        let message = format!("process {process} already has a `threads_percent` of {earlier}");
        return problem(&field.span, message, "a process reads it once, when it starts");
    }
    planner.builder.limit_threads(process, percent as u32);
    Ok(())
}

/// The barriers at which a parent releases its children and waits for them.
struct Fork<'a> {
    step: &'a Step,
    parent: ThreadId,
    release: BarrierId,
    join: BarrierId,
    children: u32,
}

impl<'a> Fork<'a> {
    fn begin(planner: &mut Planner<'_>, step: &'a Step) -> Self {
        let release = planner.builder.add_barrier();
        let join = planner.builder.add_barrier();
        planner.issue(step, Action::Signal(release));
        planner.fork_depth += 1;
        Self { step, parent: planner.builder.thread(), release, join, children: 0 }
    }

    fn plan_child(&mut self, planner: &mut Planner<'_>, child: Thread) -> Checked<()> {
        let child = find_or_add(planner, self.step, child)?;
        self.children += 1;
        planner.builder.switch_to(child);
        planner.issue(self.step, Action::Await { barrier: self.release, count: 1 });
        planner.plan_steps(&self.step.steps)?;
        planner.issue(self.step, Action::Signal(self.join));
        Ok(())
    }

    fn join(self, planner: &mut Planner<'_>, bindings: Bindings) {
        planner.fork_depth -= 1;
        planner.bindings = bindings;
        planner.builder.switch_to(self.parent);
        planner.issue(self.step, Action::Await { barrier: self.join, count: self.children });
    }
}

fn child_thread(parent: &Thread, index: u64) -> Thread {
    let name = if parent.name == MAIN_THREAD {
        format!("thread{index}")
    } else {
        format!("{}.{index}", parent.name)
    };
    Thread { name, process: parent.process }
}

/// Later forks of one parent use the same threads again.
fn find_or_add(planner: &mut Planner<'_>, step: &Step, thread: Thread) -> Checked<ThreadId> {
    let key = (thread.process, thread.name.clone());
    if let Some(&id) = planner.threads_by_name.get(&key) {
        return Ok(id);
    }
    if planner.threads_by_name.len() as u64 >= THREADS {
        let message = format!("the threads are over the limit of {THREADS}");
        return problem(&step.subject.span, message, "use fewer");
    }
    let id = planner.builder.add_thread(thread);
    planner.threads_by_name.insert(key, id);
    Ok(id)
}

/// Adds to `joined` what a child bound itself. What it only inherited must not undo a sibling's names.
fn pass_to_parent(child: Bindings, inherited: &Bindings, joined: &mut Bindings) {
    insert_changed(child.events, &inherited.events, &mut joined.events);
    insert_changed(child.buffers, &inherited.buffers, &mut joined.buffers);
    joined.loaded.extend(&child.loaded[inherited.loaded.len()..]);
}

fn insert_changed<T: PartialEq>(
    child: HashMap<String, T>,
    inherited: &HashMap<String, T>,
    joined: &mut HashMap<String, T>,
) {
    for (name, value) in child {
        if inherited.get(&name) != Some(&value) {
            joined.insert(name, value);
        }
    }
}

pub const AS: Key = Key::scalar("as", "A name for the index, which counts from 0.");

/// The first round may be special, so the second stands for the rest.
const TYPICAL_ROUND: u64 = 1;

pub struct Rounds<'a> {
    step: &'a Step,
    count: u64,
    pub has_index: bool,
    outer_depth: usize,
    issued_before_round: u64,
}

impl<'a> Rounds<'a> {
    /// Brings the step's `as` into scope.
    pub fn begin(planner: &mut Planner<'_>, step: &'a Step, count: u64) -> Checked<Self> {
        let mut name = String::new();
        if let Some(field) = step.fields.get(AS.name) {
            name = field.value.to_string();
            if planner.params.get(&name).is_some() {
                let message = format!("`{name}` is already a param");
                return problem(&field.span, message, "give the index another name");
            }
        }
        let outer_depth = planner.scope.depth();
        planner.scope.push(&name, Value::Number(0.0));
        Ok(Self { step, count, has_index: !name.is_empty(), outer_depth, issued_before_round: 0 })
    }

    pub fn begin_round(&mut self, planner: &mut Planner<'_>, index: u64) {
        self.issued_before_round = planner.builder.issued();
        planner.scope.set_last(Value::Number(index as f64));
    }

    pub fn issued_in_round(&self, planner: &Planner<'_>) -> u64 {
        planner.builder.issued() - self.issued_before_round
    }

    /// Refuses a huge loop now, not when it is half unrolled.
    pub fn end_round(&self, planner: &mut Planner<'_>, index: u64) -> Checked<()> {
        if self.step.steps.is_empty() {
            planner.budget.count_idle_step();
        }
        let mut to_come = 0;
        if index == TYPICAL_ROUND {
            let rounds_left = self.count - index - 1;
            to_come = self.issued_in_round(planner).saturating_mul(rounds_left);
        }
        planner.budget.check(&self.step.subject.span, planner.builder.issued(), to_come)
    }

    pub fn end(self, planner: &mut Planner<'_>) {
        planner.scope.truncate(self.outer_depth);
    }
}
