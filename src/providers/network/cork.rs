//! Joins an upstream request's header and body into one packet.
//!
//! Pingora flushes the header by itself, and the second packet costs about a tenth of a small request's CPU time.

use std::os::fd::RawFd;

/// Holds back what is written to the socket until the current task next waits.
#[cfg(target_os = "linux")]
pub fn cork_for_this_turn(socket: RawFd) {
    set(socket, 1);
    // Should the socket have closed by then, this clears a flag that nothing else sets for longer.
    tokio::spawn(async move { set(socket, 0) });
}

#[cfg(not(target_os = "linux"))]
pub fn cork_for_this_turn(_: RawFd) {}

#[cfg(target_os = "linux")]
fn set(socket: RawFd, corked: libc::c_int) {
    let length = size_of_val(&corked) as libc::socklen_t;
    // SAFETY: the pointer is valid for `length` bytes, and a stale descriptor fails, or uncorks another socket early.
    unsafe { libc::setsockopt(socket, libc::IPPROTO_TCP, libc::TCP_CORK, (&raw const corked).cast(), length) };
}
