//! Lists the shaders for `lib.rs`.

use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=.");
    let mut items = Vec::new();
    for entry in fs::read_dir(".")? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        if let Some(name) = file.strip_suffix(".wgsl").map(str::to_uppercase) {
            let text = format!(r#"include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/{file}"))"#);
            items.push(format!("pub static {name}: &str = {text};\n"));
        }
    }
    items.sort();
    let path = Path::new(&env::var("OUT_DIR")?).join("shaders.rs");
    Ok(fs::write(path, items.concat())?)
}
