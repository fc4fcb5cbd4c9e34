//! The sweep, stated plainly: one chain and one spin at a time. The kernels are held to it.

use super::chains::{Account, Engine, Task};
use super::chance::{Dice, QUAD, Tariff};
use super::graph::Graph;
use super::packed::Packed;
use super::tally::Reading;
use manychain_base::Result;
use manychain_base::ensemble::BLOCK;
use std::sync::Arc;

/// Its tables are `[chain][site]`, and true where a spin is down.
pub struct Reference {
    graph: Arc<Graph>,
    spins: Vec<Vec<bool>>,
    bests: Vec<Vec<bool>>,
}

impl Reference {
    pub fn new(graph: Arc<Graph>) -> Reference {
        Reference {
            graph,
            spins: Vec::new(),
            bests: Vec::new(),
        }
    }

    fn sweep(&mut self, chain: usize, dice: Dice, tariff: &Tariff, account: &mut Account) {
        let down = &mut self.spins[chain];
        for strip in self.graph.order.strips() {
            let mut stream = dice.of_quad(chain, strip.start);
            for site in strip {
                let upper = [(); 2].map(|()| stream.bits().to_le_bytes()[chain % QUAD]);
                let rise = self.graph.rise(site, |site| down[site]);
                if dice.flips(chain, site, upper, tariff.chance(rise)) {
                    down[site] = !down[site];
                    account.energy += 2 * rise;
                    account.flips += 1;
                }
            }
        }
        if account.energy < account.best {
            account.best = account.energy;
            self.bests[chain] = down.clone();
        }
    }

    fn reading(&self, chain: usize, account: &Account) -> Reading {
        let (own, partner) = (&self.spins[chain], &self.spins[chain ^ 1]);
        Reading {
            energy: account.energy,
            downs: own.iter().filter(|&&down| down).count() as u32,
            differing: own.iter().zip(partner).filter(|(a, b)| a != b).count() as u32,
        }
    }
}

impl Engine for Reference {
    fn load(&mut self, tables: &[Packed; 2]) -> Result<()> {
        [self.spins, self.bests] = tables.each_ref().map(|table| {
            let of_chain =
                |chain| (0..self.graph.sites()).map(move |site| table.is_down(site, chain));
            (0..table.chains)
                .map(|chain| of_chain(chain).collect())
                .collect()
        });
        Ok(())
    }

    fn unload(&mut self) -> Result<[Packed; 2]> {
        Ok([&self.spins, &self.bests].map(|chains| {
            let mut table = Packed::all_up(self.graph.sites(), chains.len());
            for (chain, spins) in chains.iter().enumerate() {
                for (site, &down) in spins.iter().enumerate() {
                    table.pack(site, chain, &[down.into()]);
                }
            }
            table
        }))
    }

    fn reorder(&mut self, ancestors: &[usize]) -> Result<()> {
        self.spins = (ancestors.iter().map(|&chain| self.spins[chain].clone())).collect();
        Ok(())
    }

    fn run(&mut self, task: &Task, accounts: &mut [Account]) -> Result<Vec<Reading>> {
        let mut readings = Vec::new();
        for stretch in 0..task.stretches {
            for step in task.steps(stretch) {
                let dice = task.dice(&self.graph, step);
                for (chain, account) in accounts.iter_mut().enumerate() {
                    self.sweep(chain, dice, &task.tariffs[chain / BLOCK], account);
                }
            }
            if task.record {
                let accounts = accounts.iter().enumerate();
                readings.extend(accounts.map(|(chain, account)| self.reading(chain, account)));
            }
        }
        Ok(readings)
    }
}
