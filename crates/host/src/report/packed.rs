//! Lists of numbers in 16 bits each, which is far finer than a figure can show.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// The code of a number that is not finite.
const MISSING: u16 = u16::MAX;

/// A number is `low + code × step`. Lists that are positive throughout hold logarithms, so that
/// they survive a logarithmic axis. `unpack` in `page/start.js` undoes it.
pub fn packed(values: &[f64]) -> Value {
    let (low, high) = extent(values);
    let is_log = low > 0.0 && high > 8.0 * low;
    let scale = |value: f64| if is_log { value.ln() } else { value };
    let (low, levels) = (scale(low), f64::from(MISSING - 1));
    let step = scale(high) / levels - low / levels;
    let code = |&value: &f64| match value.is_finite() {
        true => (((scale(value) - low) / step + 0.5) as u16).min(MISSING - 1),
        false => MISSING,
    };
    let bytes = Vec::from_iter(values.iter().map(code).flat_map(u16::to_le_bytes));
    json!({"low": low, "step": step, "log": is_log, "codes": BASE64_STANDARD.encode(bytes)})
}

/// The least and the greatest finite value.
pub fn extent(values: &[f64]) -> (f64, f64) {
    let finite = values.iter().filter(|value| value.is_finite());
    finite.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &value| {
        (low.min(value), high.max(value))
    })
}
