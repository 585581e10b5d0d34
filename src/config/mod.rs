//! From the command line, the environment and a TOML file to a validated [`Config`]. It is data: the
//! [`gateway`](crate::gateway) builds the running objects from it.

mod capture;
mod digest;
mod document;
mod environment;
mod error;
pub mod file;
mod inputs;
mod keys;
mod origins;
mod price;
mod secret;
mod settings;
mod source;
mod store;
mod tls;
mod validated;
mod values;

pub use self::capture::{Capture, CaptureWhen};
pub use self::digest::Digest;
pub use self::environment::Environment;
pub use self::error::{ConfigError, Problem, nearest};
pub use self::file::schema;
pub use self::inputs::{Inputs, Stamps, read_text};
pub use self::keys::{BudgetEntry, ClientKey, KeyEntry, Period, check_name};
pub use self::origins::ANY_ORIGIN;
pub use self::price::{Price, Tier};
pub use self::secret::{Secret, SecretSource, TextOrSecret};
pub use self::settings::{AccessLog, Limits, Media, Retry, Shutdown, Timeouts};
pub use self::source::Source;
pub use self::store::StoreLocation;
pub use self::tls::Tls;
pub use self::validated::Config;
pub use self::values::{AddressRange, Admin, Listen};
