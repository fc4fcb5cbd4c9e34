//! Which draws are kept, and how they lie in `draws.zarr`.

use super::mock::{Mock, fixed, options, until, variable};
use manychain_base::variable::{Kind, Layout, Precision};
use manychain_host::run::{Options, Plan};
use manychain_host::store::{Destination, Summary, read_array, read_traces};
use std::fs;
use std::sync::Arc;
use std::time::Duration;
use tempfile::TempDir;
use zarrs::array::{Array, ElementOwned};
use zarrs::filesystem::FilesystemStore;

crate::tests![
    a_matrix_keeps_its_order,
    each_kind_has_its_type,
    awkward_variables_are_stored,
    names_suit_windows_and_macos,
    every_chunk_has_a_checksum,
    values_that_f32_cannot_carry_are_stored_in_f64,
    past_the_budget_whole_traces_are_kept,
    thinning_is_the_last_resort,
    a_large_variable_spans_a_few_chunks,
    each_stored_draw_has_its_own_seed,
    a_run_without_snapshots_is_stored,
];

struct Stored {
    folder: TempDir,
    summary: Summary,
}

impl Stored {
    fn new(mock: &Mock, plan: &Plan, options: &Options) -> Stored {
        let folder = TempDir::new().unwrap();
        let mut run = mock.run(plan, options).unwrap();
        let destination = Destination::chosen(folder.path(), false).unwrap();
        destination.write(&mut run).unwrap();
        let summary = run.summary;
        Stored { folder, summary }
    }

    fn array(&self, path: &str) -> Array<FilesystemStore> {
        let store = FilesystemStore::new(self.folder.path().join("draws.zarr"));
        Array::open(Arc::new(store.unwrap()), path).unwrap()
    }

    /// Fails if the array has another type.
    fn read<T: ElementOwned>(&self, path: &str) -> Vec<T> {
        let array = self.array(path);
        array.retrieve_array_subset(&array.subset_all()).unwrap()
    }
}

/// The value tells which chain and step it came from.
fn labelled(size: usize) -> Mock {
    Mock::ar1(size, 0.0).valued(|site| (10_000 * site.chain as u64 + site.step) as f64)
}

fn labels(chains: u64, steps: impl Iterator<Item = u64> + Clone) -> Vec<f32> {
    let of_chain = |chain| {
        steps
            .clone()
            .map(move |step| (10_000 * chain + step) as f32)
    };
    (0..chains).flat_map(of_chain).collect()
}

fn a_matrix_keeps_its_order() {
    let mut mock = Mock::ar1(0, 0.0).valued(|site| {
        let (row, column) = (site.quantity / 3 + 1, site.quantity % 3 + 1);
        (10 * row + column) as f64
    });
    mock.layout.quantities = vec![variable("m", &[4, 3], Kind::Real)];
    let stored = Stored::new(&mock, &fixed(32, 5), &options(1));
    assert_eq!(stored.summary.quantity("m[4,2]").unwrap().mean, Some(42.0));
    let array = stored.array("/posterior/m");
    assert_eq!(array.shape(), [32, 5, 4, 3]);
    let names = ["chain", "draw", "m_dim_0", "m_dim_1"].map(|name| Some(name.to_owned()));
    assert_eq!(array.dimension_names().as_deref(), Some(&names[..]));
    let matrix = [11u8, 12, 13, 21, 22, 23, 31, 32, 33, 41, 42, 43].map(f32::from);
    assert_eq!(stored.read::<f32>("/posterior/m"), matrix.repeat(32 * 5));
}

fn each_kind_has_its_type() {
    let mut mock = labelled(1);
    mock.layout.derived = vec![variable("count", &[], Kind::Integer)];
    mock.layout.statistics = vec![variable("diverging", &[], Kind::Flag)];
    mock.derive = |_, _, count| {
        count[0] = 2_000_000_001.0;
        Ok(())
    };
    let stored = Stored::new(&mock, &fixed(32, 1), &options(1));
    assert_eq!(stored.read::<f32>("/posterior/x"), labels(32, 1..=1));
    assert_eq!(stored.read::<i64>("/posterior/count"), [2_000_000_001; 32]);
    assert_eq!(
        stored.read::<bool>("/sample_stats/diverging"),
        [false, true].repeat(16)
    );
    assert_eq!(
        stored.read::<i64>("/sample_stats/chain"),
        Vec::from_iter(0..32)
    );

    let double = Options {
        precision: Some(Precision::F64),
        ..options(1)
    };
    let stored = Stored::new(&mock, &fixed(32, 1), &double);
    assert_eq!(stored.read::<f64>("/posterior/x")[1], 10_001.0);
}

