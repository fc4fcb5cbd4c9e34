//! The GPU layer: its check, its limits, and that it notices work that was not done.

use crate::harness::gpu;
use manychain_base::Error;
use manychain_gpu::{self as gpu, Buffer, Gpu, Job, MIN_BUDGET};

crate::tests![
    every_part_of_the_check_passes: Adapter,
    long_work_cut_to_the_budget_is_whole: Adapter,
    writes_keep_their_place_among_dispatches: Adapter,
    a_loop_past_the_cap_is_whole_or_an_error: Adapter,
    a_dropped_dispatch_is_an_error: Adapter,
    a_lost_device_is_an_error: Adapter,
    a_bad_shader_is_an_error_that_spares_the_device: Adapter,
    too_many_chains_are_refused_with_the_number_that_fits: Adapter,
    a_device_is_found_by_index_or_name: Adapter,
    the_members_of_a_batch_keep_to_their_own_buffers: Adapter,
    a_batch_notices_lost_work_and_a_lost_device: Adapter,
    a_write_survives_the_submission_of_another_member: Adapter,
];

const CHAINS: usize = 80;
const MIXER: &str = "
@group(0) @binding(0) var<uniform> rounds: u32;
@group(0) @binding(1) var<storage, read_write> words: array<u32>;

@compute @workgroup_size(WORKGROUP)
fn stir(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    var word = words[id.x];
    for (var i = 0u; i < rounds; i++) { word = rotated(word, 5u) * 9u + 1u; }
    words[id.x] = word;
    record_completion(id.x);
}

@compute @workgroup_size(WORKGROUP)
fn killed() {}
";

fn mixer(gpu: &Gpu) -> (Job, Buffer<u32>) {
    let words = gpu.per_chain("words", 1, CHAINS).unwrap();
    let kernel = gpu.compile("mixer", MIXER).unwrap();
    (
        kernel.bind(CHAINS, &[("words", words.raw())]).unwrap(),
        words,
    )
}

fn stirred(word: u32, rounds: u32) -> u32 {
    (0..rounds).fold(word, |word, _| {
        word.rotate_left(5).wrapping_mul(9).wrapping_add(1)
    })
}

fn device_error<T>(outcome: manychain_base::Result<T>) -> String {
    match outcome.err() {
        Some(Error::Device(message)) => message,
        other => panic!("expected a device error, got {other:?}"),
    }
}

fn every_part_of_the_check_passes() {
    let findings = gpu::find(None).unwrap().check().unwrap();
    assert_eq!(findings.len(), 7);
    assert!(findings.iter().all(|part| part.passed), "{findings:#?}");
}

fn long_work_cut_to_the_budget_is_whole() {
    let (mut job, words) = mixer(&gpu());
    let mut left = 1_000_000;
    while left > 0 {
        assert!(job.budget() >= MIN_BUDGET);
        let rounds = job.budget().min(left);
        job.queue("stir", &rounds, rounds).unwrap();
        left -= rounds;
    }
    assert_eq!(job.read(&words).unwrap(), [stirred(0, 1_000_000); CHAINS]);
}

fn writes_keep_their_place_among_dispatches() {
    let (mut job, words) = mixer(&gpu());
    job.queue("stir", &5u32, 5).unwrap();
    job.write_at(&words, 1, &[7]).unwrap();
    // More dispatches than one submission holds, each with its own argument.
    for nth in 0..600u32 {
        job.queue("stir", &(nth % 3), 0).unwrap();
    }
    let expected = [stirred(0, 605), stirred(7, 600)];
    assert_eq!(job.read_part(&words, 0..2).unwrap(), expected);
}

fn a_loop_past_the_cap_is_whole_or_an_error() {
    let (mut job, words) = mixer(&gpu());
    let rounds = gpu().loop_cap().unwrap_or(200_000) + 1;
    job.queue("stir", &rounds, rounds).unwrap();
    job.queue("stir", &1u32, 1).unwrap();
    let outcome = job.read(&words);
    match gpu().loop_cap() {
        Some(_) => assert!(device_error(outcome).contains("cut a loop short")),
        None => assert_eq!(outcome.unwrap(), [stirred(0, rounds + 1); CHAINS]),
    }
}

fn a_dropped_dispatch_is_an_error() {
    let (mut job, words) = mixer(&gpu());
    for entry in ["stir", "killed", "stir"] {
        job.queue(entry, &1u32, 1).unwrap();
    }
    for _ in 0..2 {
        assert!(device_error(job.read(&words)).contains("finished 2 of 3 dispatches"));
    }
}

fn a_lost_device_is_an_error() {
    let own = gpu::open(None).unwrap();
    let (mut job, words) = mixer(&own);
    job.queue("stir", &1u32, 1).unwrap();
    own.close();
    assert!(device_error(job.read(&words)).contains(own.name()));
}

