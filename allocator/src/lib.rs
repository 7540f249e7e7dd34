//! Makes mimalloc the allocator of any program that links this crate.
//!
//! The code behind every allocation is compiled in the crate that names the allocator. A release
//! build leaves the executable's own crate unoptimised, so it is named here.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Returns to the system the pages that this thread has allocated and that are free again. On its
/// own, mimalloc does so only while it is busy, so a quiet server would stay at its peak.
pub fn release_free_memory() {
    mimalloc::collect(true);
}
