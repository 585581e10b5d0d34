//! The command line.

mod check;
mod common;
mod key;
mod offline;
mod replay;
mod run;
mod translate;
mod usage;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use log::LevelFilter;

use self::common::{ConfigOption, Outcome};
use crate::config::{self, Admin, Listen, Source};
use crate::{server, telemetry};

/// A translating proxy that lets any LLM SDK or coding agent reach any model.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the proxy
    Serve(Serve),
    /// Run a coding agent or any other program on a model, through a proxy of its own
    Run(run::Run),
    /// Validate the config, and show its providers, routes and where each credential comes from
    Check(check::Check),
    /// Print the upstream body for a request on standard input, or replay a capture, without any network
    Translate(translate::Translate),
    /// Make client keys
    #[command(subcommand)]
    Key(key::Key),
    /// Print spend by key, team, model and day
    Usage(usage::Usage),
    /// Print the JSON Schema of the config file
    Schema,
}

#[derive(Args)]
struct Serve {
    #[command(flatten)]
    config: ConfigOption,
    /// The model that answers for every name that has no route
    #[arg(long, short, value_name = "NAME")]
    model: Option<String>,
    /// Where clients connect [env: TOLMACH_LISTEN] [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<Listen>,
    /// The address of the status page, /metrics, /healthz and /readyz, or "off" [env: TOLMACH_ADMIN] [default: 127.0.0.1:9090]
    #[arg(long, value_name = "ADDRESS")]
    admin: Option<Admin>,
}

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    telemetry::init_logging(if matches!(command, Command::Serve(_)) { LevelFilter::Info } else { LevelFilter::Error });
    pingora_core::tls::install_default_crypto_provider();
    let outcome = match command {
        Command::Serve(serve) => serve.run(),
        Command::Run(run) => run.run(),
        Command::Check(check) => check.run(),
        Command::Translate(translate) => translate.run(),
        Command::Key(key) => key.run(),
        Command::Usage(usage) => usage.run(),
        Command::Schema => print_schema(),
    };
    log::logger().flush();
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` has seen all that it wants.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("tolmach: {error}");
        ExitCode::FAILURE
    })
}

impl Serve {
    fn run(self) -> Outcome {
        let listen = self.listen.map(|listen| listen.0);
        let source = Source { listen, admin: self.admin, model: self.model, ..self.config.source() };
        server::serve(source)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn print_schema() -> Outcome {
    writeln!(io::stdout(), "{:#}", config::schema())?;
    Ok(ExitCode::SUCCESS)
}