fn awkward_variables_are_stored() {
    let mut mock = Mock::ar1(0, 0.0).valued(|site| site.quantity as f64);
    let shapes: [(&str, &[usize]); 6] = [
        ("chain", &[]),
        ("chain_", &[]),
        ("nothing", &[0, 3]),
        ("draw", &[]),
        ("v", &[1]),
        ("v_dim_0", &[]),
    ];
    mock.layout = Layout {
        quantities: (shapes.map(|(name, shape)| variable(name, shape, Kind::Real))).to_vec(),
        ..Layout::default()
    };
    let stored = Stored::new(&mock, &fixed(32, 2), &options(1));
    let renamed = &stored.summary.stored.renamed;
    assert_eq!(Vec::from_iter(renamed.values()), ["chain__", "draw_"]);
    for (name, value) in [
        ("chain__", 0.0),
        ("chain_", 1.0),
        ("draw_", 2.0),
        ("v_dim_0", 4.0),
    ] {
        assert_eq!(
            stored.read::<f32>(&format!("/posterior/{name}")),
            [value; 64]
        );
    }
    assert_eq!(stored.read::<i64>("/posterior/draw"), [0, 1]);
    assert_eq!(stored.array("/posterior/nothing").shape(), [32, 2, 0, 3]);
    let dimensions = stored
        .array("/posterior/v")
        .dimension_names()
        .clone()
        .unwrap();
    assert_eq!(dimensions[2].as_deref(), Some("v_dim_0_"));
}

fn names_suit_windows_and_macos() {
    let names = [
        ("aux", "aux_"),
        ("Con", "Con_"),
        ("nul", "nul__"),
        ("nul_", "nul_"),
        ("COM1", "COM1_"),
        ("com10", "com10"),
        ("lpt9.x", "lpt9_.x"),
        ("Sigma", "Sigma_"),
        ("sigma", "sigma"),
        ("SIGMA", "SIGMA__"),
        ("Omega", "Omega"),
        ("Draw", "Draw_"),
        ("../a:b", ".._a_b"),
        ("..", ".._"),
        ("zarr.json", "zarr.json_"),
    ];
    let mut mock = Mock::ar1(0, 0.0).valued(|site| site.quantity as f64);
    mock.layout.quantities = (names.map(|(own, _)| variable(own, &[], Kind::Real))).to_vec();
    let stored = Stored::new(&mock, &fixed(32, 2), &options(1));
    let traces = read_traces(stored.folder.path()).unwrap();
    for (nth, (own, array)) in names.into_iter().enumerate() {
        let renamed = stored.summary.stored.renamed.get(own);
        assert_eq!(renamed.map_or(own, String::as_str), array);
        let values = stored.read::<f32>(&format!("/posterior/{array}"));
        assert_eq!(values, [nth as f32; 64], "{own}");
        assert_eq!(*traces.quantities[nth], [nth as f64; 64], "{own}");
    }
}

fn every_chunk_has_a_checksum() {
    let stored = Stored::new(&labelled(3), &fixed(32, 20), &options(1));
    let folder = stored.folder.path();
    for (array, chunk) in [
        ("posterior/x", "c.0.0.0"),
        ("posterior/draw", "c.0"),
        ("history/step", "c.0"),
    ] {
        let path = folder.join("draws.zarr").join(array).join(chunk);
        let whole = fs::read(&path).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        for damaged in [Some(flipped), Some(vec![0; whole.len()]), None] {
            match damaged {
                Some(bytes) => fs::write(&path, bytes).unwrap(),
                None => fs::remove_file(&path).unwrap(),
            }
            let message = read_array(folder, array).unwrap_err().to_string();
            assert!(
                message.contains(array) && message.contains(chunk),
                "{message}"
            );
        }
    }
}

