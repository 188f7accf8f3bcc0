//! A private MPS daemon.
//!
//! A keeper process starts the daemon in a new directory, and stops it when its own input closes.
//! That happens however the parent ends, even by SIGKILL. Every command names the private
//! directory, so no other daemon is ever spoken to.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    net::Shutdown,
    os::unix::{fs::MetadataExt, net::UnixStream},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use tempfile::TempDir;

use super::channel::{self, ends_within, has_ended, wait_until};
use crate::base::os;

pub const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";
const CONTROL: &str = "nvidia-cuda-mps-control";
/// How long the daemon has to start, or to answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// Ending a busy client can harm the server, so one whose parent is gone gets the time to outlast any kernel.
pub(super) const CLIENT_GRACE: Duration = Duration::from_secs(600);
/// The daemon waits for its clients, so it gets longer than they do.
const DAEMON_GRACE: Duration = CLIENT_GRACE.saturating_add(Duration::from_secs(60));
/// The daemon's sockets lie in the directory, and a socket's path has at most 107 bytes.
const TEMP_DIR_LENGTH_LIMIT: usize = 60;
const LOG_LINES_SHOWN: usize = 3;

/// For the daemon, its control program and its clients. The commands here are those of protocol 2, and
/// the user's shell may ask for 3, which has others.
pub fn variables(directory: &Path) -> [(&'static str, &OsStr); 3] {
    [
        ("CUDA_MPS_PIPE_DIRECTORY", directory.as_os_str()),
        ("CUDA_MPS_LOG_DIRECTORY", directory.as_os_str()),
        ("CUDA_MPS_PROTOCOL_VERSION", OsStr::new("2")),
    ]
}

/// The parent's hold on the keeper.
pub struct Daemon {
    keeper: Child,
    channel: UnixStream,
    pub directory: PathBuf,
}

impl Daemon {
    /// It serves only the GPU with this UUID, or else all that are visible. An error names the stage that failed.
    pub fn start(uuid: Option<&str>) -> Result<Self, String> {
        let (keeper, channel) = spawn_keeper(uuid).map_err(|e| format!("starting its keeper: {e}"))?;
        let mut daemon = Self { keeper, channel, directory: PathBuf::new() };
        let mut line = String::new();
        let _ = BufReader::new(&daemon.channel).read_line(&mut line);
        let reply: Result<PathBuf, String> =
            serde_json::from_str(&line).map_err(|_| "its keeper died".to_owned())?;
        daemon.directory = reply?;
        Ok(daemon)
    }

    pub fn log(&self) -> String {
        log(&self.directory)
    }

    /// Starts the server now, which the first client would otherwise do, and wait for.
    pub fn start_server(&self) {
        let Ok(directory) = self.directory.metadata() else { return };
        ask(&self.directory, &format!("start_server -uid {}", directory.uid()));
        wait_until(PATIENCE, || !self.is_server_starting() || os::interrupted().is_some());
    }

    fn is_server_starting(&self) -> bool {
        let servers = ask(&self.directory, "get_server_list").unwrap_or_default();
        let Some(server) = servers.split_whitespace().next() else { return false };
        let status = ask(&self.directory, &format!("get_server_status {server}"));
        status.is_some_and(|status| status.contains("INITIALIZING"))
    }

    /// The processes that are attached, or `None` if the daemon does not answer.
    pub fn clients(&self) -> Option<Vec<u32>> {
        let mut clients = Vec::new();
        for server in ask(&self.directory, "get_server_list")?.split_whitespace() {
            let list = ask(&self.directory, &format!("get_client_list {server}"))?;
            clients.extend(list.lines().filter_map(|client| client.trim().parse::<u32>().ok()));
        }
        Some(clients)
    }

    /// Has the server end a client's work. Only if that succeeds is it safe to kill the client.
    pub fn terminate(&self, client: u32) -> bool {
        let servers = ask(&self.directory, "get_server_list").unwrap_or_default();
        for server in servers.split_whitespace() {
            let reply = ask(&self.directory, &format!("terminate_client {server} {client}"));
            if reply.is_some_and(|status| status.trim() == "0") {
                return true;
            }
        }
        false
    }
}

fn spawn_keeper(uuid: Option<&str>) -> io::Result<(Child, UnixStream)> {
    let mut command = channel::helper_command("internal-mps")?;
    if let Some(uuid) = uuid {
        command.env(VISIBLE_DEVICES, uuid);
    }
    channel::spawn(command)
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.channel.shutdown(Shutdown::Write);
        let _ = self.keeper.wait();
    }
}

