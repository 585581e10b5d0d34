//! Tests of the real binary, between a client and a stand-in for the providers. One crate, so that it links once.

mod aws_credentials;
mod cli;
mod errors;
mod fault_matrix;
mod google_credentials;
mod lifecycle;
mod limits;
mod media;
mod outbound;
mod pairs;
mod prelude;
mod prometheus;
mod providers;
mod recordings;
mod retries;
mod run;
mod safety;
mod sdk;
mod side_routes;
mod team;
mod telemetry;
mod transport;
mod waiting;
