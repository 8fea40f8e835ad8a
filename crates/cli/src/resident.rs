//! The process's resident memory, as Linux has measured it.

/// The most bytes so far. `getrusage` would count in the peak of whichever program started this one.
pub(crate) fn peak() -> Option<usize> {
    status_bytes("VmHWM:")
}

/// The bytes that are not mapped from files.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) fn allocated() -> Option<usize> {
    status_bytes("RssAnon:")
}

fn status_bytes(label: &str) -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?;
    Some(kibibytes.parse::<usize>().ok()? << 10)
}
