//! How busy one target is.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

/// The routing queue keeps these counts. A destination only holds on to them, so that a request to a target with no
/// limit needs no lock and no look-up.
#[derive(Default)]
pub struct Load {
    pub under_way: AtomicUsize,
    /// It has a limit, so the queue must hear of each request that begins or ends there.
    pub is_limited: AtomicBool,
    /// How often it has been found to throttle while it served nobody.
    pub outages: AtomicU32,
}