fn values_that_f32_cannot_carry_are_stored_in_f64() {
    let mut mock = Mock::ar1(1, 0.0);
    let names = ["date", "huge", "plain"];
    mock.layout.derived = names.map(|name| variable(name, &[], Kind::Real)).to_vec();
    mock.derive = |x, _, derived| {
        derived.copy_from_slice(&[1.7e9 + x[0], 1e60 * x[0], x[0] / 3.0]);
        Ok(())
    };
    let stored = Stored::new(&mock, &fixed(32, 4), &options(1));
    let x = f64::from(stored.read::<f32>("/posterior/plain")[0]) * 3.0;
    assert!((stored.read::<f64>("/posterior/date")[0] - 1.7e9 - x).abs() < 1e-6);
    assert!((stored.read::<f64>("/posterior/huge")[0] / 1e60 - x).abs() < 1e-6);
}

fn past_the_budget_whole_traces_are_kept() {
    let mut mock = labelled(1);
    mock.layout.derived = vec![variable("copy", &[], Kind::Real)];
    mock.derive = |x, _, copy| {
        copy[0] = x[0];
        Ok(())
    };
    let small = Options {
        storage_budget: 8 * 3000,
        ..options(1)
    };
    for plan in [fixed(64, 300), until(64, 1e9, 300)] {
        // The labels drift, which would otherwise prolong the burn-in.
        let plan = Plan { ages: true, ..plan };
        let stored = Stored::new(&mock, &plan, &small);
        let summary = &stored.summary;
        assert_eq!(stored.read::<f32>("/posterior/x"), labels(10, 1..=300));
        assert_eq!(stored.read::<f32>("/posterior/copy"), labels(10, 1..=300));
        assert_eq!((summary.stored.chains, summary.stored.draws), (10, 300));
        // A measured mean is over all 64 chains, and a derived one over the stored 10.
        let means = Vec::from_iter(summary.quantities.iter().map(|q| q.mean.unwrap()));
        assert!((means[0] - 315_150.5).abs() < 1e-6 && (means[1] - 45_150.5).abs() < 1e-6);
    }
}

fn thinning_is_the_last_resort() {
    let small = Options {
        storage_budget: 4 * 400,
        ..options(1)
    };
    let mock = Mock {
        step_cost: 1e6,
        ..labelled(1)
    };
    for plan in [fixed(32, 399), until(32, 1e9, 399)] {
        let plan = Plan { ages: true, ..plan };
        let stored = Stored::new(&mock, &plan, &small);
        assert_eq!(
            stored.read::<f32>("/posterior/x"),
            labels(4, (1..=399).step_by(4))
        );
        assert_eq!(
            stored.read::<i64>("/posterior/draw"),
            Vec::from_iter((0..399).step_by(4))
        );
        assert_eq!(stored.summary.stored.thin, 4);
    }
}

fn a_large_variable_spans_a_few_chunks() {
    let stored = Stored::new(&labelled(70), &fixed(80, 800), &options(1));
    let values = stored.read::<f32>("/posterior/x");
    let expected = labels(80, 1..=800);
    assert!(
        values
            .chunks(70)
            .eq(expected.iter().map(|&label| [label; 70]))
    );
    let folder = stored.folder.path().join("draws.zarr/posterior/x");
    assert!((3..10).contains(&folder.read_dir().unwrap().count()));
}

fn each_stored_draw_has_its_own_seed() {
    let mut mock = Mock::ar1(1, 0.0);
    mock.layout.derived = vec![variable("seed", &[], Kind::Integer)];
    mock.derive = |_, seed, derived| {
        derived[0] = (seed >> 11) as f64;
        Ok(())
    };
    let seeds = |options: Options| {
        Stored::new(&mock, &fixed(32, 50), &options).read::<i64>("/posterior/seed")
    };
    let all = seeds(options(1));
    let prefix = seeds(Options {
        storage_budget: 12 * 500,
        ..options(1)
    });
    assert_eq!(prefix, all[..500]);
    let distinct: std::collections::HashSet<i64> =
        all.into_iter().chain(seeds(options(2))).collect();
    assert_eq!(distinct.len(), 2 * 32 * 50);
}

fn a_run_without_snapshots_is_stored() {
    let hurried = Options {
        max_time: Some(Duration::ZERO),
        ..options(1)
    };
    let stored = Stored::new(&labelled(2), &fixed(32, 5), &hurried);
    assert_eq!(stored.array("/posterior/x").shape(), [32, 0, 2]);
}
