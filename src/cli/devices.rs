//! `manychain devices`: lists the adapters, and checks them.

use super::print;
use clap::Args;
use manychain_base::Result;
use manychain_gpu::{self as gpu, Adapter, Finding, Survey, Withheld};
use manychain_loops as loops;
use serde::Serialize;
use std::process::ExitCode;

/// List the devices that chains can run on
#[derive(Args, Debug)]
pub struct DevicesArgs {
    /// Give each adapter questions with known answers. The exit status is 1 if one fails
    #[arg(long)]
    check: bool,
    /// Print JSON in place of text
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    adapter: Adapter,
    check: Option<Vec<Finding>>,
}

impl Entry {
    fn failed(&self) -> bool {
        self.check.iter().flatten().any(|finding| !finding.passed)
    }

    fn lines(&self) -> String {
        let Adapter { index, driver, .. } = &self.adapter;
        let mut text = format!("{index:<3}  {}\n     {driver}\n", self.adapter);
        if !self.adapter.software {
            let uuid = self.adapter.uuid.as_deref().unwrap_or_default();
            let identity = format!("{} {uuid}", self.adapter.pci_address);
            if !identity.trim().is_empty() {
                text += &format!("     {}\n", identity.trim());
            }
        }
        for Finding {
            name,
            passed,
            detail,
        } in self.check.iter().flatten()
        {
            let outcome = if *passed { "ok" } else { "FAILED" };
            text += &format!("     {outcome:<6}  {name:<18}  {detail}\n");
        }
        text
    }
}

pub fn run(args: &DevicesArgs) -> Result<ExitCode> {
    let entry = |adapter| Entry {
        check: args.check.then(|| check(&adapter)),
        adapter,
    };
    let Survey { adapters, withheld } = gpu::survey();
    let entries: Vec<Entry> = adapters.into_iter().map(entry).collect();
    print(&match args.json {
        true => format!(
            "{:#}\n",
            serde_json::json!({ "cpu": cpu(), "adapters": entries, "withheld": withheld })
        ),
        false => render(&entries, &withheld),
    })?;
    Ok(ExitCode::from(u8::from(entries.iter().any(Entry::failed))))
}

/// The CPU back end, in words.
pub fn cpu() -> String {
    let level = format!("{:?}", fearless_simd::Level::new());
    let instructions = level.split('(').next().unwrap_or_default().to_uppercase();
    let (threads, architecture) = (rayon::current_num_threads(), std::env::consts::ARCH);
    let plural = if threads == 1 { "" } else { "s" };
    format!("{architecture} CPU, {instructions}, {threads} thread{plural}")
}

fn check(adapter: &Adapter) -> Vec<Finding> {
    let broken = |name, error: manychain_base::Error| Finding {
        name,
        passed: false,
        detail: error.to_string(),
    };
    let mut findings =
        (adapter.check()).unwrap_or_else(|error| vec![broken("running a shader", error)]);
    if findings.iter().all(|finding| finding.passed) {
        let comparison = adapter.open().and_then(|gpu| loops::compare_with_cpu(&gpu));
        findings.push(comparison.unwrap_or_else(|error| broken("loop extrusion", error)));
    }
    findings
}

fn render(entries: &[Entry], withheld: &[Withheld]) -> String {
    let excluded = |Withheld { name, cause }: &Withheld| format!("-    {name}\n     {cause}\n");
    let lines = entries.iter().map(Entry::lines);
    let listed: String = lines.chain(withheld.iter().map(excluded)).collect();
    let remark = if !withheld.is_empty() {
        "\nAdapters without a number will not be used.\n"
    } else if entries.is_empty() {
        "\nNo Vulkan, Metal or DX12 adapter was found, so chains run on the CPU.\n"
    } else if entries.iter().all(|entry| entry.adapter.software) {
        "\nNo hardware GPU was found, so chains run on the CPU unless you give --backend gpu.\n"
    } else {
        ""
    };
    format!("cpu  {}\n{listed}{remark}", cpu())
}
