//! One of several runs that together make one ensemble.

use super::plan::{Length, Plan, Tempering};
use crate::store::Shard;
use manychain_base::ensemble::BLOCK;
use manychain_base::{Error, Result};

impl Shard {
    /// The global index of its first chain.
    pub fn first_chain(self) -> usize {
        self.start_of(self.index)
    }

    fn start_of(self, index: usize) -> usize {
        self.total_chains.div_ceil(BLOCK).max(2) * index / self.count * BLOCK
    }

    /// Its part of the whole ensemble's plan. Shards cannot agree on anything while they run, so
    /// they neither clone chains nor decide to temper.
    pub(super) fn share_of(self, whole: Plan) -> Result<Plan> {
        let refuse = |cause: String| {
            let Shard { index, count, .. } = self;
            Err(Error::Input(format!("--shard {index}/{count}: {cause}")))
        };
        if !matches!(whole.length, Length::Fixed(_)) {
            return refuse(
                "shards must all be of one length. Give it with --draws (`sample`), --steps (`loops`) or --sweeps (`spins`)".to_owned(),
            );
        }
        if self.count > whole.chains / BLOCK {
            return refuse(format!(
                "{} chains make at most {} shards, of {BLOCK} chains each. Raise --chains",
                whole.chains,
                whole.chains / BLOCK
            ));
        }
        Ok(Plan {
            chains: self.start_of(self.index + 1) - self.first_chain(),
            clone_from: None,
            tempering: match whole.tempering {
                Tempering::IfNeeded(_) => Tempering::Never,
                chosen => chosen,
            },
            ..whole
        })
    }
}
