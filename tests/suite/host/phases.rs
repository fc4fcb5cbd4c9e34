//! The segments that the host asks for, and when it stops, starts again or refuses.

use super::mock::{Event, Mock, fixed, kinds, options, until, variable};
use manychain_base::Error;
use manychain_base::ensemble::ProblemKind;
use manychain_base::rng::{Purpose, Streams};
use manychain_base::variable::{Kind, Precision};
use manychain_host::progress::{Observer, Phase, Progress, Unobserved};
use manychain_host::run::{
    self, BackendChoice, Cooling, Hardware, Length, Options, Plan, Schedule, Temperature,
};
use manychain_host::stats::Verdict;
use manychain_host::store::{Seconds, Stop};
use std::sync::Mutex;
use std::time::Duration;

crate::tests![
    cooling_follows_its_schedule,
    long_cooling_takes_a_few_hundred_stairs,
    warm_up_never_enters_a_mean,
    a_latecomer_does_not_inflate_the_deviation,
    cloning_comes_between_tuning_and_burn_in,
    costly_steps_shorten_segments_and_change_no_draw,
    an_open_ended_run_stops_at_its_target,
    a_slow_derived_quantity_prolongs_the_run,
    an_open_ended_run_ends_at_its_maximum,
    threads_change_no_result,
    imprecision_moves_the_run_to_f64,
    imprecision_fails_a_run_whose_precision_is_forced,
    an_interrupted_run_keeps_what_exists,
    a_time_limit_in_warm_up_leaves_no_estimates,
    chains_are_rounded_up_with_a_note,
    absurd_plans_are_refused_before_any_work,
    only_an_explicit_choice_takes_a_software_driver: Adapter,
];

fn cooling(hot: f64, held: f64, steps: u64, schedule: Schedule) -> Temperature {
    let cooling = Some(Cooling {
        hot,
        steps,
        schedule,
    });
    Temperature { held, cooling }
}

/// The steps and temperature of each segment that recorded nothing.
fn warm_up_segments(temperature: Temperature) -> Vec<(u64, f64)> {
    let mock = Mock::ar1(1, 0.0);
    mock.summary(&Plan {
        temperature,
        ..fixed(32, 1)
    });
    let unrecorded = |event| match event {
        Event::Segment {
            steps,
            beta,
            recorded: false,
        } => Some((steps, 1.0 / beta)),
        _ => None,
    };
    mock.events().into_iter().filter_map(unrecorded).collect()
}

fn cooling_follows_its_schedule() {
    for (schedule, expected) in [
        (Schedule::Linear, [16.0, 12.25, 8.5, 4.75, 1.0]),
        (Schedule::Geometric, [16.0, 8.0, 4.0, 2.0, 1.0]),
    ] {
        let segments = warm_up_segments(cooling(16.0, 1.0, 5, schedule));
        assert_eq!(segments.len(), 5);
        for ((steps, temperature), expected) in segments.into_iter().zip(expected) {
            assert_eq!(steps, 1);
            assert!((temperature - expected).abs() < 1e-12, "{temperature}");
        }
    }
}

fn long_cooling_takes_a_few_hundred_stairs() {
    let segments = warm_up_segments(cooling(3.0, 1.0, 5001, Schedule::Linear));
    assert!((100..=500).contains(&segments.len()));
    assert_eq!(segments.iter().map(|segment| segment.0).sum::<u64>(), 5001);
    assert!(segments.is_sorted_by(|a, b| a.1 > b.1));
}

fn warm_up_never_enters_a_mean() {
    let plan = Plan {
        temperature: cooling(8.0, 2.0, 100, Schedule::Linear),
        tuning_steps: 20,
        burn_in_steps: 3,
        every: 5,
        ..fixed(32, 10)
    };
    let mut mock = Mock::ar1(2, 0.0).valued(|site| [site.step as f64, site.beta][site.quantity]);
    mock.layout.quantities[0].kind = manychain::Kind::Real;
    let summary = mock.summary(&plan);
    // The snapshots follow steps 128, 133, …, 173.
    let (step, beta) = (&summary.quantities[0], &summary.quantities[1]);
    assert_eq!((step.mean, step.final_mean), (Some(150.5), Some(173.0)));
    assert!((step.drift.unwrap() * step.sd.unwrap() - 25.0).abs() < 1e-9);
    assert_eq!((beta.mean, beta.constant), (Some(0.5), true));
    assert_eq!(summary.acceptance, Some(0.25));
    let steps = summary.steps;
    let phases = [steps.cooling, steps.tuning, steps.burn_in, steps.sampling];
    assert_eq!(phases, [100, 20, 3, 50]);
    assert_eq!(summary.work.moves, 173 * 32);
}

