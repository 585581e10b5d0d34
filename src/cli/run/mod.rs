//! `tolmach run`: one program, with a proxy of its own for as long as it lives.

mod child;
mod programs;

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::path::PathBuf;

use tolmach_filters::Protocol;

use super::common::{ConfigOption, Outcome};
use crate::config::{CaptureWhen, Secret, Source};
use crate::gateway::Snapshot;
use crate::server::Embedded;
use programs::Access;

#[derive(clap::Args)]
pub struct Run {
    /// The model that the program uses, and that answers for every name without a route
    #[arg(long, short, value_name = "NAME")]
    model: String,
    /// A model that searches the web for the program, if its own model cannot
    #[arg(long, value_name = "MODEL")]
    search: Option<String>,
    /// Keep failed requests, with their prompts, in this directory
    #[arg(long, value_name = "DIRECTORY")]
    capture: Option<PathBuf>,
    /// Which requests to capture [default: errors]
    #[arg(long, value_name = "WHEN", requires = "capture", ignore_case = true)]
    capture_when: Option<CaptureWhen>,
    #[command(flatten)]
    config: ConfigOption,
    /// claude, codex, gemini, opencode or any other program, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self) -> Outcome {
        let (program, arguments) = self.command.split_first().ok_or("name a program to run")?;
        let key = one_time_key()?;
        let source = Source {
            listen: Some((Ipv4Addr::LOCALHOST, 0).into()),
            model: Some(self.model.clone()),
            search: self.search,
            client_key: Some(Secret::new(&key)),
            capture: self.capture,
            capture_when: self.capture_when,
            ..self.config.source()
        };
        let snapshot = Snapshot::load(&source)?;
        let route = snapshot.router.resolve(&self.model, Protocol::Chat)?;
        if route.iter().all(|destination| !destination.provider.has_credential()) {
            let (name, source) = (route[0].provider.name(), route[0].provider.credential_source());
            return Err(format!("the credentials of provider `{name}` are {source}").into());
        }
        // A conversation has to fit whichever target it falls back to.
        let models = || route.iter().map(|destination| destination.target.model());
        let context_window = models().map(|model| model.context_window).min().ok_or("the route has no target")?;
        let max_output = models().filter_map(|model| model.max_output).min();

        // These come now, since the terminal will belong to the program.
        for warning in &snapshot.config.warnings {
            let _ = writeln!(io::stderr(), "tolmach: warning: {warning}");
        }
        let capture = snapshot.config.capture.clone();
        let proxy = Embedded::start(snapshot)?;
        let access =
            Access { url: format!("http://{}", proxy.address()), key, model: self.model, context_window, max_output };
        let outcome = child::supervise(&mut access.command(program, arguments)?);
        let (totals, captures) = proxy.stop();

        let (mut report, code) = match outcome {
            Ok(status) => (format!("{} has ended\n{totals}", program.display()), child::exit_code(status)),
            Err(error) => (format!("cannot run {}: {error}", program.display()), child::failure_code(&error)),
        };
        if let Some(capture) = capture {
            report += &format!("\ncaptures written to {}: {}", capture.path.display(), captures.written);
            report.extend(captures.failure.map(|why| format!("; lost: {} ({why})", captures.lost)));
        }
        // The terminal may be gone by now, which must not change the exit status.
        let _ = writeln!(io::stderr(), "tolmach: {report}");
        Ok(code)
    }
}

fn one_time_key() -> Result<String, getrandom::Error> {
    let mut random = [0; 24];
    getrandom::fill(&mut random)?;
    Ok(format!("tolmach-{}", hex::encode(random)))
}
