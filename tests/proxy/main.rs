//! Tests of the real binary, between a client and a stand-in for the providers. One crate, so that it links once.

mod errors;
mod fault_matrix;
mod lifecycle;
mod limits;
mod pairs;
mod prelude;
mod prometheus;
mod providers;
mod recordings;
mod retries;
mod safety;
mod sdk;
mod side_routes;
mod telemetry;
mod transport;
mod waiting;
