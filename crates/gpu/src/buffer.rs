//! Typed storage buffers, within the device's limits.

use super::{Gpu, Region};
use bytemuck::Pod;
use manychain_base::ensemble::BLOCK;
use manychain_base::{Error, Result};
use std::marker::PhantomData;
use std::ops::Range;
use wgpu::BufferUsages;

/// A binding cannot be empty, and must hold at least one element of the shader's array.
const MIN_BYTES: u64 = 64;

/// An array on the device. `T` is made of 32-bit words. A [`Job`](super::Job) reads and
/// writes it.
pub struct Buffer<T> {
    raw: Region,
    len: usize,
    element: PhantomData<T>,
}

impl<T> Buffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The buffer as [`Kernel::bind`](super::Kernel::bind) takes it.
    pub fn raw(&self) -> &Region {
        &self.raw
    }

    /// Where some elements lie on the device.
    pub(super) fn place(&self, elements: Range<usize>) -> (&wgpu::Buffer, Range<u64>) {
        let byte = |element: usize| self.raw.bytes.start + (element * size_of::<T>()) as u64;
        (&self.raw.buffer, byte(elements.start)..byte(elements.end))
    }
}

impl Gpu {
    /// The most bytes that one buffer may hold. Shaders address them with 32 bits.
    pub fn buffer_limit(&self) -> usize {
        let bound = self.limits.max_storage_buffer_binding_size;
        bound.min(self.limits.max_buffer_size).min(u32::MAX.into()) as usize
    }

    /// A zeroed buffer with `each` elements for every chain. `what` names it in errors.
    pub fn per_chain<T: Pod>(&self, what: &str, each: usize, chains: usize) -> Result<Buffer<T>> {
        self.check_fit(what, each.saturating_mul(size_of::<T>()), chains)?;
        self.zeroed(what, each * chains)
    }

    /// Refuses more chains than one buffer can give `bytes_each` to, and says how many would fit.
    pub fn check_fit(&self, what: &str, bytes_each: usize, chains: usize) -> Result<()> {
        let limit = self.buffer_limit();
        if bytes_each.saturating_mul(chains) > limit {
            return Err(Error::TooLarge(format!(
                "{chains} chains do not fit on {}: each needs {bytes_each} bytes for {what}, and \
                 the limit for one buffer is {} MiB. At most {} chains would fit",
                self.name(),
                limit >> 20,
                limit / bytes_each / BLOCK * BLOCK,
            )));
        }
        Ok(())
    }

    /// A buffer that holds `values`.
    pub fn upload<T: Pod>(&self, what: &str, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.zeroed(what, values.len())?;
        self.write(&buffer, 0, values)?;
        Ok(buffer)
    }

    /// A zeroed buffer whose size does not follow the number of chains.
    pub fn zeroed<T: Pod>(&self, what: &str, len: usize) -> Result<Buffer<T>> {
        const { assert!(size_of::<T>().is_multiple_of(4)) };
        let bytes = len.saturating_mul(size_of::<T>());
        if bytes > self.buffer_limit() {
            return Err(Error::TooLarge(format!(
                "{} MiB are needed for {what}, and the limit for one buffer on {} is {} MiB. \
                 Use --backend cpu",
                bytes.div_ceil(1 << 20),
                self.name(),
                self.buffer_limit() >> 20,
            )));
        }
        Ok(Buffer {
            raw: self.region(what, (bytes as u64).max(MIN_BYTES))?,
            len,
            element: PhantomData,
        })
    }

    fn region(&self, what: &str, bytes: u64) -> Result<Region> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let allocate = |bytes| self.allocate(what, bytes, usage);
        let Some(member) = &self.member else {
            return allocate(bytes).map(Region::whole);
        };
        let (region, is_used) =
            member.lease(what, [bytes, self.buffer_limit() as u64], allocate)?;
        if is_used {
            self.write_bytes(&region.buffer, region.bytes.start, &vec![0; bytes as usize])?;
        }
        Ok(region)
    }

    pub(super) fn allocate(
        &self,
        what: &str,
        size: u64,
        usage: BufferUsages,
    ) -> Result<wgpu::Buffer> {
        self.try_call(|| {
            self.device.create_buffer(&wgpu::BufferDescriptor {
                label: Some(what),
                size,
                usage,
                mapped_at_creation: false,
            })
        })
    }

    pub(super) fn write<T: Pod>(
        &self,
        buffer: &Buffer<T>,
        first: usize,
        values: &[T],
    ) -> Result<()> {
        // In a shared page, the bytes beyond are another run's.
        if first + values.len() > buffer.len {
            return Err(self.failure("a write runs past the end of its buffer"));
        }
        let (page, bytes) = buffer.place(first..first + values.len());
        self.write_bytes(page, bytes.start, bytemuck::cast_slice(values))
    }

    /// Copies part of a buffer to the host, after all that has been submitted.
    pub(super) fn download<T: Pod>(
        &self,
        buffer: &Buffer<T>,
        part: Range<usize>,
    ) -> Result<Vec<T>> {
        let copies = self.start_copies(&[buffer.place(part)])?;
        Ok(bytemuck::pod_collect_to_vec(&self.copied(&copies)?[0]))
    }
}