fn a_bad_shader_is_an_error_that_spares_the_device() {
    let misspelt = MIXER.replace("= word;", "= wrod;");
    assert!(device_error(gpu().compile("mixer", &misspelt)).contains("wrod"));
    let invalid = MIXER.replace("record_completion(id.x)", "record_completion(1.5f)");
    assert!(device_error(gpu().compile("mixer", &invalid)).contains("record_completion(1.5f)"));
    let (mut job, words) = mixer(&gpu());
    assert!(device_error(job.queue("stir", &[1u32; 2], 1)).contains("0..4, Some(Uint))], and"));
    assert!(device_error(job.queue("stir", &1f32, 1)).contains("Float"));
    job.queue("stir", &1u32, 1).unwrap();
    assert_eq!(job.read(&words).unwrap()[0], 1);
}

fn too_many_chains_are_refused_with_the_number_that_fits() {
    let each = gpu().buffer_limit() / 4 / 40;
    let Err(Error::TooLarge(message)) = gpu().per_chain::<u32>("its state", each, 64) else {
        panic!("an oversized buffer was not refused");
    };
    assert!(message.contains("At most 32 chains"), "{message}");
    let kernel = gpu().compile("mixer", MIXER).unwrap();
    let Err(Error::TooLarge(message)) = kernel.bind(1 << 32, &[]) else {
        panic!("an oversized dispatch was not refused");
    };
    assert!(message.contains("workgroups"), "{message}");
}

fn a_device_is_found_by_index_or_name() {
    let first = gpu::find(Some("0")).unwrap();
    let by_name = gpu::find(Some(&first.name.to_uppercase())).unwrap();
    assert_eq!(by_name.index, 0);
    let Err(Error::Input(message)) = gpu::find(Some("no such card")) else {
        panic!("an unknown name was not refused");
    };
    assert!(message.contains(&first.name), "{message}");
}

fn the_members_of_a_batch_keep_to_their_own_buffers() {
    const MEMBERS: u32 = 8;
    let batch = gpu().batched(MEMBERS as usize).unwrap();
    // This keeps its page, so that later buffers are where earlier ones were.
    let _kept = mixer(&batch);
    let member = |nth: u32| {
        for _ in 0..3 {
            let (mut job, words) = mixer(&batch.member());
            job.queue("stir", &(nth + 1), nth + 1).unwrap();
            assert_eq!(job.read(&words).unwrap(), [stirred(0, nth + 1); CHAINS]);
            let start = Vec::from_iter((0..CHAINS as u32).map(|chain| 1000 * nth + chain));
            job.write(&words, &start).unwrap();
            (0..=nth).for_each(|_| job.queue("stir", &50u32, 50).unwrap());
            let end = Vec::from_iter(start.iter().map(|&word| stirred(word, 50 * (nth + 1))));
            assert_eq!(job.read(&words).unwrap(), end);
        }
    };
    std::thread::scope(|scope| (0..MEMBERS).for_each(|nth| drop(scope.spawn(move || member(nth)))));
    assert_eq!(batch.batch_counts().unwrap().shaders, 1);
}

fn a_batch_notices_lost_work_and_a_lost_device() {
    let batch = gpu::open(None).unwrap().batched(2).unwrap();
    let [(mut lost, its_words), (mut sound, words)] = [(); 2].map(|()| mixer(&batch.member()));
    lost.queue("killed", &0u32, 1).unwrap();
    assert!(device_error(lost.read(&its_words)).contains("finished 0 of 1"));
    sound.queue("stir", &3u32, 3).unwrap();
    assert_eq!(sound.read(&words).unwrap(), [stirred(0, 3); CHAINS]);
    sound.queue("stir", &3u32, 3).unwrap();
    batch.close();
    device_error(sound.read(&words));
}

/// The first submission that binds a page also clears what has not been written.
fn a_write_survives_the_submission_of_another_member() {
    let batch = gpu().batched(2).unwrap();
    for _ in 0..40 {
        let (mut job, words) = mixer(&batch.member());
        job.queue("stir", &1u32, 1).unwrap();
        let (other, start) = (batch.member(), std::sync::Barrier::new(2));
        let uploads = std::thread::scope(|scope| {
            let uploading = scope.spawn(|| {
                start.wait();
                Vec::from_iter((0..100).map(|_| other.upload("words", &[7u32; 16]).unwrap()))
            });
            start.wait();
            job.read(&words).unwrap();
            uploading.join().unwrap()
        });
        let parts = Vec::from_iter(uploads.iter().map(|buffer| (buffer, 0..16)));
        let reading = job.start_reading(&parts).unwrap();
        assert!(job.receive(reading).unwrap().concat() == [7; 1600]);
    }
}
