//! Reads a report back.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use std::path::Path;

pub const MAX_BYTES: usize = 5_000_000;

pub struct Page {
    pub html: String,
    pub figures: Value,
}

impl Page {
    pub fn of(folder: &Path) -> Page {
        let html = std::fs::read_to_string(folder.join("report.html")).unwrap();
        assert!(html.len() < MAX_BYTES, "{} bytes", html.len());
        let json = between(&html, "type=\"application/json\">", "</script>");
        let figures = serde_json::from_str(json).unwrap();
        Page { html, figures }
    }

    /// The names of the quantities that have figures, in order.
    pub fn plotted(&self) -> Vec<&str> {
        let all = self.figures["sampled"]["quantities"].as_array().unwrap();
        Vec::from_iter(all.iter().map(|each| each["name"].as_str().unwrap()))
    }

    /// The first cell of each row of the table.
    pub fn rows(&self) -> Vec<&str> {
        let rows = between(&self.html, "<tbody>", "</tbody>").lines();
        rows.map(|row| between(row, "<td>", "</td>")).collect()
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).unwrap().1.split_once(end).unwrap().0
}

pub fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

pub fn unpacked(list: &Value) -> Vec<f64> {
    let bytes = BASE64_STANDARD
        .decode(list["codes"].as_str().unwrap())
        .unwrap();
    let value = |&pair: &[u8; 2]| match u16::from_le_bytes(pair) {
        u16::MAX => f64::NAN,
        code => {
            let value = number(&list["low"]) + f64::from(code) * number(&list["step"]);
            if list["log"] == true {
                value.exp()
            } else {
                value
            }
        }
    };
    bytes.as_chunks().0.iter().map(value).collect()
}
