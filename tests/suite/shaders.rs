//! Every shader, translated as wgpu would for Metal and for DX12, and snapshots of generated ones.
//!
//! The translation is naga's part alone. Apple's and Microsoft's compilers never see the result here.

use crate::harness::gpu;
use crate::posterior::compile;
use manychain_base::input::Source;
use manychain_base::rng::Streams;
use manychain_gpu::{Capacity, Gpu};
use manychain_host::target::{Backend, Target};
use manychain_loops::{self as loops, polymer};
use manychain_posterior::{Compiled, Sampler, Settings};
use manychain_spins as spins;
use manychain_stan as stan;
use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use std::path::Path;
use std::sync::{Arc, mpsc};

crate::tests![
    every_kernel_translates_to_msl_and_hlsl: Adapter,
    generated_densities_translate_to_msl_and_hlsl,
    generated_densities_match_their_snapshots,
];

const ONE_NORMAL: &str = "parameters { real x; } model { x ~ std_normal(); }";
const ROWS: &str = "transformed data { vector[40000] y; for (n in 1 : 40000) y[n] = sin(n); }
    parameters { real x; } model { y ~ cauchy(x, 1); }";
const DECAY: &str = "functions { vector f(real t, vector y, real k) { return -k * y; } }
    parameters { real x; } model { x ~ normal(ode_rk45(f, [1]', 0, {1}, x)[1, 1], 1); }";
/// Large enough for a workgroup.
const NORMALS: &str = "parameters { vector[600] x; } model { x ~ std_normal(); }";

/// The label and the WGSL of each shader that `work` compiles.
fn sources_of(work: impl FnOnce(&Gpu, &Backend)) -> Vec<(String, String)> {
    let (sender, receiver) = mpsc::channel();
    let gpu = Arc::new(gpu().sending_sources(sender));
    work(&gpu, &Backend::Gpu(gpu.clone()));
    receiver.try_iter().collect()
}

fn start(target: &dyn Target, backend: &Backend) {
    target.start(backend, 32, Streams::new(1)).unwrap();
}

/// Asks for no capability, and for the oldest versions in use: Metal 2.0 and shader model 5.1.
fn assert_translates(label: &str, source: &str) {
    let module = naga::front::wgsl::parse_str(source)
        .unwrap_or_else(|error| panic!("{}", error.emit_to_string_with_path(source, label)));
    let info = (Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module))
        .unwrap_or_else(|error| panic!("{}", error.emit_to_string_with_path(source, label)));
    let options = msl::Options {
        lang_version: (2, 0),
        ..Default::default()
    };
    let (metal, in_metal) = msl::write_string(&module, &info, &options, &Default::default())
        .unwrap_or_else(|error| panic!("{label}, to MSL: {error}"));
    let (mut direct, options, pipeline) = (String::new(), Default::default(), Default::default());
    let in_direct = (hlsl::Writer::new(&mut direct, &options, &pipeline)
        .write(&module, &info, None))
    .unwrap_or_else(|error| panic!("{label}, to HLSL: {error}"));
    let entries = module.entry_points.len();
    assert!(entries > 0, "{label}");
    assert_eq!(in_metal.entry_point_names.iter().flatten().count(), entries);
    assert_eq!(
        in_direct.entry_point_names.iter().flatten().count(),
        entries
    );
    assert_eq!(metal.matches("kernel void ").count(), entries, "{label}");
    assert_eq!(direct.matches("[numthreads(").count(), entries, "{label}");
}

fn every_kernel_translates_to_msl_and_hlsl() {
    let sources = sources_of(|gpu, backend| {
        let check = [manychain_shaders::NONFINITE, manychain_shaders::CHECK].concat();
        gpu.compile("the check", &check).unwrap();
        for &sampler in Sampler::ALL {
            let settings = Settings {
                sampler,
                ..Settings::default()
            };
            start(&compile(NORMALS, "{}", settings), backend);
        }
        // A chain in variables, a wide loop and a solver.
        for program in [ONE_NORMAL, ROWS, DECAY] {
            start(&compile(program, "{}", Settings::default()), backend);
        }
        // A shader that serves many data sets.
        let batch = Backend::Gpu(gpu.batched(1).unwrap().into());
        start(&compile(ROWS, "{}", Settings::default()), &batch);
        if let Backend::Gpu(gpu) = backend {
            spins::compare_with_cpu(gpu).unwrap();
            loops::compare_kinetic_with_cpu(gpu).unwrap();
        }
        let parameters = loops::Parameters {
            extruders: 2,
            left: vec![1.0; 12],
            right: vec![1.0; 12],
            ..Default::default()
        };
        start(&loops::Model::new(&parameters).unwrap(), backend);
        let body = polymer::Body {
            loops: vec![[1, 7]],
            states: vec![(0, 1.0); 12],
        };
        polymer::integrator(backend, polymer::Field::for_beads(12), &[body]).unwrap();
    });
    for file in Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("shaders")
        .read_dir()
        .unwrap()
    {
        let path = file.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        // The host unrolls some loops, so only the opening comment is looked for. Only Vulkan has f64.
        let opening = text.split("\n\n").next().unwrap();
        let is_covered = path.ends_with("double.wgsl")
            || sources.iter().any(|(_, source)| source.contains(opening));
        let is_shader = path.extension().is_some_and(|end| end == "wgsl");
        assert!(
            is_covered || !is_shader,
            "no kernel here includes {}",
            path.display()
        );
    }
    (sources.iter()).for_each(|(label, source)| assert_translates(label, source));
}

fn generated_densities_translate_to_msl_and_hlsl() {
    let mut count = 0;
    for (title, program) in crate::fuzz::stan_programs() {
        let compiled = compiled(program);
        if compiled.dimension() > 0 && compiled.needs_double().is_none() {
            assert_translates(
                title,
                &manychain_gpu::whole_source(&compiled.shader_for(256, Capacity::CARD).0),
            );
            count += 1;
        }
    }
    assert!(count >= 10, "{count}");
}

fn compiled(program: &str) -> Compiled {
    let program = Source {
        name: "model".into(),
        text: program.into(),
    };
    Compiled::new(stan::compile(program, None).unwrap()).unwrap()
}

/// A change to the emitter shows in review as a change to these files.
fn generated_densities_match_their_snapshots() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/snapshots");
    for name in ["scale", "regression", "recurrence"] {
        let [program, snapshot] = ["stan", "wgsl"].map(|end| folder.join(name).with_extension(end));
        let source = compiled(&std::fs::read_to_string(program).unwrap())
            .shader_for(256, Capacity::CARD)
            .1
            .source;
        if std::env::var_os("MANYCHAIN_UPDATE_SNAPSHOTS").is_some() {
            std::fs::write(&snapshot, &source).unwrap();
        }
        let is_same = std::fs::read_to_string(&snapshot)
            .unwrap()
            .lines()
            .eq(source.lines());
        assert!(
            is_same,
            "{name}.wgsl differs. Run with MANYCHAIN_UPDATE_SNAPSHOTS=1, and read the diff"
        );
    }
}
