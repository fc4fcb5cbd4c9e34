//! The scalar reference for the sweep, one chain and one spin at a time. Tests compare the kernels
//! with it.

use super::acceptance::{AcceptanceTable, QUAD, SweepStreams};
use super::chains::{ChainTotals, SpinEngine, SweepTask};
use super::graph::Graph;
use super::moments::Reading;
use super::packed::Packed;
use manychain_base::Result;
use manychain_base::ensemble::BLOCK;
use std::sync::Arc;

/// Its tables are `[chain][site]`, and true where a spin is down.
pub struct ScalarSpins {
    graph: Arc<Graph>,
    spins: Vec<Vec<bool>>,
    bests: Vec<Vec<bool>>,
}

impl ScalarSpins {
    pub fn new(graph: Arc<Graph>) -> ScalarSpins {
        ScalarSpins {
            graph,
            spins: Vec::new(),
            bests: Vec::new(),
        }
    }

    fn sweep(
        &mut self,
        chain: usize,
        rng: SweepStreams,
        table: &AcceptanceTable,
        total: &mut ChainTotals,
    ) {
        let down = &mut self.spins[chain];
        for strip in self.graph.order.strips() {
            let mut stream = rng.of_quad(chain, strip.start);
            for site in strip {
                let upper = [(); 2].map(|()| stream.bits().to_le_bytes()[chain % QUAD]);
                let half_delta = self.graph.half_delta(site, |site| down[site]);
                if rng.flips(chain, site, upper, table.threshold(half_delta)) {
                    down[site] = !down[site];
                    total.energy += 2 * half_delta;
                    total.flips += 1;
                }
            }
        }
        if total.energy < total.best {
            total.best = total.energy;
            self.bests[chain] = down.clone();
        }
    }

    fn reading(&self, chain: usize, total: &ChainTotals) -> Reading {
        let (own, partner) = (&self.spins[chain], &self.spins[chain ^ 1]);
        Reading {
            energy: total.energy,
            downs: own.iter().filter(|&&down| down).count() as u32,
            differing: own.iter().zip(partner).filter(|(a, b)| a != b).count() as u32,
        }
    }
}

impl SpinEngine for ScalarSpins {
    fn load(&mut self, tables: &[Packed; 2]) -> Result<()> {
        [self.spins, self.bests] = tables.each_ref().map(|table| {
            let sites = || 0..self.graph.sites();
            let of_chain = |chain| sites().map(|site| table.is_down(site, chain)).collect();
            (0..table.chains).map(of_chain).collect()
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

    fn run(&mut self, task: &SweepTask, totals: &mut [ChainTotals]) -> Result<Vec<Reading>> {
        let mut readings = Vec::new();
        for interval in 0..task.intervals {
            for step in task.steps(interval) {
                let rng = task.rng(&self.graph, step);
                for (chain, total) in totals.iter_mut().enumerate() {
                    self.sweep(chain, rng, &task.acceptance[chain / BLOCK], total);
                }
            }
            if task.record {
                let totals = totals.iter().enumerate();
                readings.extend(totals.map(|(chain, total)| self.reading(chain, total)));
            }
        }
        Ok(readings)
    }
}
