//! From the command line, the environment and a TOML file to a validated [`Config`]. It is data: the
//! [`gateway`](crate::gateway) builds the running objects from it.

mod capture;
mod digest;
mod document;
mod environment;
mod error;
mod expiry;
pub mod file;
mod inputs;
mod issuers;
mod keys;
mod keys_file;
mod origins;
mod price;
mod quota;
mod search;
mod secret;
mod settings;
mod source;
mod store;
mod tls;
mod validated;
mod values;
mod wording;

pub use self::capture::{Capture, CaptureWhen};
pub use self::digest::Digest;
pub use self::environment::Environment;
pub use self::error::{ConfigError, Problem, nearest};
pub use self::expiry::Expiry;
pub use self::file::schema;
pub use self::inputs::{Inputs, Stamps, read_text};
pub use self::issuers::IssuerEntry;
pub use self::keys::{ClientKey, KeyEntry, check_name};
pub use self::origins::ANY_ORIGIN;
pub use self::price::{Price, Tier};
pub use self::quota::{BudgetEntry, Period, Quota};
pub use self::search::Search;
pub use self::secret::{Secret, SecretSource, TextOrSecret};
pub use self::settings::{AccessLog, Limits, LogErrors, Media, Retry, Shutdown, Timeouts};
pub use self::source::Source;
pub use self::store::StoreLocation;
pub use self::tls::Tls;
pub use self::validated::Config;
pub use self::values::{AddressRange, Admin, Listen};
