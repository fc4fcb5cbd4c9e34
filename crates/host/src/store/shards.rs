//! Checks that some run folders are all the shards of one run.

use super::StoredRun;
use crate::stats::list_names;
use manychain_base::{Error, Result};
use serde_json::{Map, Value, json};

/// Puts the shards in order, or says why they cannot be merged.
pub fn check_shards<C>(mut runs: Vec<StoredRun<C>>) -> Result<Vec<StoredRun<C>>> {
    let refuse = |run: &StoredRun<C>, cause: String| {
        Err(Error::Input(format!("{}: {cause}", run.folder.display())))
    };
    let mut holders: Vec<Option<&StoredRun<C>>> = Vec::new();
    for run in &runs {
        let Some(shard) = run.summary.shard else {
            return refuse(
                run,
                "this is not a shard: it was run without --shard".to_owned(),
            );
        };
        if !run.is_finished {
            return refuse(
                run,
                "this shard has not ended. Finish it with `manychain resume`".to_owned(),
            );
        }
        let (mine, firsts) = (identity(run), identity(&runs[0]));
        if let Some((what, value)) = mine
            .iter()
            .find(|(what, value)| firsts.get(*what) != Some(value))
        {
            let (other, theirs) = (
                runs[0].folder.display(),
                firsts.get(what).unwrap_or(&Value::Null),
            );
            return refuse(
                run,
                format!(
                    "this is not a shard of the same run as {other}: `{what}` is {value} here, and {theirs} there"
                ),
            );
        }
        holders.resize(shard.count.max(shard.index + 1), None);
        if let Some(twin) = holders[shard.index].replace(run) {
            return refuse(
                run,
                format!(
                    "this is shard {}, and so is {}",
                    shard.index,
                    twin.folder.display()
                ),
            );
        }
    }
    let missing = (0..holders.len()).filter(|&index| holders[index].is_none());
    let missing: Vec<String> = missing
        .map(|index| format!("{index}/{}", holders.len()))
        .collect();
    if !missing.is_empty() {
        return Err(Error::Input(format!(
            "these shards are missing: {}",
            list_names(&missing)
        )));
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
    let own = [
        (
            "chains",
            json!(summary.shard.map(|shard| shard.total_chains)),
        ),
        ("shards", json!(summary.shard.map(|shard| shard.count))),
        ("seed", json!(summary.seed)),
        ("precision", json!(summary.precision)),
        (
            "input hashes",
            json!(Vec::from_iter(run.inputs.iter().map(|input| &input.sha256))),
        ),
    ];
    fields.extend(own.map(|(name, value)| (name.to_owned(), value)));
    fields
}
