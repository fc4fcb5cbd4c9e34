//! `manychain devices` and `manychain bench`. Each returns whether all went well.

use super::terminal::print;
use crate::gpu::{Adapter, Finding, Withheld};
use crate::{Benchmark, CheckedAdapter, Devices, Result};
use manychain_base::options;
use manychain_base::options::POSITIVE;
use serde_json::json;
use std::time::Duration;

const MAX_SECONDS_EACH: f64 = 3600.0;

options! {
    pub struct DevicesOptions under "Options" {
        /// Give each adapter questions with known answers. The exit status is 1 if one fails
        check: bool,
        /// Print JSON in place of text
        json: bool,
    }
}

options! {
    pub struct BenchOptions under "Options" {
        /// Roughly how long each measurement takes, warm-up included [default: 3, and 60 in all]
        seconds: Option<f64> => number("SECONDS", POSITIVE),
        /// Print JSON in place of the table
        json: bool,
    }
}

pub fn list(options: DevicesOptions) -> Result<bool> {
    let devices = crate::devices(options.check);
    print(&if options.json {
        format!("{:#}\n", json!(devices))
    } else {
        render(&devices)
    })?;
    Ok((devices
        .adapters
        .iter()
        .flat_map(|entry| &entry.check)
        .flatten())
    .all(|finding| finding.passed))
}

fn lines(entry: &CheckedAdapter) -> String {
    let Adapter { index, driver, .. } = &entry.adapter;
    let mut text = format!("{index:<3}  {}\n     {driver}\n", entry.adapter);
    if !entry.adapter.software {
        let uuid = entry.adapter.uuid.as_deref().unwrap_or_default();
        let identity = format!("{} {uuid}", entry.adapter.pci_address);
        if !identity.trim().is_empty() {
            text += &format!("     {}\n", identity.trim());
        }
    }
    for Finding {
        name,
        passed,
        detail,
    } in entry.check.iter().flatten()
    {
        let outcome = if *passed { "ok" } else { "FAILED" };
        text += &format!("     {outcome:<6}  {name:<18}  {detail}\n");
    }
    text
}

fn render(
    Devices {
        cpu,
        adapters,
        withheld,
    }: &Devices,
) -> String {
    let excluded = |Withheld { name, cause }: &Withheld| format!("-    {name}\n     {cause}\n");
    let lines = adapters.iter().map(lines);
    let listed: String = lines.chain(withheld.iter().map(excluded)).collect();
    let remark = if !withheld.is_empty() {
        "\nAdapters without a number will not be used.\n"
    } else if adapters.is_empty() {
        "\nNo Vulkan, Metal or DX12 adapter was found, so chains run on the CPU.\n"
    } else if adapters.iter().all(|entry| entry.adapter.software) {
        "\nNo hardware GPU was found, so chains run on the CPU unless you give --backend gpu.\n"
    } else {
        ""
    };
    format!("cpu  {cpu}\n{listed}{remark}")
}

pub fn bench(options: BenchOptions) -> Result<bool> {
    let each =
        (options.seconds).map(|seconds| Duration::from_secs_f64(seconds.min(MAX_SECONDS_EACH)));
    let mut rows: Vec<Benchmark> = Vec::new();
    for row in crate::bench(each)? {
        if !options.json {
            if rows.last().is_none_or(|last| last.device != row.device) {
                print(&format!("{}\n", row.device))?;
            }
            print(&format!("  {:<48}  {}\n", row.workload, rate(&row)))?;
        }
        rows.push(row);
    }
    if options.json {
        print(&format!("{:#}\n", json!(rows)))?;
    }
    Ok(rows.iter().all(|row| row.error.is_none()))
}

fn rate(row: &Benchmark) -> String {
    let Some(found) = row.throughput else {
        return format!("failed: {}", row.error.as_deref().unwrap_or_default());
    };
    let (chains, millions, unit): (_, _, &str) = (found.chains, found.rate / 1e6, row.unit.into());
    let busy = (found.busy).map_or(String::new(), |busy| format!(", {:.0}% busy", 100.0 * busy));
    format!("{chains:>6} chains  {millions:>10.3} million {unit}{busy}")
}
