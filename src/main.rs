//! The `manychain` program.

// The Python extension brings its own.
#[cfg(not(feature = "python"))]
#[global_allocator]
static ALLOCATOR: manychain_host::run::Allocator = manychain_host::run::Allocator;

fn main() -> std::process::ExitCode {
    // SAFETY: no other thread has started.
    unsafe { manychain_gpu::quiet_drivers() };
    manychain::cli::run(std::env::args_os()).into()
}
