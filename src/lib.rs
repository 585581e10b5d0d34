//! The Tolmach proxy. All translation lives in `tolmach-filters`; this crate moves the bytes.
//!
//! Each module uses only those before it: [`config`], [`accounting`], [`providers`], [`access`], [`routing`],
//! [`attempts`], [`recall`], [`telemetry`], [`capture`], [`gateway`], [`proxy`], [`server`], [`cli`].
//! `docs/architecture.md` follows a request through them.

pub mod access;
pub mod accounting;
pub mod attempts;
pub mod capture;
pub mod cli;
pub mod config;
pub mod gateway;
pub mod providers;
pub mod proxy;
pub mod recall;
pub mod routing;
pub mod server;
pub mod telemetry;
