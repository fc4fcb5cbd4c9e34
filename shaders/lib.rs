//! The text of each `.wgsl` file in this folder, under its name in capitals: `hmc.wgsl` is `HMC`.

include!(concat!(env!("OUT_DIR"), "/shaders.rs"));
