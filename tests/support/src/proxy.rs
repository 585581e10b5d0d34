//! The binary as a child process: an empty environment, a fresh home, free ports and a captured log.

use std::ffi::OsString;
use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Ask, Connection, Metrics, Outcome, Received, Receiving, Request, StandIn};
use crate::{aws_secret_of, eventually, tls, until};

/// The key of every provider that takes one. The binary finds it in `PROVIDER_KEY`.
pub const API_KEY: &str = "provider-key-7f3a9c";
pub const AWS_KEY_ID: &str = "AKIDEXAMPLE";

const CONFIG_FILE: &str = "tolmach.toml";
const LOG_FILE: &str = "tolmach.log";
/// Where an instrumented binary writes its counts, which it does only if it exits by itself.
const PROFILE_FILE: &str = "LLVM_PROFILE_FILE";

/// A loopback address that nothing listens on. Its port is below the range that the kernel hands out, so no other
/// test's connection can take it before the binary does.
pub fn free_address() -> SocketAddr {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(fastrand::u16(10_000..30_000)));
    std::iter::repeat_with(|| SocketAddr::from(([127, 0, 0, 1], NEXT.fetch_add(1, Ordering::Relaxed))))
        .find(|address| TcpListener::bind(address).is_ok())
        .expect("the supply of ports is endless")
}

/// How to start the binary.
pub struct Launch {
    /// The binary, after any program that it runs under.
    program: Vec<OsString>,
    home: TempDir,
    environment: Vec<(String, Option<String>)>,
    arguments: Vec<String>,
    settings: String,
    providers: String,
    address: SocketAddr,
    admin: SocketAddr,
}

impl Launch {
    /// With fake AWS and provider keys, and trusting the stand-in's certificate authority alone.
    pub fn new(binary: impl AsRef<Path>) -> Self {
        let binary = binary.as_ref();
        let launch = Self {
            program: vec![binary.canonicalize().unwrap_or_else(|error| panic!("{}: {error}", binary.display())).into()],
            home: tempfile::tempdir().unwrap(),
            environment: Vec::new(),
            arguments: Vec::new(),
            settings: String::new(),
            providers: String::new(),
            address: free_address(),
            admin: free_address(),
        };
        let (home, authority) = (launch.path(""), launch.path("authority.pem"));
        launch
            .file("authority.pem", tls::authority_pem())
            .env("HOME", home)
            .env("SSL_CERT_FILE", authority)
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("AWS_ACCESS_KEY_ID", AWS_KEY_ID)
            .env("AWS_SECRET_ACCESS_KEY", aws_secret_of(AWS_KEY_ID))
            .env("PROVIDER_KEY", API_KEY)
    }

    /// Appends TOML to the config. Give top-level keys before any table.
    pub fn config(mut self, toml: impl AsRef<str>) -> Self {
        self.settings += &format!("{}\n", toml.as_ref());
        self
    }

    /// Adds a provider and a route (`Form::route`) for each upstream form.
    pub fn upstream(mut self, stand_in: &StandIn) -> Self {
        self.providers += &(stand_in.providers("") + &StandIn::routes("", &[""]));
        self
    }

    /// As `upstream`, with each route falling back to a provider named `…-spare` on the second stand-in.
    pub fn upstreams(mut self, first: &StandIn, spare: &StandIn) -> Self {
        self.providers += &(first.providers("") + &spare.providers("-spare") + &StandIn::routes("", &["", "-spare"]));
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.environment.push((name.to_owned(), Some(value.into())));
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.environment.push((name.to_owned(), None));
        self
    }

