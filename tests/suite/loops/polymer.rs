//! The 3D stage: its forces against finite differences, and its sampling against a closed form.

use super::kernels::CPU;
use crate::harness::gpu;
use manychain_base::rng::Streams;
use manychain_host::stats::Verdict;
use manychain_host::target::Backend;
use manychain_loops::polymer::{
    Body, Field, GyrationRadius, PhaseState, contacts, integrator, sample,
};

crate::tests![
    forces_match_finite_differences_on_the_cpu,
    forces_match_finite_differences_on_the_gpu: Adapter,
    both_back_ends_integrate_alike: Adapter,
    a_phantom_chain_has_its_exact_size_on_the_cpu,
    a_phantom_chain_has_its_exact_size_on_the_gpu: Adapter,
    loops_close_and_show_in_the_contacts,
];

/// The potential as the manual defines it.
fn energy(field: &Field, body: &Body, bonds: &[[f64; 3]]) -> f64 {
    let dot = |a: [f64; 3], b: [f64; 3]| (0..3).map(|axis| a[axis] * b[axis]).sum::<f64>();
    let mut places = vec![[0.0; 3]];
    for bond in &bonds[1..] {
        places.push([0, 1, 2].map(|axis| places[places.len() - 1][axis] + bond[axis]));
    }
    let mut total = 0.0;
    for (j, to) in places.iter().enumerate() {
        for (i, from) in places[..j].iter().enumerate() {
            let apart = [0, 1, 2].map(|axis| to[axis] - from[axis]);
            let r = dot(apart, apart).sqrt();
            let stiffness = f32::from(j == i + 1) * field.bond
                + f32::from(body.loops.contains(&[i, j])) * field.spring;
            total += 0.5 * f64::from(stiffness) * (r - 1.0).powi(2);
            total +=
                f64::from(field.repulsion) * ((2.0 / (r + 1.0)).powi(6) - 0.4f64.powi(6)).max(0.0);
            if body.states[i].0 == body.states[j].0 {
                let bell = (-0.5 * (r / f64::from(field.width)).powi(2)).exp() - (-8f64).exp();
                total -= f64::from(field.attraction * body.states[i].1) * bell.max(0.0);
            }
        }
    }
    let cosine = |pair: &[[f64; 3]]| {
        dot(pair[0], pair[1]) / (dot(pair[0], pair[0]) * dot(pair[1], pair[1])).sqrt()
    };
    total - f64::from(field.bending) * bonds[1..].windows(2).map(cosine).sum::<f64>()
}

/// Three crumpled chains at rest, each with its own loops and states.
fn crumpled(beads: usize, step_size: f32) -> (Vec<Body>, PhaseState) {
    let mut stream = Streams::new(beads as u64).whole_run(0);
    let mut body = |nth: usize| Body {
        loops: vec![[nth, beads - 1], [nth + 1, nth + 2 + beads / 4]],
        states: Vec::from_iter((0..beads).map(|_| [(0, 1.0), (1, 0.3)][stream.below(2) as usize])),
    };
    let bodies = Vec::from_iter((0..3).map(&mut body));
    let mut bond = |bead: usize| {
        let mut along = |drift: f64| (1.8 * stream.uniform() - 0.9 + drift) as f32;
        if bead.is_multiple_of(beads) {
            [0.0; 4]
        } else {
            [along(0.2), along(0.0), along(0.0), 0.0]
        }
    };
    let state = PhaseState {
        bonds: (0..3 * beads).map(&mut bond).collect(),
        momenta: vec![[0.0; 4]; 3 * beads],
        step_sizes: vec![step_size; 3],
    };
    (bodies, state)
}

/// Strengths at which no term hides another.
fn even_field(attraction: f32) -> Field {
    Field {
        bond: 3.0,
        bending: 2.0,
        spring: 0.5,
        repulsion: 0.7,
        attraction,
        width: 1.5,
    }
}

/// From rest, a step too short to move anything gives the momentum force × step.
fn assert_forces_match(backend: Backend) {
    const STEP: f32 = 1e-7;
    for (beads, attraction) in [(9, 0.8), (32, 0.0), (75, 0.8)] {
        let (field, (bodies, mut state)) = (even_field(attraction), crumpled(beads, STEP));
        let start = Vec::from_iter(
            state
                .bonds
                .iter()
                .map(|bond| [0, 1, 2].map(|axis| f64::from(bond[axis]))),
        );
        let energies = integrator(&backend, field, &bodies)
            .unwrap()
            .leapfrog(&mut state, 1)
            .unwrap();
        for (nth, (body, bonds)) in bodies.iter().zip(start.chunks(beads)).enumerate() {
            let exact = energy(&field, body, bonds);
            assert!(
                (energies[nth] - exact).abs() < 1e-5 * (exact.abs() + beads as f64),
                "{energies:?} {exact}"
            );
            for (bead, axis) in (1..beads).flat_map(|bead| [0, 1, 2].map(|axis| (bead, axis))) {
                let [higher, lower] = [1e-6, -1e-6].map(|shift| {
                    let mut bonds = bonds.to_vec();
                    bonds[bead][axis] += shift;
                    energy(&field, body, &bonds)
                });
                let (force, slope) = (
                    state.momenta[nth * beads + bead][axis] / STEP,
                    (lower - higher) / 2e-6,
                );
                // Single precision, in sums of terms that reach some hundreds.
                assert!(
                    (f64::from(force) - slope).abs() < 2e-3 + 1e-4 * slope.abs(),
                    "{bead} of {beads}: {force} {slope}"
                );
            }
        }
    }
}

