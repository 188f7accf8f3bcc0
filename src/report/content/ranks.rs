//! What is said of a job's ranks: how much communication is exposed, and who waits for whom.

use std::cmp::Reverse;

use super::{account::Scale, figures::percent, table::Table};
use crate::{
    base::units::{Ns, count},
    graph::ranks::{Job, Member},
};

/// Less waiting than this share of the span is the ranks' jitter.
const NOTABLE_WAITING: f64 = 0.03;
/// A member is the one that holds up the others if it has this share of their waiting.
const CHIEF_SHARE: f64 = 2.0 / 3.0;

/// `rank 1`, or `gpu1` for a device that is no rank's only one.
pub fn name(job: &Job, member: &Member) -> String {
    let is_shared = || job.members.iter().filter(|other| other.rank == member.rank).nth(1).is_some();
    match member.rank {
        Some(rank) if !is_shared() => format!("rank {rank}"),
        _ => format!("gpu{}", member.device),
    }
}

/// The members that the others waited for most come first.
pub fn most_awaited(job: &Job) -> Vec<&Member> {
    let mut members: Vec<&Member> = job.members.iter().collect();
    members.sort_by_key(|member| Reverse(member.awaited_ns));
    members
}

pub fn summary(job: &Job, scale: Scale) -> String {
    let members = job.members.len();
    let are_ranks = job.members.iter().all(|member| member.rank.is_some());
    let all = count(members, if are_ranks { "rank" } else { "GPU" });
    if job.collectives == 0 {
        return format!("{all} are replayed together, since a thread, an event or a peer copy links them.");
    }

    let total = |time: fn(&Member) -> Ns| job.members.iter().map(time).sum::<Ns>();
    let mean = |time| total(time) / members.max(1) as Ns;
    let (exposed, hidden) = (mean(|member| member.exposed_ns), mean(|member| member.hidden_ns));
    let over = if members > 1 { format!(", as a mean of {all}") } else { String::new() };
    let mut text = format!(
        "Communication takes {}{over}: {} exposed, and {} hidden behind other work.",
        scale.each(exposed + hidden),
        scale.time(exposed),
        scale.time(hidden)
    );
    if members < 2 {
        return text;
    }

    let waiting = mean(|member| member.waiting_ns);
    let at_least = if job.lacks_ranks { "At least " } else { "" };
    text += &format!(" {at_least}{} of it is waiting", scale.time(waiting));
    // A rank that is not here may have been later than any that is.
    if !job.lacks_ranks && waiting as f64 >= NOTABLE_WAITING * job.span_ns as f64 {
        let chief = most_awaited(job)[0];
        let share = chief.awaited_ns as f64 / total(|member| member.awaited_ns).max(1) as f64;
        text += &if share >= CHIEF_SHARE {
            format!(", {} for {}", percent(share), name(job, chief))
        } else {
            format!(", for several in turn: {} for {}", percent(share), name(job, chief))
        };
    }
    text + "."
}

/// All the members in order, or else the `most` that were waited for longest.
pub fn table(job: &Job, scale: Scale, most: usize) -> Table {
    let mut table =
        Table::new(&["", "waits most for"], &["other work", "exposed", "hidden", "waiting", "waited for"]);
    let shown = if job.members.len() > most { most_awaited(job) } else { job.members.iter().collect() };
    for member in shown.into_iter().take(most) {
        let awaited = member.waits_for.and_then(|position| job.members.get(position));
        let awaited = awaited.filter(|_| member.waiting_ns as f64 >= NOTABLE_WAITING * job.span_ns as f64);
        let mut row = vec![name(job, member), awaited.map(|other| name(job, other)).unwrap_or_default()];
        let times = [
            member.working_ns,
            member.exposed_ns,
            member.hidden_ns,
            member.waiting_ns,
            job.mean_wait_for(member),
        ];
        row.extend(times.map(|time| scale.time(time)));
        table.push(row);
    }
    table
}
