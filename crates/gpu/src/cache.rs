//! Keeps a driver's compiled pipelines between runs, in one file for each shader. wgpu offers this on
//! Vulkan. Metal and DirectX 12 keep such a cache themselves.
//!
//! A cache only saves time, so no failure here is an error.

use sha2::{Digest, Sha256};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Beyond this, the files that were written longest ago go.
const MAX_BYTES: u64 = 256 << 20;
const EXTENSION: &str = "pipelines";

pub struct Cache {
    pub pipelines: wgpu::PipelineCache,
    path: PathBuf,
}

impl Cache {
    pub fn open(
        device: &wgpu::Device,
        info: &wgpu::AdapterInfo,
        folder: &Path,
        source: &str,
    ) -> Option<Cache> {
        device
            .features()
            .contains(wgpu::Features::PIPELINE_CACHE)
            .then_some(())?;
        let digest = Sha256::digest([&wgpu::util::pipeline_cache_key(info)?, source].concat());
        let name = String::from_iter(digest[..16].iter().map(|byte| format!("{byte:02x}")));
        let path = folder.join(name).with_extension(EXTENSION);
        let file = fs::read(&path).unwrap_or_default();
        let intact = file
            .split_at_checked(Sha256::output_size())
            .filter(|(sum, data)| Sha256::digest(data)[..] == **sum);
        let descriptor = wgpu::PipelineCacheDescriptor {
            label: None,
            data: intact.map(|(_, data)| data),
            fallback: true,
        };
        // SAFETY: the checksum shows that the data is what `get_data` returned. wgpu refuses that of
        // another driver.
        let pipelines = unsafe { device.create_pipeline_cache(&descriptor) };
        Some(Cache { pipelines, path })
    }

    pub fn save(&self) {
        if let (Some(data), Some(folder)) = (self.pipelines.get_data(), self.path.parent()) {
            self.write(folder, &data).and_then(|()| trim(folder)).ok();
        }
    }

    fn write(&self, folder: &Path, data: &[u8]) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&[&Sha256::digest(data), data].concat())?;
        file.persist(&self.path)?;
        Ok(())
    }
}

fn trim(folder: &Path) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|end| end == EXTENSION) {
            let facts = path.metadata()?;
            files.push((facts.modified()?, facts.len(), path));
        }
    }
    files.sort();
    let mut bytes: u64 = files.iter().map(|(_, bytes, _)| bytes).sum();
    for (_, own, path) in &files {
        if bytes > MAX_BYTES {
            fs::remove_file(path)?;
            bytes -= own;
        }
    }
    Ok(())
}
