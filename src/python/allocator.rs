//! The extension's allocator. With the system's, a sixth of a small fit's time goes to allocation
//! once a process holds many results.

use mimalloc::{MiMalloc, option_set, sys};

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// Call it before the first allocation.
pub fn configure() {
    // In KiB. The default of 1 GiB would count against `ulimit -v`.
    option_set(sys::mi_option_arena_reserve, 64 << 10);
    // Huge pages would give each thread megabytes that it may never use.
    option_set(sys::mi_option_allow_thp, 0);
}
