// What all samplers share: the chains' state, the order of evaluations, random numbers and
// snapshots. hmc.wgsl, nuts.wgsl and metropolis.wgsl add the transitions. The CPU twin is
// crates/posterior/src/cpu.
//
// The host declares the sizes and the rows. It generates `run_density`, `run_gradient`,
// `run_density_and_gradient` and `run_observe`. Each evaluates the proposal, which is the first
// INPUTS entries, writes its output to the entries after those, and sets `proposed`. It returns
// false if the dispatch ends before the evaluation does.
//
// Thread t owns the axes t, t + THREADS and so on. It needs a barrier to read any other.
//
// A transition calls `begin_proposal`, moves the proposal (see metric.wgsl), evaluates it, and accepts
// it if `acceptance_probability(tempered_log_ratio(..))` exceeds THRESHOLD. It passes the log ratio to
// `note_failure`, so that the host can explain one that is not finite. It then updates POSITION, the
// log density and, if it uses the gradient, GRADIENT. It sets its statistics, adds to ACCEPTANCE_SUM,
// and calls `end_step`.

struct Arguments {
    seed: vec2u,
    // The number of the run's first step, which selects the random streams.
    first_step: vec2u,
    first_chain: u32,
    // Where the dispatch starts: at which step of the run, after how many of its evaluations, and at
    // which unit of the next.
    step: u32,
    done: u32,
    first: u32,
    // How many evaluations it touches, and the unit at which it leaves the last of them.
    runs: u32,
    end: u32,
    // The steps between snapshots, or zero for none, and how many chains store their draws.
    every: u32,
    traced: u32,
    // The chains of one rung, and the numbers in its metric.
    rung_chains: u32,
    metric_size: u32,
    // Where the steps' lengths start in `metrics`.
    lengths: u32,
    // For a transition's own use.
    total: u32,
    // For `gather`: the fields of the wide loop.
    threads: u32,
    thread_rows: u32,
    first_row: u32,
    table: u32,
    // In a batch: where the generated code's own numbers start in `reals` and in `wholes`.
    first_real: u32,
    first_whole: u32,
}

struct Cursor {
    step: u32,
    done: u32,
    unit: u32,
    runs: u32,
}

@group(0) @binding(0) var<uniform> args: Arguments;
// What the host reads and writes, as [row][chain].
@group(0) @binding(5) var<storage, read_write> state: array<real>;
// [snapshot][quantity, latent scalar, then statistic][traced chain]
@group(0) @binding(7) var<storage, read_write> draws: array<real>;

// The first rows of `state`, for the length of a dispatch.
var<private> own: array<real, SCALARS>;
var<private> cursor: Cursor;

fn at(row: u32) -> u32 {
    return row * chains + chain;
}

// The bound of a loop over the axes. Drivers unroll constant loops, and nested ones then take
// minutes to compile.
fn axes() -> u32 {
    return INPUTS + zero;
}

// Starts an entry point, and returns whether this invocation has a chain.
fn enter(group: u32, local: u32) -> bool {
    if !find_chain(group, local) { return false; }
    for (var row = 0u; row < SCALARS; row++) {
        own[row] = state[at(row)];
    }
    cursor = Cursor(args.step, args.done, args.first, args.runs);
    find_metric();
    load_vectors();
    return true;
}

// Any thread of a chain may have had its loops cut short.
fn note_truncation() {
    if !no_loop_truncated() { state[at(TRUNCATION)] = 1; }
}

fn leave() {
    store_vectors();
    note_truncation();
    barrier();
    if is_leader() {
        for (var row = 0u; row < SCALARS; row++) {
            state[at(row)] = own[row];
        }
        if state[at(TRUNCATION)] != 0 { completions[chain] |= TRUNCATED; }
        record_completion(chain);
    }
}

fn has_work() -> bool {
    return cursor.runs > 0u;
}

// Whether the next evaluation has not begun.
fn is_fresh() -> bool {
    return cursor.unit == 0u;
}

// The unit at which this dispatch leaves a function of so many.
fn window_end(units: u32) -> u32 {
    return select(units, args.end, units > 1u && cursor.runs == 1u);
}

// Moves the cursor past a window, and returns whether that finished its function.
fn close_window(units: u32) -> bool {
    let is_finished = window_end(units) == units;
    cursor = Cursor(cursor.step, cursor.done + u32(is_finished), 0u, cursor.runs - 1u);
    return is_finished;
}

// The leapfrog steps or the proposals of the present step.
fn step_length() -> u32 {
    return u32(metrics[args.lengths + cursor.step]);
}

// Once a step has made all its evaluations, takes any snapshot and moves to the next step.
fn end_step(evaluations: u32) {
    if cursor.done < evaluations { return; }
    if args.every > 0u && (cursor.step + 1u) % args.every == 0u {
        if !has_work() { return; }
        if is_fresh() { load_position(); }
        if !run_observe() { return; }
        record(log_density());
    }
    cursor.step++;
    cursor.done = 0u;
}

// On the open interval (0, 1), from 23 bits.
fn unit_interval(bits: u32) -> real {
    return (real(bits >> 9u) + 0.5) / 8388608.0;
}

