//! One test or more for each fault that users of other gateways have met, through the public API.

mod bad_input;
mod bedrock_options;
mod caching;
mod content;
mod errors;
mod fidelity_table;
mod fields;
mod library;
mod odd_servers;
mod reasoning;
mod replies;
mod schemas;
mod side_routes;
mod streams;
mod support;
mod tool_calls;
