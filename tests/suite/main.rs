//! The integration tests, in one binary so that wgpu is linked once.
//!
//! A test names what it needs. Where that is absent the test is reported as ignored, unless
//! `MANYCHAIN_REQUIRE_ALL` is set: then it fails.

mod harness;

fn main() {
    harness::run([].into_iter());
}
