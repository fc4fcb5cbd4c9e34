//! Compiles WGSL, and reads its bindings from the source so that no layout is written twice.

use super::Gpu;
use super::cache::Cache;
use crate::batch::{Table, locked, side_by_side};
use crate::shader::{Shader, Slot, slots};
use manychain_base::{Error, Result};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use wgpu::{BindGroupLayoutEntry, BindingType, naga};

/// The invocations in a workgroup of chains that do not cooperate.
pub const WORKGROUP: usize = 64;
/// The probe loop of the completion check maps x to x² + 3 this many times: 0, 3, 12, 147.
pub(super) const PROBE_ROUNDS: u32 = 3;
const PROBE_ANSWER: u32 = 147;
/// Set in a chain's completion count once any of its loops was truncated.
pub(super) const TRUNCATED: u32 = 1 << 31;

/// A compiled shader with all its entry points. Cloning it is cheap.
#[derive(Clone)]
pub struct Kernel {
    pub(super) gpu: Gpu,
    pub(super) label: String,
    pub(super) shader: Arc<Shader>,
    clears_workgroup_memory: bool,
}

/// A kernel's source, with what every kernel shares.
pub fn whole_source(source: &str) -> String {
    format!(
        // The caller's source comes first, so that line numbers in errors are its own.
        "{source}\n{}\n{}\nconst WORKGROUP = {WORKGROUP}u;\n\
             const PROBE_ANSWER = {PROBE_ANSWER}u;\nconst TRUNCATED = {TRUNCATED}u;\n",
        manychain_shaders::RNG,
        manychain_shaders::COMPLETION,
    )
}

impl Gpu {
    /// Compiles `source` together with `shaders/rng.wgsl` and `shaders/completion.wgsl`.
    ///
    /// The source declares its buffers in group 0: at binding 0 the uniform that each dispatch
    /// sets, and then up to seven storage buffers. `completion.wgsl` shows an entry point.
    pub fn compile(&self, label: &str, source: &str) -> Result<Kernel> {
        let compile = || self.shader(label, whole_source(source)).map(Arc::new);
        let shader = match &self.member {
            Some(member) => member.batch.shader(source, compile),
            None => compile(),
        };
        Ok(Kernel {
            gpu: self.clone(),
            label: label.to_owned(),
            shader: shader?,
            clears_workgroup_memory: true,
        })
    }

    fn shader(&self, label: &str, mut portable: String) -> Result<Shader> {
        let for_driver = |source: &str| match self.inlines_uniforms() {
            true => source.replace("var<uniform>", "var<storage>"),
            false => source.to_owned(),
        };
        let parse = |source: &str| {
            naga::front::wgsl::parse_str(source)
                .map_err(|error| self.failure(error.emit_to_string_with_path(source, label)))
        };
        let mut source = for_driver(&portable);
        let mut parsed = parse(&source)?;
        let slots = slots(&parsed);
        if self.member.is_some() {
            portable = side_by_side(&portable, &slots, &Table::of(&slots, &self.limits))
                .ok_or_else(|| self.failure(format!("{label} cannot run in a batch")))?;
            source = for_driver(&portable);
            parsed = parse(&source)?;
        }
        if let Some(sources) = &self.sources {
            // It is no error if the receiver has gone.
            sources.send((label.to_owned(), portable)).ok();
        }
        let (layouts, layout, module) = self
            .try_call(|| {
                let layouts = [0, 1].map(|group| self.group_layout(&slots, group));
                let layout =
                    (self.device).create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                        bind_group_layouts: &layouts.each_ref().map(Some),
                        ..Default::default()
                    });
                let descriptor = wgpu::ShaderModuleDescriptor {
                    label: Some(label),
                    source: wgpu::ShaderSource::Wgsl(source.as_str().into()),
                };
                // The counter that wgpu would add to each loop stops drivers from unrolling it.
                let checks = wgpu::ShaderRuntimeChecks {
                    force_loop_bounding: false,
                    ..wgpu::ShaderRuntimeChecks::checked()
                };
                // SAFETY: every loop of our kernels has a bound, which the host counts on too.
                let module =
                    unsafe { (self.device).create_shader_module_trusted(descriptor, checks) };
                (layouts, layout, module)
            })
            .map_err(|error| self.explain(error, &parsed, &source, label))?;
        let cache = self.cache.as_ref().and_then(|folder| {
            let open = || Cache::open(&self.device, &self.info, folder, &source);
            self.try_call(open).ok()?
        });
        Ok(Shader {
            entries: parsed
                .entry_points
                .iter()
                .map(|entry| (entry.name.clone(), Mutex::default()))
                .collect(),
            module,
            layout,
            cache,
            slots,
            layouts,
        })
    }

    /// A handle that also sends the label and the whole WGSL of all that it compiles.
    pub fn sending_sources(&self, sources: Sender<(String, String)>) -> Gpu {
        let mut gpu = self.clone();
        gpu.sources = Some(sources);
        gpu
    }

    /// Whether the driver specialises shaders on their uniforms. Mesa 22's software driver may then
    /// recompile at each dispatch, and keeps every copy until the pipeline is dropped
    /// (`lvp_execute.c`, `update_inline_shader_state`). Storage buffers are exempt. That driver is
    /// recognised by its loop cap.
    fn inlines_uniforms(&self) -> bool {
        self.is_software() && self.loop_cap.is_some()
    }

    /// wgpu says only that a shader is invalid. The validator says where and why.
    fn explain(&self, error: Error, parsed: &naga::Module, source: &str, label: &str) -> Error {
        match naga::valid::Validator::new(Default::default(), naga::valid::Capabilities::all())
            .validate(parsed)
        {
            Err(cause) => self.failure(cause.emit_to_string_with_path(source, label)),
            Ok(_) => error,
        }
    }

    fn group_layout(&self, slots: &[Slot], group: u32) -> wgpu::BindGroupLayout {
        let entries: Vec<BindGroupLayoutEntry> = (slots.iter())
            .filter(|slot| slot.group == group)
            .map(|slot| BindGroupLayoutEntry {
                binding: slot.binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: BindingType::Buffer {
                    ty: slot.kind,
                    has_dynamic_offset: slot.is_arguments(),
                    min_binding_size: None,
                },
                count: None,
            })
            .collect();
        (self.device).create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label: None,
            entries: &entries,
        })
    }
}

impl Kernel {
    /// For a kernel that reads no workgroup memory before it has written it.
    pub fn without_clearing(self) -> Kernel {
        Kernel {
            clears_workgroup_memory: false,
            ..self
        }
    }

    pub(super) fn pipeline(&self, entry: usize) -> Result<wgpu::ComputePipeline> {
        let (shader, (name, slot)) = (&self.shader, &self.shader.entries[entry]);
        let mut slot = locked(slot);
        if let Some(pipeline) = &*slot {
            return Ok(pipeline.clone());
        }
        let pipeline = self.gpu.try_call(|| {
            (self.gpu.device).create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(name),
                layout: Some(&shader.layout),
                module: &shader.module,
                entry_point: Some(name),
                compilation_options: wgpu::PipelineCompilationOptions {
                    zero_initialize_workgroup_memory: self.clears_workgroup_memory,
                    ..Default::default()
                },
                cache: shader.cache.as_ref().map(|cache| &cache.pipelines),
            })
        })?;
        shader.cache.iter().for_each(|cache| cache.save());
        Ok(slot.insert(pipeline).clone())
    }
}
