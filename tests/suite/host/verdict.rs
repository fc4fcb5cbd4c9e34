//! The errors are calibrated, sound runs pass, and each kind of unsound run is named.

use super::mock::{Mock, fixed, kinds, options, until, variable};
use manychain_base::Error;
use manychain_base::ensemble::ProblemKind;
use manychain_base::variable::Kind;
use manychain_host::run::{Options, Plan};
use manychain_host::stats::Verdict;
use manychain_host::store::{Quantity, Stop};

crate::tests![
    errors_are_calibrated_and_chance_flags_nothing,
    errors_allow_for_clones_in_unequal_groups,
    derived_errors_are_honest_from_few_traces,
    nested_rhat_works_from_one_draw,
    false_alarms_are_rare: Patience,
    a_slow_drift_is_found,
    an_ageing_target_drifts_although_its_chains_disagree,
    a_stuck_chain_fails_the_run,
    a_frozen_chain_is_named,
    constants_are_labelled_and_pass,
    a_parameter_that_never_moves_fails_the_run,
    a_non_finite_chain_fails_the_run_at_once,
    a_failure_to_derive_is_reported_and_loses_nothing,
    divergences_are_reported_and_judged_by_their_rate,
    remarks_of_the_audit_fail_nothing,
    a_short_run_is_not_converged,
];

fn average(quantities: &[Quantity], figure: impl Fn(&Quantity) -> f64) -> f64 {
    quantities.iter().map(figure).sum::<f64>() / quantities.len() as f64
}

/// Checks that scores, one from each independent quantity, have the variance of Student's t.
fn assert_student(quantities: &[Quantity], groups: usize, score: fn(&Quantity) -> Option<f64>) {
    let freedom = (groups - 1) as f64;
    let variance = freedom / (freedom - 2.0);
    let error = variance * ((2.0 + 6.0 / (freedom - 4.0)) / quantities.len() as f64).sqrt();
    let seen = average(quantities, |quantity| score(quantity).unwrap().powi(2));
    assert!(
        (seen - variance).abs() < 4.0 * error,
        "{seen} for {variance} ± {error}"
    );
}

fn errors_are_calibrated_and_chance_flags_nothing() {
    let summary = Mock::ar1(1000, 0.5).summary(&fixed(32, 640));
    assert_eq!(
        (summary.verdict, kinds(&summary)),
        (Verdict::Converged, vec![])
    );
    let quantities = &summary.quantities;
    assert_student(quantities, 32, |q| Some(q.mean? / q.mcse?));
    assert_student(quantities, 32, |q| Some(q.final_mean? / q.final_se?));
    assert_student(quantities, 32, |q| q.drift_t);
    // In n steps τ = 3 − 4/n. Each estimate is a χ² with 31 degrees of freedom.
    let (tau, error) = (3.0 - 4.0 / 640.0, 3.0 * (2.0 / 31.0 / 1000.0f64).sqrt());
    assert!((average(quantities, |q| q.tau.unwrap()) - tau).abs() < 4.0 * error);
}

fn errors_allow_for_clones_in_unequal_groups() {
    // The clones have not parted, so 112 chains tell little more than 32.
    let plan = Plan {
        clone_from: Some(32),
        ..fixed(112, 4)
    };
    let summary = Mock::ar1(2000, 0.99).summary(&plan);
    assert_student(&summary.quantities, 32, |q| Some(q.mean? / q.mcse?));
}

fn derived_errors_are_honest_from_few_traces() {
    let mut mock = Mock::ar1(500, 0.8);
    mock.layout.derived = vec![variable("copy", &[500], Kind::Real)];
    mock.derive = |x, _, copy| {
        copy.copy_from_slice(x);
        Ok(())
    };
    let four_traces = Options {
        storage_budget: 4 * 256 * 1000 * 4,
        ..options(1)
    };
    let summary = mock.run(&fixed(32, 256), &four_traces).unwrap().summary;
    assert_eq!((summary.stored.chains, summary.stored.draws), (4, 256));
    // Errors from the spread of four means alone would give 3 here, and a true error gives 1.
    let variance = average(&summary.quantities[500..], |q| {
        (q.mean.unwrap() / q.mcse.unwrap()).powi(2)
    });
    assert!(
        (0.5..1.0 + 4.0 * (2.0f64 / 500.0).sqrt()).contains(&variance),
        "{variance}"
    );
}

