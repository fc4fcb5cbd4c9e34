//! A compiled shader, and the bindings that its source declares.

use crate::cache::Cache;
use crate::uniform::{self, Field};
use std::sync::Mutex;
use wgpu::BufferBindingType;
use wgpu::naga::{self, AddressSpace, StorageAccess, TypeInner};

pub struct Shader {
    /// Each pipeline is made at its first dispatch.
    pub entries: Vec<(String, Mutex<Option<wgpu::ComputePipeline>>)>,
    pub module: wgpu::ShaderModule,
    pub layout: wgpu::PipelineLayout,
    pub cache: Option<Cache>,
    pub slots: Vec<Slot>,
    /// Group 0 is the kernel's own, and group 1 is for the completion check.
    pub layouts: [wgpu::BindGroupLayout; 2],
}

/// A buffer that the source declares.
pub struct Slot {
    pub name: String,
    pub group: u32,
    pub binding: u32,
    pub kind: BufferBindingType,
    pub bytes: usize,
    /// The bytes of an element, if it is an array.
    pub stride: Option<u64>,
    pub fields: Vec<Field>,
}

impl Slot {
    /// Whether this is the uniform that each dispatch sets anew.
    pub fn is_arguments(&self) -> bool {
        (self.group, self.binding) == (0, 0)
    }
}

pub fn slots(module: &naga::Module) -> Vec<Slot> {
    let slot = |variable: &naga::GlobalVariable| {
        let (place, inner) = (variable.binding?, &module.types[variable.ty].inner);
        Some(Slot {
            name: variable.name.clone()?,
            group: place.group,
            binding: place.binding,
            kind: match variable.space {
                AddressSpace::Storage { access } => BufferBindingType::Storage {
                    read_only: !access.contains(StorageAccess::STORE),
                },
                _ => BufferBindingType::Uniform,
            },
            stride: match *inner {
                TypeInner::Array { stride, .. } => Some(stride.into()),
                _ => None,
            },
            fields: uniform::declared(module, variable.ty),
            bytes: inner.size(module.to_ctx()) as usize,
        })
    };
    let variables = module.global_variables.iter();
    variables.filter_map(|(_, global)| slot(global)).collect()
}
