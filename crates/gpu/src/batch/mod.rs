//! One device for many runs at once, each on a thread of its own.
//!
//! A run is a *member*, and uses its handle as it would any other. Members that compile the same
//! source get the same pipelines. Their buffers are regions of shared `pages`, and in `rounds` their
//! dispatches become one, with the members along z. `source` makes a kernel find its member.

mod pages;
mod rounds;
mod source;

pub use pages::Region;
pub use rounds::{Binding, Dispatch, Parts, Request};
pub use source::{Table, side_by_side};

use crate::pace::Pacer;
use crate::shader::Shader;
use manychain_base::{Error, Result};
use pages::Pages;
use rounds::{Message, serve};
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

/// Beyond so many compiled shaders, those that no member is using are dropped.
const MAX_SHADERS: usize = 256;

/// What a batch has asked of its device so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BatchCounts {
    /// The shaders that were compiled.
    pub shaders: u64,
    /// The dispatches that the members asked for.
    pub queued: u64,
    /// Those that they were merged into.
    pub dispatches: u64,
    /// The submissions that held those.
    pub submissions: u64,
    /// The times that the host has waited for data.
    pub readbacks: u64,
}

/// What the members learn from the thread that submits their work.
pub struct Ledger {
    pub counts: BatchCounts,
    pub pace: Pacer,
}

/// It is locked while its shader compiles.
type ShaderCell = Mutex<Option<Arc<Shader>>>;

pub struct Batch {
    /// Holds a [`Table`] for each dispatch of one submission.
    pub tables: wgpu::Buffer,
    pub ledger: Arc<Mutex<Ledger>>,
    pages: Arc<Pages>,
    shaders: Mutex<HashMap<String, Arc<ShaderCell>>>,
    members: AtomicUsize,
    requests: Sender<Message>,
    server: Option<JoinHandle<()>>,
}

pub struct Member {
    pub batch: Arc<Batch>,
    id: usize,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Batch {
    /// For up to `width` members at once. `round` does some requests, and gives the bytes that
    /// each has read.
    pub fn new(
        width: usize,
        tables: wgpu::Buffer,
        mut round: impl FnMut(&[Request], &Mutex<Ledger>) -> Result<Vec<Parts>> + Send + 'static,
    ) -> Result<Batch> {
        let ledger = Arc::new(Mutex::new(Ledger {
            counts: BatchCounts::default(),
            pace: Pacer::INITIAL,
        }));
        let ((requests, inbox), own) = (channel(), ledger.clone());
        let server = std::thread::Builder::new()
            .spawn(move || serve(&inbox, |requests| round(requests, &own)))
            .map_err(|error| Error::Device(format!("the threads could not start: {error}")))?;
        Ok(Batch {
            tables,
            ledger,
            pages: Arc::new(Pages::new(width)),
            shaders: Mutex::default(),
            members: AtomicUsize::new(0),
            requests,
            server: Some(server),
        })
    }

    pub fn join(self: &Arc<Batch>) -> Member {
        Member {
            batch: self.clone(),
            id: self.members.fetch_add(1, Relaxed),
        }
    }

    /// The shader of this source. One member compiles it, and any others wait for that.
    pub fn shader(
        &self,
        source: &str,
        compile: impl FnOnce() -> Result<Arc<Shader>>,
    ) -> Result<Arc<Shader>> {
        let mut shaders = locked(&self.shaders);
        if shaders.len() > MAX_SHADERS {
            let is_used = |shader: &Arc<Shader>| Arc::strong_count(shader) > 1;
            shaders.retain(|_, slot| {
                Arc::strong_count(slot) > 1 || locked(slot).as_ref().is_some_and(is_used)
            });
        }
        let slot = shaders.entry(source.to_owned()).or_default().clone();
        drop(shaders);
        let mut slot = locked(&slot);
        if let Some(shader) = &*slot {
            return Ok(shader.clone());
        }
        locked(&self.ledger).counts.shaders += 1;
        Ok(slot.insert(compile()?).clone())
    }
}

impl Drop for Batch {
    /// The thread holds the device, which must not be closing while the process ends.
    fn drop(&mut self) {
        self.requests.send(Message::Close).ok();
        self.server.take().map(JoinHandle::join);
    }
}

impl Member {
    /// So many bytes in a page for `what`, and whether they have been used before. `allocate` makes a
    /// page, of at most `limit` bytes.
    pub fn lease(
        &self,
        what: &str,
        [bytes, limit]: [u64; 2],
        allocate: impl FnOnce(u64) -> Result<wgpu::Buffer>,
    ) -> Result<(Region, bool)> {
        (self.batch.pages).lease(self.id, what, [bytes, limit], allocate)
    }

    /// Returns once a round has done the request.
    pub fn ask(&self, request: Request) -> Result<Parts> {
        let (reply, answer) = channel();
        let message = Message::Ask(self.id, request, reply);
        (self.batch.requests.send(message).ok())
            .and_then(|()| answer.recv().ok())
            .unwrap_or_else(|| Err("the thread that submits the GPU's work has ended".to_owned()))
            .map_err(Error::Device)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.batch.requests.send(Message::Leave(self.id)).ok();
    }
}
