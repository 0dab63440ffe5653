//! CPU time and memory of processes, from Linux's `/proc`.

use std::fs;

use anyhow::{Context, Result};

/// The CPU time of `roots` and their children, living or reaped, in milliseconds. This process's
/// own children are counted only if they are roots themselves.
pub(crate) fn cpu_ms(roots: &[u32]) -> Result<f64> {
    let mut ticks = 0;
    for entry in fs::read_dir("/proc")?.flatten() {
        let Ok(pid) = entry.file_name().to_string_lossy().parse::<u32>() else { continue };
        let Ok(stat) = fs::read_to_string(entry.path().join("stat")) else { continue };
        let fields: Vec<&str> =
            stat.rsplit_once(") ").context("a process has no name")?.1.split(' ').collect();
        let parent: u32 = fields[1].parse()?;
        if roots.contains(&pid) || roots.contains(&parent) && parent != std::process::id() {
            ticks += sum(&fields[11..15])?;
        }
    }
    Ok(ticks as f64 * 10.0)
}

/// The CPU time of the whole machine, with what a hypervisor took from it.
pub(crate) fn machine_cpu_ms() -> Result<f64> {
    let stat = fs::read_to_string("/proc/stat")?;
    let fields: Vec<&str> = stat.split_whitespace().collect();
    Ok((sum(&fields[1..4])? + sum(&fields[6..9])?) as f64 * 10.0)
}

fn sum(fields: &[&str]) -> Result<u64> {
    fields.iter().map(|field| Ok(field.parse::<u64>()?)).sum()
}

pub(crate) fn peak_rss_mb(pid: u32) -> Result<f64> {
    status_mb(pid, "VmHWM:")
}

pub(crate) fn rss_mb(pid: u32) -> Result<f64> {
    status_mb(pid, "VmRSS:")
}

fn status_mb(pid: u32, key: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kb = status.split_once(key).and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(kb.context("a process has no memory figure")?.parse::<f64>()? / 1024.0)
}

/// `value` with this many decimals.
pub(crate) fn round(value: f64, decimals: i32) -> f64 {
    (value * 10f64.powi(decimals)).round() / 10f64.powi(decimals)
}
