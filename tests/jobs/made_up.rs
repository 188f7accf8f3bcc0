//! Seeded jobs of any size, as PyTorch's profiler would write them. Running one again without its fault gives
//! the true gain.
#![allow(dead_code, reason = "the benchmark uses a part of it")]

use std::{collections::HashMap, fmt::Write as _, fs, path::Path};

/// The range that a host's straggling is in.
pub const SLOW_RANGE: &str = "augment";
const COMPUTE_STREAM: usize = 7;
const MICROBATCHES: usize = 2;

// In microseconds, like every time here.
const CALL: f64 = 4.0;
const BETWEEN_CALLS: f64 = 3.0;
const LAUNCH_LATENCY: f64 = 3.0;
const BETWEEN_KERNELS: f64 = 1.5;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// The rank's host works for so long before each step.
    Host {
        rank: usize,
        time: f64,
    },
    /// It does so before every so many steps.
    RareHost {
        rank: usize,
        time: f64,
        every: usize,
    },
    /// Two ranks' do before each.
    TwoHosts {
        ranks: [usize; 2],
        time: f64,
    },
    /// Another rank's does in each step.
    MovingHost {
        time: f64,
    },
    /// The rank's kernels take so many times as long.
    Gpu {
        rank: usize,
        factor: f64,
    },
    /// All take the mean of that.
    EvenGpu {
        factor: f64,
    },
}

/// Ranks count through the tensor-parallel group first, then through the stages, then through the replicas.
#[derive(Debug, Clone, Copy)]
pub struct Job {
    pub seed: u64,
    pub tensor: usize,
    pub stages: usize,
    pub replicas: usize,
    pub steps: usize,
    pub layers: usize,
    pub kernels_per_layer: usize,
    pub fault: Fault,
    /// Kernels carry their `Collective name` and their group.
    pub is_named: bool,
    /// A send ends once its data is in a buffer.
    pub sends_early: bool,
    /// The most by which the ranks' clocks are off, and by which they drift.
    pub skew: f64,
    pub drift: f64,
    /// Each rank's trace lacks up to so much of the beginning, and of the end.
    pub cut: f64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Group {
    Tensor(usize),
    Data(usize),
    Pair { from: usize, to: usize },
}

#[derive(Clone, Copy)]
enum Action {
    HostWork(f64),
    Kernel {
        name: usize,
        length: f64,
    },
    /// `late` is how much later than its transfer it ends on this rank.
    Collective {
        group: Group,
        transfer: f64,
        late: f64,
    },
    Sync,
}

#[derive(Default)]
struct Rank {
    actions: Vec<Action>,
    /// For each action so far: when the host began it, and when it ran.
    times: Vec<(f64, f64, f64)>,
    host: f64,
    gpu: f64,
    /// How many collectives of each group it has ended.
    ended: HashMap<Group, usize>,
    /// When its next collective began, if that has.
    waiting_since: Option<f64>,
}

impl Job {
    pub fn data_parallel(seed: u64, ranks: usize) -> Self {
        Self {
            seed,
            tensor: 1,
            stages: 1,
            replicas: ranks,
            steps: 8,
            layers: 2,
            kernels_per_layer: 3,
            fault: Fault::None,
            is_named: true,
            sends_early: false,
            skew: 0.0,
            drift: 0.0,
            cut: 0.0,
        }
    }

    pub fn ranks(&self) -> usize {
        self.tensor * self.stages * self.replicas
    }

    pub fn span(&self) -> f64 {
        let ranks = self.run();
        let first = ranks.iter().filter_map(|rank| {
            let first_op = rank.actions.iter().position(|action| !matches!(action, Action::HostWork(_)))?;
            Some(rank.times[first_op].1)
        });
        ranks.iter().map(|rank| rank.gpu).fold(0.0, f64::max) - first.fold(f64::MAX, f64::min)
    }

    /// What mending the fault gains.
    pub fn true_gain(&self) -> f64 {
        let fault = match self.fault {
            Fault::Gpu { factor, .. } => {
                Fault::EvenGpu { factor: 1.0 + (factor - 1.0) / self.ranks() as f64 }
            }
            _ => Fault::None,
        };
        self.span() / Self { fault, ..*self }.span()
    }

    /// The same for a step in the midst of a long run.
    pub fn steady_gain(&self) -> f64 {
        let four_steps = |job: Self| Self { steps: 8, ..job }.span() - Self { steps: 4, ..job }.span();
        four_steps(*self) / four_steps(Self { fault: Fault::None, ..*self })
    }

