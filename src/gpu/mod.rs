//! Devices, buffers, bounded dispatch and the self-check.

/// An opened device.
pub struct Gpu {
    pub info: wgpu::AdapterInfo,
}