fn two_normals(stream: ptr<function, vec4u>) -> vec2<real> {
    let radial = random_bits(stream);
    let tail = (real(radial >> 1u) + 0.5) / 2147483648.0;
    let radius = sqrt(max(0.0, -2.0 * positive_log(tail)));
    return select(radius, -radius, (radial & 1u) == 1u) * cosine_and_sine(PI * (unit_interval(random_bits(stream)) - 0.5));
}

// Draws THRESHOLD (uniform), STEP_SIZE (jittered) and MOMENTUM (standard normal) for a step, and
// starts the proposal at the chain's position. Each STREAM_AXES axes have a stream of their own.
fn begin_proposal(step: vec2u) {
    var stream = open_stream(args.seed, PURPOSE_MOVE, args.first_chain + chain, step);
    own[THRESHOLD] = unit_interval(random_bits(&stream));
    let is_short = unit_interval(random_bits(&stream)) < SHORT_STEP_CHANCE;
    let spread = unit_interval(random_bits(&stream));
    let jitter = select(1.0 - STEP_JITTER * spread, exponential(-SHORT_STEP_RANGE * spread), is_short);
    own[STEP_SIZE] = jitter * own[TUNED_STEP_SIZE];
    barrier();
    for (var nth = thread(); nth < STREAMS; nth += THREADS) {
        if nth > 0u { stream = open_stream(args.seed, PURPOSE_MOVE + (nth << 8u), args.first_chain + chain, step); }
        for (var pair = 0u; pair < STREAM_PAIRS; pair++) {
            let normals = two_normals(&stream);
            let i = nth * STREAM_AXES + 2u * pair;
            if i < INPUTS { set_entry(MOMENTUM + i, normals.x); }
            if i + 1u < INPUTS { set_entry(MOMENTUM + i + 1u, normals.y); }
        }
    }
    barrier();
    load_position();
    own[FIRST_REFERENCE] = reference_term();
}

fn copy_vector(source: u32, destination: u32) {
    for (var i = thread(); i < axes(); i += THREADS) {
        set_entry(destination + i, entry(source + i));
    }
}

// Sets the proposal to the chain's position.
fn load_position() {
    copy_vector(POSITION, 0u);
}

// Copies a vector to rows of `state`, for the host.
fn publish(vector: u32, row: u32) {
    for (var i = thread(); i < axes(); i += THREADS) {
        state[at(row + i)] = entry(vector + i);
    }
}

// Counts a proposal whose log acceptance ratio is not finite, and keeps the point of the first.
fn note_failure(log_ratio: real) {
    if is_finite_real(log_ratio) { return; }
    if own[FAILURES] == 0 { publish(0u, FAILED_POINT); }
    own[FAILURES] += 1;
}

fn log_density() -> vec2<real> {
    return vec2(own[LOG_DENSITY], own[LOG_DENSITY + 1u]);
}

fn set_log_density(sum: vec2<real>) {
    own[LOG_DENSITY] = sum.x;
    own[LOG_DENSITY + 1u] = sum.y;
}

// β Δlog π + w Δlog q, from where the proposal began. The high parts of the two sums cancel before
// the low parts are added.
fn tempered_log_ratio(first_log_density: vec2<real>) -> real {
    let change = proposed - first_log_density;
    return own[BETA] * (fenced(change.x) + fenced(change.y)) + (reference_term() - own[FIRST_REFERENCE]);
}

// min(1, exp(log_ratio)), or zero if it is not finite, since `min` would turn a NaN into 1.
fn acceptance_probability(log_ratio: real) -> real {
    return select(0.0, exponential(min(log_ratio, 0.0)), is_finite_real(log_ratio));
}

// Welford's update, relative to the first snapshot so that a large mean loses no digits. The rows
// from MOMENTS are [first, mean - first, squares, last][quantity].
fn add_to_moments(snapshot: u32, quantity: u32, x: real) {
    let first = at(MOMENTS + quantity);
    let mean = at(MOMENTS + QUANTITIES + quantity);
    let squares = at(MOMENTS + 2u * QUANTITIES + quantity);
    state[at(MOMENTS + 3u * QUANTITIES + quantity)] = x;
    if snapshot == 0u {
        state[first] = x;
        state[mean] = 0;
        state[squares] = 0;
        return;
    }
    let delta = fenced(x - state[first]) - state[mean];
    let share = 1.0 / real(snapshot + 1u);
    state[mean] += delta * share;
    state[squares] += delta * delta * (1.0 - share);
}

fn trace(snapshot: u32, column: u32, x: real) {
    if chain < args.traced {
        draws[(snapshot * (OBSERVED + STATISTICS) + column) * args.traced + chain] = x;
    }
}

// Stores the snapshot that `run_observe` has just computed.
fn record(its_log_density: vec2<real>) {
    let snapshot = cursor.step / args.every;
    for (var quantity = thread(); quantity < OBSERVED; quantity += THREADS) {
        let x = entry(INPUTS + quantity);
        if quantity < QUANTITIES { add_to_moments(snapshot, quantity, x); }
        trace(snapshot, quantity, x);
    }
    if is_leader() {
        trace(snapshot, OBSERVED, its_log_density.x + its_log_density.y);
        for (var statistic = 1u; statistic < STATISTICS; statistic++) {
            trace(snapshot, OBSERVED + statistic, own[ACCEPTANCE + statistic - 1u]);
        }
    }
}
