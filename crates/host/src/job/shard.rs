//! Which shard a process runs, as typed or as Slurm tells it.

#![deny(missing_docs)]

use manychain_base::options::{COUNT, Scalar};
use std::ffi::{OsStr, OsString};

/// One of several processes that share an ensemble's chains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShardChoice {
    /// From 0.
    pub index: usize,
    /// The number of shards.
    pub count: usize,
}

impl Scalar for ShardChoice {
    fn parse(text: &OsStr) -> Result<ShardChoice, String> {
        let text = text.to_string_lossy().to_lowercase();
        let count = |text: &str| COUNT.check(text.as_ref()).map(|count| count as usize);
        let (index, count) = match text.split_once('/') {
            None if text == "slurm" => slurm_shard(None)?,
            None => return Err("expected I/N, as in 0/4, or `slurm/N`".into()),
            Some(("slurm", shards)) => slurm_shard(Some(count(shards)?))?,
            Some((index, shards)) => (index.trim().parse().unwrap_or(usize::MAX), count(shards)?),
        };
        match index < count {
            true => Ok(ShardChoice { index, count }),
            false => Err(format!(
                "of {count} shards, the first is 0 and the last is {}",
                count - 1
            )),
        }
    }

    fn text(&self) -> OsString {
        format!("{}/{}", self.index, self.count).into()
    }
}

/// The shard of this task of a Slurm job array. It follows from the task's own number alone, so
/// that a task keeps its shard in any array that resubmits it. Task N runs shard 0, so an array
/// may count from 0 or from 1.
fn slurm_shard(shards: Option<usize>) -> Result<(usize, usize), String> {
    let number = |name: &str| {
        let variable = format!("SLURM_ARRAY_TASK_{name}");
        let value = std::env::var(&variable).unwrap_or_default();
        value.parse::<usize>().ok().ok_or(format!(
            "{variable} is not set. Submit the job with `sbatch --array`"
        ))
    };
    let (task, first, last) = (number("ID")?, number("MIN")?, number("MAX")?);
    let shards = match shards {
        Some(shards) => shards,
        None if first == 0 && last > 0 && number("COUNT")?.checked_sub(1) == Some(last) => last + 1,
        None => {
            return Err(
                "this array is not one of tasks 0 to N − 1, so it does not tell how many \
                        shards there are. Write `slurm/N`, with N the number in the whole ensemble"
                    .to_owned(),
            );
        }
    };
    if task.max(last) > shards || (first, last) == (0, shards) {
        return Err(format!(
            "the tasks of {shards} shards are 0 to {} or 1 to {shards}, and this array has {first} \
             to {last}",
            shards - 1
        ));
    }
    Ok((task % shards, shards))
}