fn forces_match_finite_differences_on_the_cpu() {
    assert_forces_match(CPU);
}

fn forces_match_finite_differences_on_the_gpu() {
    assert_forces_match(Backend::Gpu(gpu()));
}

/// The longest chain that a run may fold, which also meets a driver's cap on loops.
fn both_back_ends_integrate_alike() {
    for (beads, steps) in [(41, 20), (10_000, 1)] {
        let [on_cpu, on_gpu] = [CPU, Backend::Gpu(gpu())].map(|backend| {
            let (bodies, mut state) = crumpled(beads, 2e-3);
            let energies = integrator(&backend, even_field(0.8), &bodies)
                .unwrap()
                .leapfrog(&mut state, steps);
            (energies.unwrap(), state.bonds.concat())
        });
        assert!((on_cpu.0.iter().zip(&on_gpu.0)).all(|(a, b)| (a / b - 1.0).abs() < 1e-3));
        assert!((on_cpu.1.iter().zip(&on_gpu.1)).all(|(a, b)| (a - b).abs() < 1e-3));
    }
}

fn bodies(count: usize, beads: usize, loops: &[[usize; 2]]) -> Vec<Body> {
    vec![
        Body {
            loops: loops.into(),
            states: vec![(0, 1.0); beads]
        };
        count
    ]
}

/// Bond lengths are independent, with density r²·exp(−k(r − 1)²/2), and each turn keeps the share
/// coth κ − 1/κ of a direction.
fn assert_exact_size(backend: Backend, beads: usize, count: usize, trajectories: usize) {
    let field = Field {
        bond: 100.0,
        bending: 2.0,
        repulsion: 0.0,
        attraction: 0.0,
        ..Field::for_beads(beads)
    };
    let (variance, kept) = (0.01, 1.0 / 2f64.tanh() - 0.5);
    let length = (1.0 + 3.0 * variance) / (1.0 + variance);
    let square = (1.0 + 6.0 * variance + 3.0 * variance * variance) / (1.0 + variance);
    let distance = |bonds: usize| {
        let cross = (1..bonds).map(|lag| (bonds - lag) as f64 * kept.powi(lag as i32));
        bonds as f64 * square + 2.0 * length * length * cross.sum::<f64>()
    };
    let pairs = (1..beads).map(|apart| (beads - apart) as f64 * distance(apart));
    let exact = pairs.sum::<f64>() / (beads * beads) as f64;

    let samples = sample(
        &backend,
        field,
        &bodies(count, beads, &[]),
        trajectories,
        1,
        |_| true,
    );
    let mut samples = samples.unwrap().unwrap();
    samples
        .radii
        .iter_mut()
        .for_each(|radius| *radius *= *radius);
    let size = GyrationRadius::of(&samples);
    eprintln!("{size:?} against {exact}");
    assert!(
        size.mcse < 0.015 * exact && (size.mean - exact).abs() < 4.0 * size.mcse,
        "{size:?} against {exact}"
    );
    assert_eq!(size.verdict, Verdict::Converged);
}

fn a_phantom_chain_has_its_exact_size_on_the_cpu() {
    assert_exact_size(CPU, 50, 128, 200);
}

fn a_phantom_chain_has_its_exact_size_on_the_gpu() {
    assert_exact_size(Backend::Gpu(gpu()), 10, 128, 50);
}

fn loops_close_and_show_in_the_contacts() {
    let field = Field {
        attraction: 0.0,
        ..Field::for_beads(60)
    };
    let bodies = bodies(8, 60, &[[5, 35], [6, 34], [40, 42]]);
    let samples = sample(&CPU, field, &bodies, 100, 2, |_| true)
        .unwrap()
        .unwrap();
    let [map, errors] = contacts(&samples, &[5, 35, 29, 59], 1.0, || true).unwrap();
    // A closed loop is about one bond long, and a stiff stretch of as many beads stays open.
    assert!(
        (map[1] - (-0.5f32).exp()).abs() < 0.1 && errors[1] < 0.02 && map[11] < 0.05,
        "{map:?}"
    );
    assert_eq!((samples.frames.len(), map[0], map[1]), (8, 1.0, map[4]));
    assert!(
        sample(&CPU, field, &bodies, 100, 2, |progress| progress.done < 0.1)
            .unwrap()
            .is_none()
    );
}
