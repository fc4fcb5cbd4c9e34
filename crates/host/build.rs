//! Packs plotly.js for the report. Compressing it here keeps a page under 5 MB, at no cost to a run.

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::{Compression, write::GzEncoder};
use std::io::Write;
use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    // The crate gives two script elements. The second is MathJax, which the report does not use.
    let elements = plotly::Plot::offline_js_sources();
    let (_, rest) = elements.split_once('>').ok_or("no script begins")?;
    let (script, _) = rest.split_once("</script>").ok_or("no script ends")?;
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(script.as_bytes())?;
    let path = Path::new(&std::env::var("OUT_DIR")?).join("plotly.js.gz.base64");
    Ok(std::fs::write(
        path,
        BASE64_STANDARD.encode(packed.finish()?),
    )?)
}