fn cloning_comes_between_tuning_and_burn_in() {
    let mock = Mock::ar1(1, 0.0);
    let summary = mock.summary(&Plan {
        tuning_steps: 7,
        clone_from: Some(32),
        burn_in_steps: 3,
        ..fixed(80, 1)
    });
    let segment = |steps, recorded| Event::Segment {
        steps,
        beta: 1.0,
        recorded,
    };
    let expected = [
        Event::Start(80),
        Event::Rebuild((0..32).collect()),
        segment(7, false),
        Event::Rebuild((0..32).chain(0..32).chain(0..16).collect()),
        segment(3, false),
        Event::Audit,
        segment(1, true),
        Event::Audit,
    ];
    assert_eq!(mock.events(), expected);
    assert_eq!((summary.chains, summary.groups), (80, 32));
}

fn costly_steps_shorten_segments_and_change_no_draw() {
    let plan = Plan {
        burn_in_steps: 50,
        every: 20,
        ..fixed(32, 8)
    };
    let cheap = Mock::ar1(2, 0.5);
    // One step of all chains takes 32 ms.
    let costly = Mock {
        step_cost: 1e6,
        ..Mock::ar1(2, 0.5)
    };
    let [a, b] = [&cheap, &costly].map(|mock| mock.run(&plan, &options(1)).unwrap());
    assert_eq!(a.traces.quantities, b.traces.quantities);
    assert_eq!(a.summary.steps, b.summary.steps);
    let is_long = |event: &Event| matches!(event, Event::Segment { steps: 16.., .. });
    assert!(!costly.events().iter().any(is_long));
    assert!(
        cheap.events().len() < costly.events().len() / 3,
        "{:?}",
        cheap.events()
    );
}

fn an_open_ended_run_stops_at_its_target() {
    let summary = Mock::ar1(3, 0.8).summary(&until(256, 20_000.0, 100_000));
    assert_eq!(
        (summary.verdict, summary.stop),
        (Verdict::Converged, Stop::Rule)
    );
    assert!(
        summary
            .quantities
            .iter()
            .all(|q| q.ess.unwrap() >= 20_000.0)
    );
    // With τ = 9 the target takes 703 snapshots. An ESS from 256 groups is good to 9%, and the
    // checks are up to 25% apart.
    assert!(
        (450..=1280).contains(&summary.snapshots),
        "{}",
        summary.snapshots
    );
}

fn a_slow_derived_quantity_prolongs_the_run() {
    // A large, fast part hides the slow noise of both quantities, and cancels in their difference.
    let mut mock = Mock::ar1(2, 0.9).valued(|site| {
        let mut stream = Streams::new(5).chain(Purpose::Move, site.chain, site.step);
        100.0 * stream.uniform() + site.noise
    });
    let plan = until(64, 3000.0, 100_000);
    let without = mock.summary(&plan).snapshots;
    mock.layout.derived = vec![variable("difference", &[], Kind::Real)];
    mock.derive = |x, _, derived| {
        derived[0] = x[0] - x[1];
        Ok(())
    };
    let summary = mock.summary(&plan);
    assert_eq!(summary.verdict, Verdict::Converged);
    assert!(summary.quantity("difference").unwrap().ess.unwrap() >= 3000.0);
    assert!(summary.snapshots > 4 * without);
}

fn an_open_ended_run_ends_at_its_maximum() {
    let summary = Mock::ar1(1, 0.0).summary(&until(32, 1e9, 300));
    assert_eq!((summary.stop, summary.snapshots), (Stop::Budget, 300));
    assert_eq!(kinds(&summary), [ProblemKind::TargetEss]);
}

