//! How much memory the process may take, and what happens when it is refused more.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;
use std::path::{Path, PathBuf};

/// The bytes that are left for a run, and what sets the bound.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryLeft {
    pub bytes: u64,
    pub bound: &'static str,
}

/// Each limit that the system reports, with the line of `status` that counts its use, and its name.
pub struct Limits {
    status: PathBuf,
    bounds: [(Option<u64>, &'static str, &'static str); 4],
}

impl Limits {
    pub fn read() -> Limits {
        let machine = sysinfo::System::new().ok().map(|mut system| {
            system.refresh_memory();
            system.total_memory()
        });
        Limits::under(Path::new("/"), machine.filter(|&bytes| bytes > 0))
    }

    /// `root` holds Linux's `proc` and `sys`.
    fn under(root: &Path, machine: Option<u64>) -> Limits {
        let read = |file: &str| std::fs::read_to_string(root.join(file)).unwrap_or_default();
        let limits = read("proc/self/limits");
        let cgroup = cgroup_limit(&root.join("sys/fs/cgroup"), &read("proc/self/cgroup"));
        let address_space = number_after(&limits, "Max address space");
        let data = number_after(&limits, "Max data size");
        Limits {
            status: root.join("proc/self/status"),
            bounds: [
                (machine, "RssAnon:", "this machine"),
                (cgroup, "RssAnon:", "the limit of this job or container"),
                (address_space, "VmSize:", "`ulimit -v`"),
                (data, "VmData:", "`ulimit -d`"),
            ],
        }
    }

    /// What the tightest of them leaves now.
    pub fn room(&self) -> Option<MemoryLeft> {
        let status = std::fs::read_to_string(&self.status).unwrap_or_default();
        let left = |(limit, usage, bound): (Option<u64>, &str, &'static str)| {
            let used = 1024 * number_after(&status, usage).unwrap_or(0);
            let bytes = limit?.saturating_sub(used);
            Some(MemoryLeft { bytes, bound })
        };
        (self.bounds.into_iter().filter_map(left)).min_by_key(|room| room.bytes)
    }
}

/// The first word after a line's `name`, unless it is one like `unlimited`.
fn number_after(table: &str, name: &str) -> Option<u64> {
    let rest = table.lines().find_map(|line| line.strip_prefix(name))?;
    rest.split_whitespace().next()?.parse().ok()
}

/// The least limit of the process's cgroup and its ancestors, in version 1 or 2. Any of them may
/// have none, and a container shows only its own, as the root.
fn cgroup_limit(mount: &Path, membership: &str) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (mount.join("memory"), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let groups = Path::new(path.trim_start_matches('/')).ancestors();
        let texts = groups.flat_map(|group| std::fs::read_to_string(mount.join(group).join(file)));
        texts.filter_map(|text| text.trim().parse().ok()).min()
    };
    membership.lines().filter_map(limit_of).min()
}

/// The system's allocator, but a refusal ends the program with a message and status 1, where Rust
/// would abort. No estimate foresees every allocation, least of all under `ulimit -v`.
pub struct Allocator;

fn granted(block: *mut u8, bytes: usize) -> *mut u8 {
    if block.is_null() {
        out_of_memory(bytes);
    }
    block
}

/// Neither allocates nor runs destructors.
#[cold]
fn out_of_memory(bytes: usize) -> ! {
    _ = writeln!(
        std::io::stderr(),
        "error: out of memory: the system refused another {} KiB. Raise `ulimit -v` or the job's \
         memory, or ask for fewer chains or threads. A run's last checkpoint stays",
        bytes.div_ceil(1024)
    );
    signal_hook::low_level::exit(1)
}

// SAFETY: every call goes to `System` as it came.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        granted(unsafe { System.realloc(block, layout, bytes) }, bytes)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MACHINE: u64 = 1 << 40;
    const STATUS: (&str, &str) = ("proc/self/status", "VmSize:\t  9 kB\nRssAnon:\t 1 kB\n");

    fn room_with(files: &[(&str, &str)]) -> MemoryLeft {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files.iter().chain([&STATUS]) {
            let path = root.path().join(path.replace('~', "sys/fs/cgroup"));
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        Limits::under(root.path(), Some(MACHINE)).room().unwrap()
    }

    #[test]
    fn the_tightest_of_the_own_cgroups_counts() {
        let version_2 = [
            ("proc/self/cgroup", "0::/slurm/job_7/step_0/task_0\n"),
            ("~/slurm/memory.max", "900000\n"),
            ("~/slurm/job_7/memory.max", "501024\n"),
            ("~/slurm/job_7/step_0/memory.max", "max\n"),
            ("~/slurm/job_8/memory.max", "2000\n"),
        ];
        let version_1 = [
            (
                "proc/self/cgroup",
                "5:cpu:/other\n4:memory:/job_7/step_0\n0::/\n",
            ),
            ("~/memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("~/memory/job_7/memory.limit_in_bytes", "900000\n"),
            ("~/memory/job_7/step_0/memory.limit_in_bytes", "501024\n"),
            ("~/memory/other/memory.limit_in_bytes", "2000\n"),
        ];
        let container = [
            ("proc/self/cgroup", "4:memory:/docker/5f2a\n"),
            ("~/memory/memory.limit_in_bytes", "501024\n"),
        ];
        for files in [&version_2[..], &version_1, &container] {
            let MemoryLeft { bytes, bound } = room_with(files);
            assert!(bytes == 500_000 && bound.contains("job"), "{files:?}");
        }
    }

    #[test]
    fn a_soft_ulimit_counts_less_what_is_mapped() {
        let limits =
            |soft: &str| format!("Max data size unlimited 7\nMax address space {soft} 8\n");
        let [bounded, free] =
            ["109216", "unlimited"].map(|soft| room_with(&[("proc/self/limits", &limits(soft))]));
        assert_eq!((bounded.bytes, bounded.bound), (100_000, "`ulimit -v`"));
        assert_eq!((free.bytes, free.bound), (MACHINE - 1024, "this machine"));
    }
}