fn nested_rhat_works_from_one_draw() {
    let plan = Plan {
        clone_from: Some(32),
        ..fixed(32 * 64, 1)
    };
    let summary = Mock::ar1(200, 0.0).summary(&plan);
    let ratio = average(&summary.quantities, |q| q.rhat.unwrap().powi(2) - 1.0);
    let error = (2.0 / 31.0 / 200.0f64).sqrt();
    assert!((ratio * 64.0 - 1.0).abs() < 4.0 * error, "{ratio}");
}

fn false_alarms_are_rare() {
    for (quantities, phi, snapshots) in [(1, 0.0, 16), (100, 0.0, 64), (100, 0.5, 300)] {
        // The limits on the stored draws are ArviZ's fixed ones, which short runs do not meet.
        let is_alarm = |&seed: &u64| {
            let run = Mock::ar1(quantities, phi).run(&fixed(32, snapshots), &options(seed));
            kinds(&run.unwrap().summary)
                .iter()
                .any(|&kind| kind != ProblemKind::StoredDraws)
        };
        let alarms = (0..1000).filter(is_alarm).count();
        // Two tests at 0.001 each give a Poisson count of mean 2, which passes 9 once in 20,000.
        assert!(alarms <= 9, "{alarms} alarms with {quantities} quantities");
    }
}

fn a_slow_drift_is_found() {
    let mock = Mock::ar1(50, 0.0).valued(|site| match site.quantity {
        7 => site.noise + site.step as f64 / 1000.0,
        _ => site.noise,
    });
    let summary = mock.summary(&fixed(256, 200));
    assert_eq!(
        (summary.verdict, kinds(&summary)),
        (Verdict::Drifting, vec![ProblemKind::Drift])
    );
    assert!(summary.problems[0].message.contains("in x[8]:"));
    let error = 2.0 / (256.0 * 200.0f64).sqrt();
    assert!((summary.quantities[7].drift.unwrap() - 0.1).abs() < 4.0 * error);
}

fn an_ageing_target_drifts_although_its_chains_disagree() {
    let mock = Mock::ar1(1, 0.9999).valued(|site| site.noise + (site.step as f64).ln());
    assert_eq!(mock.summary(&fixed(256, 50)).verdict, Verdict::NotConverged);
    let summary = mock.summary(&Plan {
        ages: true,
        ..fixed(256, 50)
    });
    assert_eq!(
        (summary.verdict, kinds(&summary)),
        (Verdict::Drifting, vec![ProblemKind::Drift])
    );
    assert!(summary.problems[0].message.contains("final_mean"));
    let x = &summary.quantities[0];
    assert!(x.rhat.unwrap() > 1.2);
    assert!((x.final_mean.unwrap() - 50f64.ln()).abs() < 4.0 / 16.0);
}

fn a_stuck_chain_fails_the_run() {
    let mock = Mock::ar1(3, 0.0).valued(|site| match (site.quantity, site.chain) {
        (1, 9) => site.noise + 3.0,
        _ => site.noise,
    });
    let summary = mock.summary(&until(64, 100.0, 500));
    assert_eq!(
        (summary.verdict, kinds(&summary)),
        (Verdict::NotConverged, vec![ProblemKind::Rhat])
    );
    assert!(summary.problems[0].message.contains("about x[2]:"));
}

fn a_frozen_chain_is_named() {
    let mock = Mock::ar1(2, 0.0).valued(|site| if site.chain == 77 { 0.1 } else { site.noise });
    let summary = mock.summary(&fixed(128, 100));
    assert_eq!(summary.verdict, Verdict::NotConverged);
    assert_eq!(kinds(&summary), [ProblemKind::FrozenChains]);
    let message = &summary.problems[0].message;
    assert!(
        message.starts_with("x[1] and x[2] never changed in chain 77,"),
        "{message}"
    );
}

