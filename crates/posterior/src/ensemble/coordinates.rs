//! Moves an ensemble to other coordinates, and keeps its checkpoints independent of them.

use super::PosteriorEnsemble;
use crate::audit::Auditor;
use crate::centring::{Arrival, Centring, Change, Coordinates};
use crate::compiled::Routine;
use crate::kernel::Kernel;
use crate::points::Points;
use crate::transition;
use manychain_base::ensemble::Ensemble;
use manychain_base::{Error, Result};

impl PosteriorEnsemble {
    /// Changes the centring, and starts tuning afresh, if the points of a round call for that.
    pub(super) fn recentre(&mut self, pooled: &Points) -> Result<()> {
        let arrival = match &self.saved.tuning {
            tuning if !tuning.is_approaching() => Arrival::Complete,
            tuning if tuning.is_near() => Arrival::Near,
            _ => Arrival::Far,
        };
        if let Some((centring, change)) = self.coordinates.improve(pooled, arrival)
            && self.try_centring(centring, change == Change::Large)?
        {
            let (points, tuning) = (self.points()?, &mut self.saved.tuning);
            if change == Change::Large {
                tuning.approach_again();
            }
            let step_size = tuning.start_afresh(&self.config, &points);
            self.step_sizes.fill(step_size);
            self.send_metrics()?;
        }
        Ok(())
    }

    /// Moves the chains to a centring. If the device or some chain cannot have it, or if it
    /// `must_help` and does not, this returns false, and they stay in their coordinates.
    pub(super) fn try_centring(&mut self, centring: Centring, must_help: bool) -> Result<bool> {
        let before = self.points()?;
        let written = self.coordinates.to_written(&before.positions);
        let attempt = self
            .prepare(centring)
            .and_then(|(coordinates, mut kernel)| {
                let Some(positions) = coordinates.exact_positions(&written) else {
                    return Ok(None);
                };
                kernel.place(&positions)?;
                let after = kernel.points()?;
                let is_kept = |chain| after.is_finite(chain) || !before.is_finite(chain);
                let is_sound = (0..self.chains()).all(is_kept);
                let is_good = is_sound && (!must_help || coordinates.eases(&before, &after));
                Ok(is_good.then_some((coordinates, kernel)))
            });
        match attempt {
            Ok(Some((coordinates, kernel))) => self.adopt(coordinates, kernel),
            Ok(None) | Err(Error::Input(_) | Error::TooLarge(_)) => {
                self.coordinates.centring.count_attempt();
                return Ok(false);
            }
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    fn prepare(&self, centring: Centring) -> Result<(Coordinates, Box<dyn Kernel>)> {
        let coordinates = self.coordinates.with(centring)?;
        let (transition, compiled) = (self.transition.clone(), &coordinates.compiled);
        let kernel =
            transition::kernel(transition, compiled, &self.backend, self.streams, self.room)?;
        Ok((coordinates, kernel))
    }

    fn adopt(&mut self, coordinates: Coordinates, kernel: Box<dyn Kernel>) {
        self.compiled = coordinates.compiled.clone();
        let routine = Routine::of_step(self.transition.info().uses_gradient);
        self.config.costs.evaluation = self.compiled.program(routine).operations();
        self.config.costs.max_rank = kernel.max_rank();
        self.auditor = Auditor::new(self.compiled.clone());
        (self.coordinates, self.kernel, self.points) = (coordinates, kernel, None);
    }

    /// The rows of a checkpoint: the program's own coordinates, and the step size. A model with a
    /// hierarchy adds the positions, which the map there and back would round.
    pub(super) fn rows(&mut self) -> Result<Vec<f64>> {
        let positions = &self.points()?.positions;
        let mut rows = self.coordinates.to_written(positions);
        rows.extend(&self.step_sizes);
        if !self.coordinates.hierarchy.groups.is_empty() {
            rows.extend(positions);
        }
        Ok(rows)
    }

    /// Takes up a centring that suits the model, and the rows of some chains.
    pub(super) fn restore_rows(
        &mut self,
        centring: Centring,
        rows: &[f64],
        chains: usize,
    ) -> Result<()> {
        if centring.fits == self.coordinates.centring.fits {
            self.coordinates.centring = centring;
        } else {
            let (coordinates, kernel) = self.prepare(centring)?;
            self.adopt(coordinates, kernel);
        }
        let (written, rest) = rows.split_at(self.compiled.dimension() * chains);
        let (step_sizes, saved) = rest.split_at(chains);
        self.step_sizes = step_sizes.to_vec();
        // Devices that were tuned separately go on with the centring of one.
        let are_of_this_centring = !saved.is_empty()
            && (self.coordinates.to_written(saved).iter().zip(written))
                .all(|(x, y)| x.to_bits() == y.to_bits());
        match are_of_this_centring {
            true => self.place(saved),
            false => self.place(&self.coordinates.positions(written)),
        }
    }
}
