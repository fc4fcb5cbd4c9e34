//! A target of one's own: a Metropolis chain on three states, which reaches its stationary law.
//!
//!     cargo run --example three_states

use manychain::{Kind, Length, Options, Plan, Random, Variable, Verdict, Walk};
use manychain_base::Result;

const CHANCES: [f64; 3] = [0.2, 0.3, 0.5];

/// The state is three flags, of which one is set.
struct ThreeStates;

impl Walk for ThreeStates {
    fn variables(&self) -> Vec<Variable> {
        vec![Variable {
            shape: vec![3],
            ..Variable::scalar("is_in", Kind::Flag)
        }]
    }

    /// Every chain starts in the least likely state.
    fn start(&self, _: &mut Random, state: &mut [f64]) {
        state[0] = 1.0;
    }

    fn energy(&self, state: &[f64]) -> f64 {
        state
            .iter()
            .zip(CHANCES)
            .map(|(flag, chance)| -flag * chance.ln())
            .sum()
    }

    fn propose(&self, random: &mut Random, state: &mut [f64]) {
        state.rotate_left(random.below(3) as usize);
    }
}

fn main() -> Result<()> {
    for (burn_in_steps, snapshots) in [(0, 16), (30, 256)] {
        let plan = Plan {
            burn_in_steps,
            ..Plan::new(8192, Length::Fixed(snapshots))
        };
        let summary = manychain::sample_walk(ThreeStates, &plan, &Options::new(1))?.summary;
        println!(
            "{snapshots} snapshots after {burn_in_steps} steps of burn-in: {:?}",
            summary.verdict
        );
        for (quantity, chance) in summary.quantities.iter().zip(CHANCES) {
            let (mean, error) = quantity.mean.zip(quantity.mcse).unwrap_or_default();
            println!("  {}: {mean:.4} ± {error:.4}, for {chance}", quantity.name);
            assert!(burn_in_steps == 0 || (mean - chance).abs() < 4.5 * error);
        }
        assert_eq!(summary.verdict == Verdict::Converged, burn_in_steps > 0);
    }
    Ok(())
}
