// Adaptive steps of the explicit 5(4) pair of Dormand and Prince, for one thread. The CPU twin is
// crates/density/src/ode. Only the state's error sets the steps, so the sensitivities are the
// derivatives of the steps taken.

// Each solver gets a copy of this file, with its number in the names and the loops written out.
// Generated code declares the constants and `ode_function`, and has the bounded loop over the steps.

// The time, the state, its sensitivities and the further arguments; and the slopes there.
var<private> ode_input: array<real, ODE_INPUTS>;
var<private> ode_output: array<real, ODE_WIDTH>;
var<private> ode_state: array<real, ODE_WIDTH>;
var<private> ode_slope: array<real, ODE_WIDTH>;
var<private> ode_course: ode_Course;

struct ode_Course {
    relative: real,
    absolute: real,
    allowed: real,
    // The last time that was reached. Counting from there keeps the digits of a short step.
    origin: real,
    elapsed: real,
    // The next step, or zero to try the whole way.
    proposed: real,
    // Since `origin`.
    steps: real,
    // Whether the function has rejected a stage of this step.
    is_spoilt: bool,
    has_failed: bool,
}

// The slopes at the input's state, so long after the step's start. A rejection ends the solve only
// at a finite state, since any other just shows that the step is too long.
fn ode_evaluate(later: real) -> array<real, ODE_WIDTH> {
    ode_input[0] = ode_course.origin + fenced(ode_course.elapsed + later);
    if ode_function() != 0 {
        var counts = true;
        for (var i = 0u; i < ODE_SIZE; i++) {
            counts &= is_finite_real(ode_input[1u + i]);
        }
        ode_course.is_spoilt = true;
        ode_course.has_failed |= counts;
    }
    return ode_output;
}

// Starts at the input's state.
fn ode_begin(start: real, relative: real, absolute: real, allowed: real) {
    ode_course = ode_Course(relative, absolute, allowed, start, 0, 0, 0, false, false);
    ode_slope = ode_evaluate(0);
    // The sensitivity to the first time starts at minus the slope.
    if ODE_VARIES_START {
        for (var i = 0u; i < ODE_SIZE; i++) {
            ode_input[1u + ODE_WIDTH - ODE_SIZE + i] = -ode_slope[i];
        }
        ode_slope = ode_evaluate(0);
    }
    for (var i = 0u; i < ODE_WIDTH; i++) {
        ode_state[i] = ode_input[1u + i];
    }
    for (var i = 0u; i < ODE_SIZE; i++) {
        ode_course.has_failed |= !is_finite_real(ode_slope[i]);
    }
}

// Leaves the end of a step in the input, and its slopes in the output. Returns the scaled error.
fn ode_attempt(h: real) -> real {
    ode_course.is_spoilt = false;
    var k1 = ode_slope;
    for (var i = 0u; i < ODE_WIDTH; i++) {
        ode_input[1u + i] = ode_state[i] + h * (0.2 * k1[i]);
    }
    var k2 = ode_evaluate(0.2 * h);
    for (var i = 0u; i < ODE_WIDTH; i++) {
        ode_input[1u + i] = ode_state[i] + h * (3.0 / 40.0 * k1[i] + 9.0 / 40.0 * k2[i]);
    }
    var k3 = ode_evaluate(0.3 * h);
    for (var i = 0u; i < ODE_WIDTH; i++) {
        ode_input[1u + i] = ode_state[i] + h * (44.0 / 45.0 * k1[i] - 56.0 / 15.0 * k2[i] + 32.0 / 9.0 * k3[i]);
    }
    var k4 = ode_evaluate(0.8 * h);
    for (var i = 0u; i < ODE_WIDTH; i++) {
        ode_input[1u + i] = ode_state[i] + h * (19372.0 / 6561.0 * k1[i] - 25360.0 / 2187.0 * k2[i]
            + 64448.0 / 6561.0 * k3[i] - 212.0 / 729.0 * k4[i]);
    }
    var k5 = ode_evaluate(8.0 / 9.0 * h);
    for (var i = 0u; i < ODE_WIDTH; i++) {
        ode_input[1u + i] = ode_state[i] + h * (9017.0 / 3168.0 * k1[i] - 355.0 / 33.0 * k2[i]
            + 46732.0 / 5247.0 * k3[i] + 49.0 / 176.0 * k4[i] - 5103.0 / 18656.0 * k5[i]);
    }
    var k6 = ode_evaluate(h);
    for (var i = 0u; i < ODE_WIDTH; i++) {
        ode_input[1u + i] = ode_state[i] + h * fenced(35.0 / 384.0 * k1[i] + 500.0 / 1113.0 * k3[i]
            + 125.0 / 192.0 * k4[i] - 2187.0 / 6784.0 * k5[i] + 11.0 / 84.0 * k6[i]);
    }
    var k7 = ode_evaluate(h);
    var error = real();
    for (var i = 0u; i < ODE_SIZE; i++) {
        let gap = h * (71.0 / 57600.0 * k1[i] - 71.0 / 16695.0 * k3[i] + 71.0 / 1920.0 * k4[i]
            - 17253.0 / 339200.0 * k5[i] + 22.0 / 525.0 * k6[i] - 1.0 / 40.0 * k7[i]);
        let size = max(abs(ode_state[i]), abs(ode_input[1u + i]));
        error += abs(gap) / (ode_course.absolute + ode_course.relative * size);
        ode_course.is_spoilt |= !is_finite_real(ode_input[1u + i]);
    }
    // `min` and `<=` may take a NaN for any number, so it becomes an error that shrinks the step most.
    return select(1e6, error, is_finite_real(error) && !ode_course.is_spoilt);
}

// Tries one step towards a time, and returns whether it has arrived there.
fn ode_advance(until: real) -> bool {
    let before = ode_course.elapsed;
    let left = fenced(until - ode_course.origin) - before;
    let is_last = ode_course.proposed == 0 || ode_course.proposed >= 0.99 * left;
    // The step is rounded as the time will be, so that the steps add up to the whole way.
    let end = fenced(before + ode_course.proposed);
    let h = select(end - before, left, is_last);
    let error = ode_attempt(h);
    if error <= 1 {
        for (var i = 0u; i < ODE_WIDTH; i++) {
            ode_state[i] = ode_input[1u + i];
        }
        ode_slope = ode_output;
        ode_course.elapsed = end;
    }
    // The factor on the step is 0.9 · error^(−3/16), from 0.1 to 5.
    let eighth = sqrt(sqrt(sqrt(max(error, 1e-6))));
    let next = h * clamp(0.9 / (eighth * sqrt(eighth)), 0.1, 5.0);
    let has_arrived = is_last && error <= 1;
    // A step that was cut short to reach a time says little about the next.
    ode_course.proposed = select(next, max(next, ode_course.proposed), has_arrived);
    ode_course.steps += 1;
    let is_stuck = !has_arrived && (!is_finite_real(next) || fenced(before + next) <= before);
    ode_course.has_failed |= is_stuck || ode_course.steps > ode_course.allowed;
    if has_arrived {
        ode_course.origin = until;
        ode_course.elapsed = 0;
        ode_course.steps = 0;
    }
    return has_arrived && !ode_course.has_failed;
}