    /// Adds arguments to `tolmach serve`.
    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(|argument| argument.to_string()));
        self
    }

    /// Runs the binary under a program that replaces itself with it, such as `taskset`.
    pub fn under(mut self, wrapper: &[&str]) -> Self {
        self.program.splice(..0, wrapper.iter().map(OsString::from));
        self
    }

    /// Writes a file into the home, which is also the working directory.
    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(name, content);
        self
    }

    /// The absolute path of a file in the home.
    pub fn path(&self, name: &str) -> String {
        self.home.path().join(name).display().to_string()
    }

    /// The binary in this environment, with no arguments. The config is in `tolmach.toml`.
    pub fn command(&self) -> Command {
        self.write_config();
        let mut command = Command::new(&self.program[0]);
        command.args(&self.program[1..]).env_clear().current_dir(self.home.path()).stdin(Stdio::null());
        command.envs(std::env::var_os(PROFILE_FILE).map(|path| (PROFILE_FILE, path)));
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// Runs a command that ends by itself, with `input` on its standard input.
    pub async fn run(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Output {
        self.write("stdin", input);
        let mut command = tokio::process::Command::from(self.command());
        command.args(arguments).stdin(File::open(self.path("stdin")).unwrap()).kill_on_drop(true);
        tokio::time::timeout(crate::PATIENCE, command.output()).await.expect("the command should end").unwrap()
    }

    /// Starts `tolmach serve` and waits until it is ready.
    pub async fn start(self) -> Proxy {
        let log = File::options().create(true).append(true).open(self.path(LOG_FILE)).unwrap();
        let mut command = self.command();
        command.args(["serve", "--config", CONFIG_FILE]).args(&self.arguments);
        let child = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let mut proxy = Proxy { address: self.address, admin: self.admin, child, launch: Some(self) };
        until("the proxy to listen", async || {
            assert!(proxy.is_running(), "the proxy stopped at start-up");
            Connection::open(proxy.address).await.is_ok() && proxy.is_ready().await
        })
        .await;
        proxy
    }

    fn write_config(&self) {
        let Self { address, admin, settings, providers, .. } = self;
        self.write(CONFIG_FILE, format!("listen = \"{address}\"\nadmin = \"{admin}\"\n{settings}{providers}"));
    }

    /// By renaming, so that a running proxy never reads half a file.
    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let (draft, path) = (self.path("draft"), self.home.path().join(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).unwrap();
        fs::rename(draft, path).unwrap();
    }
}

/// A running `tolmach serve`. Dropping it kills the process, and shows the end of its log if the test has failed.
pub struct Proxy {
    pub address: SocketAddr,
    pub admin: SocketAddr,
    child: Child,
    launch: Option<Launch>,
}

impl Proxy {
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub async fn connect(&self) -> Connection {
        Connection::open(self.address).await.unwrap()
    }

    /// Sends a request on a connection of its own, and reads all of the reply.
    pub async fn send(&self, request: impl Into<Request>) -> Received {
        self.open(request).await.finish().await
    }

    /// Sends a request on a connection of its own, and returns once the reply's header has come.
    pub async fn open(&self, request: impl Into<Request>) -> Receiving {
        self.connect().await.into_receiving(request.into()).await
    }

    /// Sends a request and reads the reply as its client would.
    pub async fn ask(&self, ask: &Ask) -> Outcome {
        ask.read(&self.send(ask).await)
    }

    pub async fn admin_get(&self, path: &str) -> Received {
        Connection::open(self.admin).await.unwrap().send(Request::get(path)).await.unwrap()
    }

    pub async fn is_ready(&self) -> bool {
        let Ok(mut admin) = Connection::open(self.admin).await else { return false };
        admin.send(Request::get("/readyz")).await.is_ok_and(|reply| reply.status == 200)
    }

    pub async fn metrics(&self) -> Metrics {
        Metrics::parse(&self.admin_get("/metrics").await.text())
    }

    /// The metrics once `requests` requests have been recorded, which happens just after their replies.
    pub async fn metrics_after(&self, requests: usize) -> Metrics {
        eventually("the requests to be counted", async || {
            let is_counted = self.metrics().await.sum("tolmach_requests_total", &[]) >= requests as f64;
            // A second scrape, since the first may have run between two counters of the last request.
            if is_counted { Some(self.metrics().await) } else { None }
        })
        .await
    }

    /// Everything written to standard output and standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path(LOG_FILE)).unwrap()).into_owned()
    }

    /// Waits for a log line that holds `text`.
    pub async fn logged(&self, text: &str) -> String {
        let line = async || self.log().lines().find(|line| line.contains(text)).map(str::to_owned);
        eventually(&format!("a log line with {text:?}"), line).await
    }

    /// The lines of the access log once there are `requests` of them. Needs `access_log = "json"`.
    pub async fn records(&self, requests: usize) -> Vec<Value> {
        eventually("the requests to be logged", async || {
            let log = self.log();
            let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            Some(Vec::from_iter(lines.filter(|line| line["outcome"].is_string()))).filter(|all| all.len() >= requests)
        })
        .await
    }

    pub fn path(&self, name: &str) -> String {
        self.launch().path(name)
    }

    /// Replaces a file in the home.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        self.launch().write(name, content);
    }

    /// Rewrites the config file, with `toml` in place of everything given to `Launch::config`.
    pub fn reconfigure(&mut self, toml: impl AsRef<str>) {
        let launch = self.launch.as_mut().unwrap();
        launch.settings = format!("{}\n", toml.as_ref());
        launch.write_config();
    }

    /// Sends the signal of this name: `TERM`, `INT`, `HUP`.
    pub fn signal(&self, name: &str) {
        let script = format!("kill -s {name} {}", self.pid());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub async fn exited(&mut self) -> ExitStatus {
        eventually("the proxy to exit", async || self.child.try_wait().unwrap()).await
    }

    /// Kills the process if it still runs. What is returned starts another in the same home.
    pub fn kill(mut self) -> Launch {
        self.launch.take().unwrap()
    }

    fn launch(&self) -> &Launch {
        self.launch.as_ref().unwrap()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if std::env::var_os(PROFILE_FILE).is_some() && self.is_running() {
            self.signal("TERM");
            let deadline = Instant::now() + Duration::from_secs(5);
            while self.is_running() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() && self.launch.is_some() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("The proxy's log ends:\n{}", lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }
}
