//! Checks that some run folders are all the shards of one run.

use super::StoredRun;
use super::files::refused;
use crate::stats::list_names;
use manychain_base::{Error, Result};
use serde_json::{Map, Value, json};

/// Puts the shards in order, or says why they cannot be merged.
pub fn check_shards<C>(mut runs: Vec<StoredRun<C>>) -> Result<Vec<StoredRun<C>>> {
    let mut holders: Vec<Option<&StoredRun<C>>> = Vec::new();
    for run in &runs {
        let refuse = |cause: &str| Err(refused(&run.folder, cause));
        let Some(shard) = run.summary.shard else {
            return refuse("this is not a shard: it was run without --shard");
        };
        if !run.is_finished {
            return refuse("this shard has not ended. Finish it with `manychain resume`");
        }
        let (mine, firsts) = (identity(run), identity(&runs[0]));
        let differs = |(what, value): &(&String, &Value)| firsts.get(*what) != Some(value);
        if let Some((what, value)) = mine.iter().find(differs) {
            let other = runs[0].folder.display();
            let theirs = firsts.get(what).unwrap_or(&Value::Null);
            return refuse(&format!(
                "this is not a shard of the same run as {other}: `{what}` is {value} here, and {theirs} there"
            ));
        }
        holders.resize(shard.count.max(shard.index + 1), None);
        if let Some(twin) = holders[shard.index].replace(run) {
            let (index, twin) = (shard.index, twin.folder.display());
            return refuse(&format!("this is shard {index}, and so is {twin}"));
        }
    }
    let missing = (0..holders.len()).filter(|&index| holders[index].is_none());
    let missing = Vec::from_iter(missing.map(|index| format!("{index}/{}", holders.len())));
    if !missing.is_empty() {
        let names = list_names(&missing);
        return Err(Error::Input(format!("these shards are missing: {names}")));
    }
    runs.sort_by_key(|run| run.summary.shard.map(|shard| shard.index));
    Ok(runs)
}

/// All that shards must have in common.
fn identity<C>(run: &StoredRun<C>) -> Map<String, Value> {
    let summary = &run.summary;
    let mut fields = summary.settings.clone();
    if let Some(Value::Object(plan)) = fields.remove("plan") {
        fields.extend(plan);
    }
    let (shard, hashes) = (summary.shard, run.inputs.iter().map(|input| &input.sha256));
    let own = [
        ("chains", json!(shard.map(|shard| shard.total_chains))),
        ("shards", json!(shard.map(|shard| shard.count))),
        ("seed", json!(summary.seed)),
        ("precision", json!(summary.precision)),
        ("input hashes", json!(Vec::from_iter(hashes))),
    ];
    fields.extend(own.map(|(name, value)| (name.to_owned(), value)));
    fields
}
