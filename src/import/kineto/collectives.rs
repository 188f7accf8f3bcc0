//! What PyTorch says of a process's rank, and of each collective.

use serde_json::Value;

use super::event::{Arguments, integer, text};
use crate::import::{
    job,
    recording::{Communication, Peers, Rank},
};

/// From the file's `distributedInfo`.
pub fn rank(info: &Value) -> Option<Rank> {
    let number = |key: &str| u32::try_from(super::collector::property(info, key)?).ok();
    let rank = number("rank")?;
    Some(Rank { rank, world: number("world_size").filter(|&world| world > rank), host: None })
}

/// From the arguments of its kernel.
pub fn communication(args: &Arguments<'_>) -> Option<Communication> {
    let name = text(args.collective)?;
    let rank = |field| integer(field).and_then(|rank| u32::try_from(rank).ok());
    let peers = match name {
        "send" => rank(args.to_rank).map_or(Peers::Unknown, Peers::To),
        "recv" => rank(args.from_rank).map_or(Peers::Unknown, Peers::From),
        // A batch of sends and receives, which only some of the group take part in.
        "coalesced" => Peers::Unknown,
        _ => Peers::All,
    };

    // Groups that were split from one may share a name, and the list of a large group's ranks is cut short.
    let (group, ranks) = (text(args.group), text(args.group_ranks));
    group.or(ranks)?;
    let listed = ranks.and_then(|ranks| serde_json::from_str::<Vec<u32>>(ranks).ok());
    let elements = integer(args.elements_in).max(integer(args.elements_out));
    Some(Communication {
        communicator: job::hash((group, ranks)),
        members: rank(args.group_size).or(listed.map(|ranks| ranks.len() as u32)).filter(|&size| size > 0),
        peers,
        size: elements.and_then(|elements| u64::try_from(elements).ok()),
        sequence: integer(args.sequence).and_then(|sequence| u64::try_from(sequence).ok()),
    })
}