fn constants_are_labelled_and_pass() {
    let mut mock = Mock::ar1(2, 0.0).valued(|site| [0.1, site.noise][site.quantity]);
    mock.layout.quantities = vec![
        variable("c", &[], Kind::Real),
        variable("x", &[], Kind::Parameter),
    ];
    let summary = mock.summary(&until(48, 2000.0, 1000));
    assert_eq!(
        (summary.verdict, summary.stop),
        (Verdict::Converged, Stop::Rule)
    );
    let x = &summary.quantities[0];
    assert!(x.constant && !summary.quantities[1].constant);
    assert_eq!(
        [x.mean, x.q50, x.sd, x.mcse],
        [0.1, 0.1, 0.0, 0.0].map(Some)
    );
    assert_eq!([x.ess, x.ess_bulk, x.rhat, x.drift], [None; 4]);
}

fn a_parameter_that_never_moves_fails_the_run() {
    let mock = Mock::ar1(2, 0.0).valued(|site| [1.0, site.noise][site.quantity]);
    let summary = mock.summary(&fixed(32, 50));
    assert!(!summary.quantities[0].constant);
    assert_eq!(summary.verdict, Verdict::NotConverged);
    assert_eq!(kinds(&summary), [ProblemKind::FrozenChains]);
}

fn a_non_finite_chain_fails_the_run_at_once() {
    let mock = Mock::ar1(3, 0.0).valued(|site| match (site.quantity, site.chain, site.step) {
        (0, 5, 3) => f64::NAN,
        (1, 6, _) => f64::INFINITY,
        _ => site.noise,
    });
    let summary = mock.summary(&until(64, 1e6, 100_000));
    assert_eq!(
        (summary.verdict, summary.snapshots),
        (Verdict::NotConverged, 32)
    );
    assert!(summary.problems[0].message.contains("x[1] and x[2]."));
    let has_figures = |q: &Quantity| q.mean.is_some() || q.q50.is_some();
    assert_eq!(
        Vec::from_iter(summary.quantities.iter().map(has_figures)),
        [false, false, true]
    );
}

fn a_failure_to_derive_is_reported_and_loses_nothing() {
    let mut mock = Mock::ar1(1, 0.0);
    mock.layout.derived = vec![variable("count", &[], Kind::Integer)];
    mock.derive = |x, _, _| match x[0] > 2.0 {
        true => Err(Error::Input("the rate is too large".into())),
        false => Ok(()),
    };
    let summary = mock.summary(&fixed(32, 200));
    assert_eq!(summary.verdict, Verdict::Converged);
    assert_eq!(kinds(&summary), [ProblemKind::DerivedNonFinite]);
    assert!(
        summary.problems[0]
            .message
            .ends_with("the rate is too large")
    );
}

fn divergences_are_reported_and_judged_by_their_rate() {
    for (diverge_every, verdict) in [(100, Verdict::Converged), (2, Verdict::NotConverged)] {
        let mock = Mock {
            diverge_every,
            ..Mock::ar1(1, 0.0)
        };
        let plan = Plan {
            burn_in_steps: 1000,
            ..until(64, 20_000.0, 100_000)
        };
        let summary = mock.summary(&plan);
        assert_eq!((summary.verdict, summary.stop), (verdict, Stop::Rule));
        assert_eq!(kinds(&summary), [ProblemKind::Divergences]);
        assert_eq!(summary.divergences, summary.steps.sampling / diverge_every);
    }
}

fn remarks_of_the_audit_fail_nothing() {
    let mut mock = Mock::ar1(1, 0.0);
    mock.audit = |step, _| match step {
        0 => Some(ProblemKind::ReplacedChains),
        _ => Some(ProblemKind::TrajectoryLimit),
    };
    let summary = mock.summary(&fixed(32, 200));
    assert_eq!(summary.verdict, Verdict::Converged);
    assert_eq!(kinds(&summary), [ProblemKind::TrajectoryLimit]);
}

fn a_short_run_is_not_converged() {
    for snapshots in [1, 2, 3, 15] {
        let summary = Mock::ar1(1, 0.0).summary(&fixed(1024, snapshots));
        assert_eq!(summary.verdict, Verdict::NotConverged);
        assert_eq!(kinds(&summary), [ProblemKind::TooFewSnapshots]);
    }
}
