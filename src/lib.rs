//! The Tolmach proxy. All translation lives in `tolmach-filters`; this crate moves the bytes.
//!
//! [`cli`] loads a [`config`] and starts the [`server`]. A request then passes through [`proxy`], which asks
//! [`access`] whether it may go on, [`routing`] where to, and [`providers`] how to get there, and which ends by
//! telling [`telemetry`].

pub mod access;
pub mod cli;
pub mod config;
pub mod providers;
pub mod proxy;
pub mod recall;
pub mod routing;
pub mod server;
pub mod telemetry;
