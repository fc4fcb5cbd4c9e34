//! The `manychain` program.

fn main() -> std::process::ExitCode {
    // SAFETY: no other thread has started.
    unsafe { manychain::gpu::quiet_drivers() };
    manychain::cli::main()
}
