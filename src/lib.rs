//! The Tolmach proxy. All translation lives in `tolmach-filters`; this crate moves the bytes.
//!
//! [`cli`] loads a [`config`] and starts the [`server`]. A request then passes through [`proxy`], which asks
//! [`access`] whether it may go on, [`routing`] where to, and [`providers`] how to get there, and which ends by
//! telling [`telemetry`]. [`cost`] prices it, [`quota`] holds it to its key's limits, and [`store`] keeps the spend.

pub mod access;
pub mod cli;
pub mod config;
pub mod cost;
pub mod providers;
pub mod proxy;
pub mod quota;
pub mod recall;
pub mod routing;
pub mod server;
pub mod store;
pub mod telemetry;
