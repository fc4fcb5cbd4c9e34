//! Writes lists of numbers as JSON, several times as fast as Python's own module.

use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList};

/// A list may hold itself.
const MAX_DEPTH: usize = 32;

/// `None` unless the value is a finite float, an int of 64 bits, or nested lists of those.
#[pyfunction]
pub fn numbers_as_json(value: &Bound<PyAny>) -> Option<String> {
    let mut text = Vec::new();
    write(value, MAX_DEPTH, &mut text)?;
    String::from_utf8(text).ok()
}

fn write(value: &Bound<PyAny>, depth: usize, text: &mut Vec<u8>) -> Option<()> {
    if let Ok(float) = value.cast_exact::<PyFloat>() {
        let number = Some(float.value()).filter(|number| number.is_finite())?;
        return serde_json::to_writer(text, &number).ok();
    } else if value.is_exact_instance_of::<PyInt>() {
        return serde_json::to_writer(text, &value.extract::<i64>().ok()?).ok();
    }
    let (list, inner) = (value.cast_exact::<PyList>().ok()?, depth.checked_sub(1)?);
    text.push(b'[');
    for (nth, item) in list.iter().enumerate() {
        text.extend_from_slice(if nth > 0 { b", " } else { b"" });
        write(&item, inner, text)?;
    }
    text.push(b']');
    Some(())
}
