//! Writes numbers with the digits that mean something.

/// No figure is shown with more significant digits than this.
const MAX_DIGITS: i32 = 15;

/// A number with so many significant digits, or with all those before the point.
pub fn significant(value: f64, digits: i32) -> String {
    if value == 0.0 {
        return "0".to_owned();
    }
    to_place(value, magnitude(value) + 1 - digits)
}

/// A number down to the place of the second digit of its uncertainty.
pub fn within(value: f64, uncertainty: Option<f64>) -> String {
    match uncertainty.filter(|&uncertainty| uncertainty > 0.0) {
        Some(uncertainty) => to_place(value, magnitude(uncertainty) - 1),
        None if value.fract() == 0.0 && value.abs() < 1e9 => format!("{value}"),
        None => significant(value, 6),
    }
}

/// A number whose last digit counts units of 10^place.
fn to_place(value: f64, place: i32) -> String {
    let leading = magnitude(value).max(place + 1);
    let place = place.max(leading + 1 - MAX_DIGITS);
    if leading < -5 || place > 5 {
        format!("{value:.*e}", (leading - place) as usize)
    } else {
        format!("{value:.*}", (-place).max(0) as usize)
    }
}

/// The power of ten of the first digit. For zero it is below any other.
fn magnitude(value: f64) -> i32 {
    value.abs().log10().floor().max(-400.0) as i32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_follow_the_uncertainty() {
        assert_eq!(within(4.41237, Some(0.052)), "4.412");
        assert_eq!(within(-12345.678, Some(31.0)), "-12346");
        assert_eq!(within(1_000_000.012_34, Some(0.002)), "1000000.0123");
        assert_eq!(within(3.21987e-9, Some(4e-12)), "3.2199e-9");
        assert_eq!(within(6.0221e23, Some(2e21)), "6.022e23");
        assert_eq!(within(0.0, Some(0.02)), "0.000");
        assert_eq!(within(1.0, Some(0.0)), "1");
        assert_eq!(significant(0.012345, 2), "0.012");
        assert_eq!(significant(1e-300, 2), "1.0e-300");
    }
}
