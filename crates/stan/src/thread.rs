//! The thread that compiles. The stages recurse, so it has a stack that holds whatever the limits
//! let through.

use crate::check::tree::Program;
use crate::limits;
use manychain_base::{Error, Result};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

thread_local! {
    static IS_DEEP: Cell<bool> = const { Cell::new(false) };
    /// The last program that this thread checked, with its text.
    static CHECKED: RefCell<Option<(String, Rc<Program>)>> = const { RefCell::new(None) };
}

/// Starts a thread that compiles by itself, and parses and checks a program once for all the data
/// sets that follow. From any other, each compilation starts a thread.
pub fn spawn_compiler(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let work = || {
        IS_DEEP.set(true);
        work();
    };
    builder().spawn(work).map(drop)
}

fn builder() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(limits::STACK_BYTES)
}

pub fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if IS_DEEP.get() {
        return work();
    }
    std::thread::scope(|scope| {
        let compiler = (builder().spawn_scoped(scope, work))
            .map_err(|cause| Error::Device(format!("cannot start the Stan compiler: {cause}")))?;
        (compiler.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The typed tree of a text, which depends on nothing else.
pub fn checked(text: &str, check: impl FnOnce() -> Result<Program>) -> Result<Rc<Program>> {
    CHECKED.with_borrow_mut(|last| match last {
        Some((known, program)) if known == text => Ok(program.clone()),
        _ => Ok(last.insert((text.to_owned(), check()?.into())).1.clone()),
    })
}
