//! One test or more for each fault that users of other gateways have met, through the public API.

mod bad_input;
mod bedrock_clients;
mod bedrock_options;
mod caching;
mod content;
mod errors;
mod fidelity_table;
mod fields;
mod golden;
mod histories;
mod library;
mod loose_replies;
mod odd_servers;
mod provider_errors;
mod provider_rules;
mod reasoning;
mod reasons;
mod repairs;
mod replies;
mod schemas;
mod searches;
mod side_routes;
mod streams;
mod support;
mod tool_calls;
mod whole_replies;
