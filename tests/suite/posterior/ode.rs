//! Posteriors with an ODE on a GPU, and the shaders' bound on its steps.

use super::*;
use crate::harness::shared;
use manychain_base::Error;
use manychain_host::run::{Hardware, Race};
use manychain_host::store::Quantity;

crate::tests![
    a_bound_that_only_warm_up_meets_does_no_harm: Adapter,
    a_bound_within_the_posterior_ends_the_run: Adapter,
    only_the_user_sends_an_ode_to_a_gpu,
    a_population_has_one_posterior_on_both_back_ends: Adapter + Shared + Patience,
];

/// With y = e⁻ᵏ, k is normal with mean −1.6 and variance 1/5. Above `edge`, a second element is stiff.
fn decay(edge: f64) -> Posterior {
    let program = format!(
        "functions {{
           vector f(real t, vector y, real k) {{ return [-k * y[1], (k > {edge} ? 1e5 : 1) * (1 - y[2])]'; }}
         }}
         parameters {{ real k; }}
         transformed parameters {{ real y = ode_rk45(f, [1, 0]', 0, {{1}}, k)[1, 1]; }}
         model {{ k ~ std_normal(); 2 ~ normal(log(y), 0.5); }}"
    );
    compile(&program, "{}", Settings::default())
}

/// A quarter of the starting points lie beyond the edge, which is 5.8 standard deviations out.
fn a_bound_that_only_warm_up_meets_does_no_harm() {
    let summary = sample(&decay(1.0), BackendChoice::Gpu, 1);
    assert_converged(&summary);
    assert_eq!(summary.precision, Precision::F32);
    assert_mean(&summary, "k", -1.6, 4.5);
    assert_mean(&summary, "y", f64::exp(1.6 + 0.1), 4.5);
}

/// The first edge cuts off 1.3% of the posterior, and the second all of it.
fn a_bound_within_the_posterior_ends_the_run() {
    for edge in [-0.6, -100.0] {
        let (posterior, backend) = (decay(edge), BackendChoice::Gpu);
        let options = Options {
            backend,
            ..Options::new(1)
        };
        let planner = |hardware| posterior.plan(hardware, DEFAULT_TARGET_ESS);
        match run::run(&posterior, &planner, &options, &Unobserved) {
            Err(Error::TooLarge(message)) => {
                assert!(message.contains("line 5 of model.stan"), "{message}");
                assert!(message.contains("--backend cpu"), "{message}");
            }
            other => panic!("{edge}: {:?}", other.map(|run| run.summary.verdict)),
        }
    }
}

fn only_the_user_sends_an_ode_to_a_gpu() {
    let (posterior, card) = (decay(1.0), manychain_gpu::Capacity::CARD);
    let options = Options {
        chains: Some(1 << 17),
        ..Options::new(1)
    };
    let planner = |hardware: Hardware| posterior.plan(hardware, DEFAULT_TARGET_ESS);
    let race = Race::new(&posterior, &planner, &options).unwrap();
    assert_eq!(posterior.compiled().needs_cpu(), None);
    for precision in [Precision::F32, Precision::F64] {
        let (prefers_gpu, reason) = race.prefers_gpu(card, precision).unwrap();
        assert!(!prefers_gpu && reason.contains("shortest run"), "{reason}");
    }
}

fn a_population_has_one_posterior_on_both_back_ends() {
    let read = |end| std::fs::read_to_string(shared(&format!("cases/hard/population_ode.{end}")));
    let (program, data) = (read("stan").unwrap(), read("json").unwrap());
    let posterior = compile(&program, &data, Settings::default());
    let [cpu, gpu] = [BackendChoice::Cpu, BackendChoice::Gpu].map(|on| sample(&posterior, on, 1));
    for summary in [&cpu, &gpu] {
        assert_converged(summary);
    }
    let estimate = |quantity: &Quantity| [quantity.mean, quantity.mcse].map(Option::unwrap);
    for (one, other) in cpu.quantities.iter().zip(&gpu.quantities) {
        let ([a, a_error], [b, b_error]) = (estimate(one), estimate(other));
        let allowed = 4.5 * a_error.hypot(b_error);
        assert!((a - b).abs() < allowed, "{}: {a} and {b}", one.name);
    }
}