fn threads_change_no_result() {
    let mut mock = Mock {
        step_cost: 1e6,
        ..Mock::ar1(40, 0.5)
    };
    mock.layout.derived = vec![variable("replicate", &[], Kind::Real)];
    mock.derive = |x, seed, derived| {
        derived[0] = x[0] + seed as f64 / u64::MAX as f64;
        Ok(())
    };
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        let mut summary = (pool.unwrap()).install(|| mock.summary(&until(48, 2000.0, 1000)));
        summary.seconds = Seconds::default();
        summary
    });
    assert_eq!(one, three);
}

/// Finds single precision wanting once it has taken `STEP` steps.
fn imprecise_from<const STEP: u64>() -> Mock {
    let mut mock = Mock::ar1(1, 0.0);
    mock.audit = |step, precision| {
        (step >= STEP && precision == Precision::F32).then_some(ProblemKind::Precision)
    };
    mock
}

fn imprecision_moves_the_run_to_f64() {
    for mock in [imprecise_from::<0>(), imprecise_from::<100>()] {
        let summary = mock.summary(&fixed(32, 200));
        assert_eq!(summary.precision, Precision::F64);
        assert_eq!(
            (summary.verdict, summary.snapshots),
            (Verdict::Converged, 200)
        );
        assert!(summary.notes[0].contains("f64"), "{:?}", summary.notes);
    }
}

fn imprecision_fails_a_run_whose_precision_is_forced() {
    let forced = Options {
        precision: Some(Precision::F32),
        ..options(1)
    };
    let run = imprecise_from::<0>().run(&until(32, 1000.0, 100_000), &forced);
    let summary = run.unwrap().summary;
    assert_eq!(summary.precision, Precision::F32);
    assert_eq!(
        (summary.verdict, summary.stop),
        (Verdict::NotConverged, Stop::Rule)
    );
    assert_eq!(kinds(&summary), [ProblemKind::Precision]);
}

/// Interrupts once it has seen so many segments of sampling.
struct Impatient(usize, Mutex<Vec<Progress>>);

impl Observer for Impatient {
    fn progress(&self, progress: &Progress) {
        self.1.lock().unwrap().push(*progress);
    }

    fn interrupted(&self) -> bool {
        let seen = self.1.lock().unwrap();
        seen.iter()
            .filter(|seen| seen.phase == Phase::Sampling)
            .count()
            >= self.0
    }
}

fn an_interrupted_run_keeps_what_exists() {
    let mock = Mock {
        step_cost: 1e5,
        ..Mock::ar1(1, 0.0)
    };
    let plan = Plan {
        burn_in_steps: 5,
        ..fixed(32, 1_000_000_000)
    };
    let observer = Impatient(5, Mutex::default());
    let run = run::run(&mock, &|_| plan.clone(), &options(1), &observer);
    let summary = run.unwrap().summary;
    assert_eq!(
        (summary.verdict, summary.stop),
        (Verdict::NotConverged, Stop::Interrupted)
    );
    assert_eq!(kinds(&summary), [ProblemKind::StoppedEarly]);
    // The first segments of sampling take 16 snapshots each.
    assert_eq!(summary.snapshots, 80);
    assert_eq!(
        (summary.stored.chains, summary.stored.draws),
        (32, summary.snapshots)
    );
    assert!(summary.quantities[0].drift.is_some());
    let seen = observer.1.into_inner().unwrap();
    assert_eq!((seen[0].phase, seen[0].acceptance), (Phase::BurnIn, 0.5));
    assert!(seen.is_sorted_by_key(|progress| progress.done));
}

fn a_time_limit_in_warm_up_leaves_no_estimates() {
    let hurried = Options {
        max_time: Some(Duration::ZERO),
        ..options(1)
    };
    let plan = Plan {
        tuning_steps: 10,
        ..fixed(32, 100)
    };
    let summary = Mock::ar1(1, 0.0).run(&plan, &hurried).unwrap().summary;
    assert_eq!(
        (summary.verdict, summary.stop),
        (Verdict::NotConverged, Stop::MaxTime)
    );
    assert_eq!((summary.snapshots, summary.quantities[0].mean), (0, None));
}