    /// Writes `rankN.json` for each rank, and gives the count of operations.
    pub fn write(&self, folder: &Path) -> usize {
        fs::create_dir_all(folder).unwrap();
        let ranks = self.run();
        let end = ranks.iter().map(|rank| rank.gpu).fold(0.0, f64::max);
        let mut random = fastrand::Rng::with_seed(!self.seed);
        let mut ops = 0;
        for (number, rank) in ranks.iter().enumerate() {
            let mut file = File {
                text: String::new(),
                offset: 4e12 + self.skew * random.f64(),
                rate: 1.0 + self.drift * (random.f64() - 0.5),
                window: (self.cut * random.f64(), end + 1000.0 - self.cut * random.f64()),
                correlation: 0,
                ops: 0,
            };
            self.add_events(number, rank, &mut file);
            let info = format!(r#"{{"backend":"nccl","rank":{number},"world_size":{}}}"#, self.ranks());
            let text = format!(
                r#"{{"distributedInfo":{info},"traceEvents":[{}]}}"#,
                file.text.trim_end_matches([',', '\n'])
            );
            fs::write(folder.join(format!("rank{number}.json")), text).unwrap();
            ops += file.ops;
        }
        ops
    }

    fn members(&self, group: Group) -> Vec<usize> {
        match group {
            Group::Tensor(first) => (first..first + self.tensor).collect(),
            Group::Data(first) => (first..self.ranks()).step_by(self.tensor * self.stages).collect(),
            Group::Pair { from, to } => vec![from, to],
        }
    }

    fn program(&self, rank: usize) -> Vec<Action> {
        let mut random = fastrand::Rng::with_seed(self.seed * 10_007 + rank as u64);
        let stage = rank / self.tensor % self.stages;
        let earlier = (stage > 0).then(|| rank - self.tensor);
        let later = (stage + 1 < self.stages).then_some(rank + self.tensor);
        let factor = match self.fault {
            Fault::Gpu { rank: slow, factor } if slow == rank => factor,
            Fault::EvenGpu { factor } => factor,
            _ => 1.0,
        };
        let mut late = fastrand::Rng::with_seed(random.u64(..));
        let mut collective = |group, transfer| Action::Collective { group, transfer, late: 3.0 * late.f64() };

        let mut actions = Vec::new();
        for step in 0..self.steps {
            match self.fault {
                Fault::Host { rank: slow, time } if slow == rank => actions.push(Action::HostWork(time)),
                Fault::RareHost { rank: slow, time, every } if slow == rank && (step + 1) % every == 0 => {
                    actions.push(Action::HostWork(time))
                }
                Fault::TwoHosts { ranks, time } if ranks.contains(&rank) => {
                    actions.push(Action::HostWork(time))
                }
                Fault::MovingHost { time } if step % self.ranks() == rank => {
                    actions.push(Action::HostWork(time))
                }
                _ => {}
            }
            for (pass, (source, sink)) in [(earlier, later), (later, earlier)].into_iter().enumerate() {
                for _ in 0..MICROBATCHES {
                    actions.extend(source.map(|from| collective(Group::Pair { from, to: rank }, 60.0)));
                    for _ in 0..self.layers {
                        for kernel in 0..self.kernels_per_layer {
                            let length =
                                factor * (200.0 + 60.0 * (kernel % 3) as f64) * (0.9 + 0.2 * random.f64());
                            actions.push(Action::Kernel {
                                name: pass * self.kernels_per_layer + kernel,
                                length,
                            });
                        }
                        if self.tensor > 1 {
                            actions.push(collective(Group::Tensor(rank - rank % self.tensor), 80.0));
                        }
                    }
                    actions.extend(sink.map(|to| collective(Group::Pair { from: rank, to }, 60.0)));
                }
            }
            if self.replicas > 1 {
                actions.push(collective(Group::Data(rank % (self.tensor * self.stages)), 300.0));
            }
            actions.push(Action::Kernel { name: 2 * self.kernels_per_layer, length: 100.0 });
            actions.push(Action::Sync);
        }
        actions
    }

    fn run(&self) -> Vec<Rank> {
        let mut ranks: Vec<Rank> =
            (0..self.ranks()).map(|rank| Rank { actions: self.program(rank), ..Rank::default() }).collect();
        // For each collective: how many ranks have begun it, and when the last did.
        let mut begun = HashMap::new();
        while ranks.iter().any(|rank| rank.times.len() < rank.actions.len()) {
            for (number, rank) in ranks.iter_mut().enumerate() {
                while self.advance(number, rank, &mut begun).is_some() {}
            }
        }
        ranks
    }

    /// Does the rank's next action, unless that must wait for another rank.
    fn advance(
        &self,
        number: usize,
        rank: &mut Rank,
        begun: &mut HashMap<(Group, usize), (usize, f64)>,
    ) -> Option<()> {
        let action = *rank.actions.get(rank.times.len())?;
        let after = |calls: f64| rank.host + calls * (CALL + BETWEEN_CALLS);
        let start_after =
            |calls| (after(calls) - BETWEEN_CALLS + LAUNCH_LATENCY).max(rank.gpu + BETWEEN_KERNELS);

        let (start, end, host) = match action {
            Action::HostWork(time) => (rank.host, rank.gpu, rank.host + time + BETWEEN_CALLS),
            Action::Sync => (rank.host, rank.gpu, rank.host.max(rank.gpu) + CALL + BETWEEN_CALLS),
            Action::Kernel { length, .. } => (start_after(1.0), start_after(1.0) + length, after(1.0)),
            Action::Collective { group, transfer, late } => {
                let start = start_after(3.0);
                let host = after(5.0);
                let ended = rank.ended.entry(group).or_default();
                let (count, last) = begun.entry((group, *ended)).or_default();
                if rank.waiting_since.replace(start).is_none() {
                    (*count, *last) = (*count + 1, last.max(start));
                }
                let size = match group {
                    Group::Tensor(_) => self.tensor,
                    Group::Data(_) => self.replicas,
                    Group::Pair { .. } => 2,
                };
                let is_early =
                    self.sends_early && matches!(group, Group::Pair { from, .. } if from == number);
                if *count < size && !is_early {
                    return None;
                }
                *ended += 1;
                rank.waiting_since = None;
                (start, if is_early { start } else { *last } + transfer + late, host)
            }
        };
        rank.times.push((rank.host, start, end));
        (rank.host, rank.gpu) = (host, end);
        Some(())
    }

    fn add_events(&self, number: usize, rank: &Rank, file: &mut File) {
        let mut streams = HashMap::new();
        for (&action, &(host, start, end)) in rank.actions.iter().zip(&rank.times) {
            let at = |call: usize| host + call as f64 * (CALL + BETWEEN_CALLS);
            match action {
                Action::HostWork(time) => file.event("user_annotation", SLOW_RANGE, (host, host + time), ""),
                Action::Sync => file.call("cudaStreamSynchronize", (host, host.max(end) + CALL)),
                Action::Kernel { name, .. } => {
                    file.call("cudaLaunchKernel", (host, host + CALL));
                    file.kernel(&format!("layer_{name}"), COMPUTE_STREAM, 4096, (start, end), "");
                }
                Action::Collective { group, .. } => {
                    // A pair of ranks has one communicator for both ways, and each communicator a stream.
                    let mut members = self.members(group);
                    members.sort_unstable();
                    let next = 20 + streams.len();
                    let stream = *streams.entry((members[0], members[1])).or_insert(next);
                    let (kernel, facts) = self.describe(number, group, &members);
                    let calls = [
                        "cudaEventRecord",
                        "cudaStreamWaitEvent",
                        "cudaLaunchKernelExC",
                        "cudaEventRecord",
                        "cudaStreamWaitEvent",
                    ];
                    for (index, call) in calls.into_iter().enumerate() {
                        file.call(call, (at(index), at(index) + CALL));
                        if index == 2 {
                            file.kernel(
                                kernel,
                                stream,
                                4,
                                (start, end),
                                if self.is_named { &facts } else { "" },
                            );
                        }
                    }
                }
            }
        }
    }

    fn describe(&self, number: usize, group: Group, members: &[usize]) -> (&'static str, String) {
        let (kernel, what) = match group {
            Group::Pair { from, to } if from == number => {
                ("ncclDevKernel_SendRecv", format!(r#""send","Dst Rank":{to}"#))
            }
            Group::Pair { from, .. } => ("ncclDevKernel_SendRecv", format!(r#""recv","Src Rank":{from}"#)),
            _ => ("ncclDevKernel_AllReduce_Sum_f32_RING_LL", r#""allreduce""#.to_owned()),
        };
        let size = members.len();
        let listed = &members[..size.min(30)];
        let group =
            format!(r#""Process Group Name":"1","Process Group Ranks":"{listed:?}","Group size":{size}"#);
        (kernel, format!(r#","Collective name":{what},"In msg nelems":65536,{group}"#))
    }
}

struct File {
    text: String,
    offset: f64,
    rate: f64,
    window: (f64, f64),
    correlation: usize,
    ops: usize,
}

impl File {
    fn event(&mut self, category: &str, name: &str, (start, end): (f64, f64), arguments: &str) {
        if start >= self.window.0 && end <= self.window.1 {
            let (at, length) = (self.offset + self.rate * start, self.rate * (end - start));
            let place = format!(r#""pid":100,"tid":100,"ts":{at:.3},"dur":{length:.3}"#);
            writeln!(
                self.text,
                r#"{{"ph":"X","cat":"{category}","name":"{name}",{place},"args":{{{arguments}}}}},"#
            )
            .unwrap();
            self.ops += usize::from(category == "kernel");
        }
    }

    fn call(&mut self, name: &str, time: (f64, f64)) {
        self.correlation += 1;
        self.event("cuda_runtime", name, time, &format!(r#""correlation":{}"#, self.correlation));
    }

    fn kernel(&mut self, name: &str, stream: usize, blocks: usize, time: (f64, f64), facts: &str) {
        let shape = format!(r#""grid":[{blocks},1,1],"block":[256,1,1]"#);
        let arguments =
            format!(r#""device":0,"stream":{stream},"correlation":{},{shape}{facts}"#, self.correlation);
        self.event("kernel", name, time, &arguments);
    }
}
