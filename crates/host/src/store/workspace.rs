//! A process's temporary folder within a run folder, which also serves as its lock.
//!
//! It is `.manychain/HOST-PID-RANDOM`. Cluster file systems may have no `flock`, or one that only
//! the same machine sees, so the process both locks the file `heartbeat` there and keeps rewriting
//! it. The next process removes the workspaces of those that have ended.

use super::files::{self, found};
use super::summary::sha256;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

pub const WORK_FOLDER: &str = ".manychain";
const HEARTBEAT: &str = "heartbeat";
/// The workspace of the one process that may change the run has this file.
const WRITER: &str = "writer";

const BEAT_INTERVAL: Duration = Duration::from_secs(2);
/// After so long without a beat, a process counts as ended.
const MAX_SILENCE: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Identifies the machine and its PID namespace, within which process ids can be compared.
static HOST: LazyLock<String> = LazyLock::new(|| {
    let name = System::host_name().unwrap_or_default();
    let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    sha256(format!("{name} {}", namespace.display()).as_bytes())[..12].to_owned()
});

pub struct Workspace {
    path: PathBuf,
    heart: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Workspace {
    pub fn new(folder: &Path) -> io::Result<Workspace> {
        let (process, random) = (std::process::id(), rand::random::<u32>());
        let name = format!("{}-{process}-{random}", *HOST);
        let mut workspace = Workspace {
            path: folder.join(WORK_FOLDER).join(name),
            heart: None,
        };
        // Retry once, since a process that is just ending removes the empty work folder.
        fs::create_dir_all(&workspace.path).or_else(|error| match error.kind() {
            ErrorKind::NotFound => fs::create_dir_all(&workspace.path),
            _ => Err(error),
        })?;
        let mut file = File::create_new(workspace.path.join(HEARTBEAT))?;
        drop(file.lock());
        let (stop, stopped) = mpsc::channel();
        let beat = move || {
            let mut beats = 0u64;
            while stopped.recv_timeout(BEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                beats += 1;
                let written = (file.rewind()).and_then(|()| file.write_all(&beats.to_le_bytes()));
                // Other machines see only what has reached the server.
                drop(written.and_then(|()| file.sync_data()));
            }
        };
        workspace.heart = Some((stop, thread::Builder::new().spawn(beat)?));
        for other in workspace.others()? {
            if workspace.liveness(&other)? == Liveness::Ended {
                // What cannot be removed, such as another user's, is in nobody's way.
                drop(files::remove_tree(&other.path));
            }
        }
        Ok(workspace)
    }

    /// The workspace of the folder's one writer, or `None` if another process is that.
    pub fn exclusive(folder: &Path) -> io::Result<Option<Workspace>> {
        let workspace = Workspace::new(folder)?;
        let mark = workspace.path.join(WRITER);
        // Each marks itself and then looks, so of two that start together at least one sees the
        // other.
        loop {
            for writer in workspace.other_writers()? {
                if workspace.is_running(&writer)? {
                    return Ok(None);
                }
                files::remove_tree(&writer.path)?;
            }
            File::create_new(&mark)?;
            if workspace.other_writers()?.is_empty() {
                return Ok(Some(workspace));
            }
            fs::remove_file(&mark)?;
            thread::sleep(POLL_INTERVAL.mul_f64(rand::random()));
        }
    }

    /// An empty folder, in place of any earlier one of this name.
    pub fn draft(&self, name: &str) -> io::Result<PathBuf> {
        self.check()?;
        let path = self.path.join(name);
        files::remove_tree(&path)?;
        fs::create_dir(&path).map(|()| path)
    }

    /// Fails if another process judged this one dead and removed the workspace, as after a long
    /// suspension.
    pub fn check(&self) -> io::Result<()> {
        match files::exists(&self.path.join(HEARTBEAT))? {
            true => Ok(()),
            false => Err(io::Error::other(
                "the folder was moved or removed, or another process has taken it over",
            )),
        }
    }

    fn others(&self) -> io::Result<Vec<Other>> {
        let work = self.path.parent().expect("it is in the work folder");
        let other = |name: &str| {
            let [host, process, random] = name.split('-').collect::<Vec<_>>()[..] else {
                return None;
            };
            let (process, _) = (process.parse().ok()?, random.parse::<u32>().ok()?);
            (host.len() == HOST.len()).then(|| Other {
                path: work.join(name),
                process: (host == *HOST).then_some(Pid::from_u32(process)),
            })
        };
        let names = files::names_in(work)?;
        let all = names.iter().filter_map(|name| other(name.to_str()?));
        Ok(all.filter(|other| other.path != self.path).collect())
    }

    fn other_writers(&self) -> io::Result<Vec<Other>> {
        let mut writers = Vec::new();
        for other in self.others()? {
            if files::exists(&other.path.join(WRITER))? {
                writers.push(other);
            }
        }
        Ok(writers)
    }

    /// Whether another process is alive, as far as can be told without waiting.
    fn liveness(&self, other: &Other) -> io::Result<Liveness> {
        let heartbeat = found(File::open(other.path.join(HEARTBEAT)))?;
        let lock = heartbeat.as_ref().map(File::try_lock_shared);
        if let Some(Err(TryLockError::WouldBlock)) = lock {
            return Ok(Liveness::Running);
        }
        match other.process.map(status) {
            Some(None | Some(ProcessStatus::Zombie)) => return Ok(Liveness::Ended),
            Some(Some(ProcessStatus::Stop)) => return Ok(Liveness::Running),
            // The id may have been reused, or the folder be a copy.
            Some(_) | None => {}
        }
        // Both times are the file server's, so the machines' clocks need not agree.
        let now = last_beat(&self.path)?.unwrap_or(SystemTime::UNIX_EPOCH);
        let Some(then) = last_beat(&other.path)? else {
            return Ok(Liveness::Ended);
        };
        Ok(match now.duration_since(then) {
            Ok(silence) if silence > MAX_SILENCE => Liveness::Ended,
            _ => Liveness::Unknown,
        })
    }

    /// Whether another writer is alive. If nothing else shows it, this waits for a heartbeat.
    fn is_running(&self, other: &Other) -> io::Result<bool> {
        let (started, first) = (Instant::now(), last_beat(&other.path)?);
        while started.elapsed() < MAX_SILENCE {
            match self.liveness(other)? {
                Liveness::Ended => break,
                Liveness::Unknown if last_beat(&other.path)? == first => {
                    thread::sleep(POLL_INTERVAL)
                }
                _ => return files::exists(&other.path.join(WRITER)),
            }
        }
        Ok(false)
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // NFS and Windows keep a file that is still open.
        if let Some((stop, heart)) = self.heart.take() {
            drop(stop);
            drop(heart.join());
        }
        drop(fs::remove_file(self.path.join(WRITER)));
        drop(files::remove_tree(&self.path));
        drop(self.path.parent().map(fs::remove_dir));
    }
}

/// The workspace of another process.
struct Other {
    path: PathBuf,
    /// If it is of this machine.
    process: Option<Pid>,
}

#[derive(PartialEq)]
enum Liveness {
    Running,
    Ended,
    Unknown,
}

fn status(process: Pid) -> Option<ProcessStatus> {
    let Ok(mut system) = System::new() else {
        return Some(ProcessStatus::Unknown(0));
    };
    let only = ProcessesToUpdate::Some(&[process]);
    system.refresh_processes_specifics(only, true, ProcessRefreshKind::nothing());
    system.process(process).map(sysinfo::Process::status)
}

/// The file is opened, since only that makes NFS ask its server again.
fn last_beat(workspace: &Path) -> io::Result<Option<SystemTime>> {
    let entry = match found(File::open(workspace.join(HEARTBEAT)))? {
        Some(file) => Some(file.metadata()?),
        None => found(workspace.metadata())?,
    };
    entry.map(|entry| entry.modified()).transpose()
}