fn chains_are_rounded_up_with_a_note() {
    for (asked, chains, notes) in [(4, 32, 1), (100, 112, 1), (64, 64, 0)] {
        let options = Options {
            chains: Some(asked),
            ..options(1)
        };
        let plan = Plan {
            clone_from: Some(256),
            ..fixed(4096, 1)
        };
        let summary = Mock::ar1(1, 0.0).run(&plan, &options).unwrap().summary;
        assert_eq!((summary.chains, summary.groups), (chains, chains));
        assert_eq!(summary.notes.len(), notes);
    }
}

fn absurd_plans_are_refused_before_any_work() {
    let mock = Mock {
        step_cost: 1e6,
        ..Mock::ar1(100_000, 0.0)
    };
    let frozen = Temperature::constant(0.0);
    for (plan, cause) in [
        (fixed(usize::MAX, 10), "number of chains"),
        (fixed(1 << 24, 10), "GiB of memory"),
        (fixed(32, usize::MAX), "steps a chain"),
        (fixed(4096, 1 << 36), "years"),
        (fixed(32, 0), "at least one snapshot"),
        (until(32, f64::NAN, 100), "--target-ess"),
        (
            Plan {
                every: 0,
                ..fixed(32, 10)
            },
            "interval",
        ),
        (
            Plan {
                every: u64::MAX,
                ..fixed(32, 10)
            },
            "steps a chain",
        ),
        (
            Plan {
                temperature: frozen,
                ..fixed(32, 10)
            },
            "temperature",
        ),
    ] {
        let Err(Error::Input(message)) = mock.run(&plan, &options(1)) else {
            panic!("{plan:?} was not refused");
        };
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(mock.events(), []);
}

fn only_an_explicit_choice_takes_a_software_driver() {
    let software = crate::harness::gpu().is_software();
    let planner = |hardware| match hardware {
        Hardware::Cpu => fixed(32, 2),
        Hardware::SoftwareDriver => fixed(48, 2),
        Hardware::Gpu => fixed(64, 2),
    };
    let run = |backend, precision, step_cost| {
        let mock = Mock {
            step_cost,
            ..Mock::ar1(1, 0.0)
        };
        let options = Options {
            backend,
            precision,
            ..options(1)
        };
        let summary = run::run(&mock, &planner, &options, &Unobserved)?.summary;
        Ok::<_, Error>((summary.chains, summary.notes.len()))
    };
    let (on_gpu, large_job) = if software {
        (48, (32, 1))
    } else {
        (64, (64, 0))
    };
    let double = Some(Precision::F64);
    assert_eq!(run(BackendChoice::Gpu, None, 1.0).unwrap(), (on_gpu, 0));
    assert_eq!(run(BackendChoice::Auto, None, 1.0).unwrap(), (32, 0));
    assert_eq!(run(BackendChoice::Auto, None, 1e9).unwrap(), large_job);
    assert_eq!(run(BackendChoice::Auto, double, 1e9).unwrap(), (32, 0));
    assert!(matches!(
        run(BackendChoice::Gpu, double, 1.0),
        Err(Error::Input(_))
    ));
}

/// One chain is 12 deviations out in its fifth to tenth snapshots, which moves no mean.
fn a_latecomer_does_not_inflate_the_deviation() {
    let mock = Mock {
        value: |site| match site.chain == 3 && (5..=10).contains(&site.step) {
            true => 12.0,
            false => site.noise,
        },
        ..Mock::ar1(1, 0.0)
    };
    let open_ended = Length::Until {
        target_ess: 100.0,
        min: 128,
        max: 1024,
    };
    for plan in [fixed(32, 256), Plan::new(32, open_ended)] {
        let summary = mock.summary(&plan);
        let error = (2.0 * 32.0 * summary.snapshots as f64).sqrt().recip();
        assert!((summary.quantities[0].sd.unwrap() - 1.0).abs() < 4.0 * error);
        assert!(summary.notes[0].contains("arrived late"));
    }
}