/// The last lines of the daemon's and the server's logs, without the directory's name.
fn log(directory: &Path) -> String {
    let mut text = String::new();
    for name in ["daemon.log", "control.log", "server.log"] {
        let contents = fs::read_to_string(directory.join(name)).unwrap_or_default();
        let lines: Vec<_> = contents.lines().filter(|line| !line.trim().is_empty()).collect();
        for line in &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..] {
            text += &format!("\n{name}: {line}");
        }
    }
    if text.is_empty() {
        "; its log is empty".to_owned()
    } else {
        text.replace(&*directory.to_string_lossy(), "…")
    }
}

fn ask(directory: &Path, request: &str) -> Option<String> {
    let mut command = Command::new(CONTROL);
    command.envs(variables(directory)).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().ok()?;
    let _ = writeln!(child.stdin.take()?, "{request}");
    if !ends_within(&mut child, PATIENCE) {
        let _ = child.kill();
    }
    let output = child.wait_with_output().ok().filter(|output| output.status.success())?;
    String::from_utf8(output.stdout).ok()
}

/// The keeper process.
pub fn keep() -> io::Result<()> {
    os::catch_interrupts();
    let parent = channel::to_parent()?;
    let started = start_in_new_directory();
    let _ = channel::send(&parent, &started.as_ref().map(|(_, directory)| directory.path()));
    let Ok((mut daemon, directory)) = started else { return Ok(()) };

    // The input closes when the parent has finished, or died.
    let _ = io::stdin().read_to_end(&mut Vec::new());

    ask(directory.path(), "quit");
    if !ends_within(&mut daemon, DAEMON_GRACE) {
        daemon.kill()?;
    }
    daemon.wait()?;
    Ok(())
}

fn start_in_new_directory() -> Result<(Child, TempDir), String> {
    let mut base = std::env::temp_dir();
    if base.as_os_str().len() >= TEMP_DIR_LENGTH_LIMIT {
        base = "/tmp".into();
    }
    let directory = tempfile::Builder::new()
        .prefix("concbench-mps-")
        .tempdir_in(base)
        .map_err(|e| format!("making its directory: {e}"))?;
    Ok((launch(directory.path())?, directory))
}

fn answers(directory: &Path) -> bool {
    directory.join("control").exists() && ask(directory, "get_server_list").is_some()
}

/// Runs the daemon in the foreground, as a child, so that there is no doubt whose it is.
fn launch(directory: &Path) -> Result<Child, String> {
    let output = File::create(directory.join("daemon.log")).and_then(|file| Ok((file.try_clone()?, file)));
    let (stdout, stderr) = output.map_err(|e| format!("making its log: {e}"))?;
    let mut command = Command::new(CONTROL);
    command.arg("-f").envs(variables(directory)).stdin(Stdio::null()).stdout(stdout).stderr(stderr);
    let mut daemon = command.spawn().map_err(|e| match e.kind() {
        io::ErrorKind::NotFound => format!("finding its program: {CONTROL} is not on the PATH"),
        _ => format!("running {CONTROL}: {e}"),
    })?;

    let settled = wait_until(PATIENCE, || has_ended(&mut daemon) || answers(directory));
    let ended = has_ended(&mut daemon);
    if settled && !ended {
        return Ok(daemon);
    }

    let _ = daemon.kill();
    let status = daemon.wait().map_or_else(|e| e.to_string(), |status| status.to_string());
    let how = if ended { format!("it ended with {status}") } else { "it did not answer".to_owned() };
    Err(format!("starting the daemon: {how}{}", log(directory)))
}
