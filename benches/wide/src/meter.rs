//! Measures the proxy's CPU time for one request, by sending it many times.

use std::cell::Cell;
use std::time::Duration;

use tolmach_testkit::*;

const CONNECTIONS: usize = 4;

#[derive(Clone)]
pub struct Bench {
    pub binary: String,
    pub only: String,
    /// How much of the proxy's CPU time goes into one figure.
    pub cpu: Duration,
    pub seed: u64,
}

#[derive(Clone, Copy)]
pub struct Cost {
    /// CPU time for one request.
    pub micros: f64,
    /// Bytes of bodies read and written for one request, on both sides.
    pub bytes: f64,
}

impl Cost {
    pub fn nanos_per_byte(self) -> f64 {
        self.micros * 1000.0 / self.bytes
    }
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:>9.0} µs {:>6.2}", self.micros, self.nanos_per_byte())
    }
}

impl Bench {
    pub fn launch(&self) -> Launch {
        Launch::new(&self.binary)
    }

    /// Prints a section's title, unless the section is left out.
    pub fn begins(&self, title: &str) -> bool {
        let is_wanted = title.to_lowercase().contains(&self.only);
        if is_wanted {
            println!("\n{title}");
        }
        is_wanted
    }

    /// The first reply must be `answer`, to the client that `ask` describes.
    pub async fn generation(
        &self,
        proxy: &Proxy,
        upstream: &StandIn,
        job: &Job,
        answer: &Answer,
    ) -> Result<Cost, String> {
        upstream.always(prepared(job.form, answer, job.ask.stream));
        let is_right = |reply: &Received| {
            let outcome = job.ask.read(reply);
            let call = answer.call.as_ref().map(Call::input);
            outcome.is_answer(answer)
                && outcome.reasoning == answer.reasoning.concat()
                && outcome.arguments.parse().ok() == call
        };
        self.measure(proxy, upstream, &job.request, is_right).await
    }

    /// Microseconds on `clock` for one `step`, which checks its own outcome.
    pub async fn repeat(
        &self,
        clock: impl Fn() -> Duration,
        mut step: impl AsyncFnMut() -> Result<(), String>,
    ) -> Result<f64, String> {
        let (before, mut count) = (clock(), 0.0);
        while count == 0.0 || clock() - before < self.cpu {
            step().await?;
            count += 1.0;
        }
        Ok((clock() - before).as_secs_f64() * 1e6 / count)
    }

    /// Microseconds of CPU for a command, which must print `expected`.
    pub async fn command(
        &self,
        launch: &Launch,
        arguments: &[&str],
        input: &[u8],
        expected: &str,
    ) -> Result<f64, String> {
        let run = async || {
            let output = launch.run(arguments, input).await;
            let [printed, complaint] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
            match output.status.success() && printed.contains(expected) {
                true => Ok(()),
                false => Err(format!("{}: {complaint:.300} {printed:.300}", output.status)),
            }
        };
        self.repeat(|| Resources(std::process::id()).children_cpu(), run).await
    }

    /// The first reply is read in full. Reading all would starve the proxy, so the rest must only match its length.
    pub async fn measure(
        &self,
        proxy: &Proxy,
        upstream: &StandIn,
        request: &Request,
        is_right: impl Fn(&Received) -> bool,
    ) -> Result<Cost, String> {
        let first = proxy.send(request).await;
        if first.status != 200 || !is_right(&first) {
            return Err(format!("{} {:.300}", first.status, first.text()));
        }
        let process = Resources(proxy.pid());
        let (cpu_before, bytes_before, count) = (process.cpu(), upstream.bytes(), Cell::new(0));
        let client = async |_| {
            let mut connection = proxy.connect().await;
            // Reading `/proc` costs more than a small request.
            let batch = (200_000 / (request.body.len() + first.body.len())).clamp(1, 50);
            while count.get() == 0 || process.cpu() - cpu_before < self.cpu {
                for _ in 0..batch {
                    let reply = connection.send(request).await.map_err(|error| error.to_string())?;
                    if reply.status != 200 || reply.body.len() != first.body.len() {
                        return Err(format!("a later reply differs: {} {:.300}", reply.status, reply.text()));
                    }
                    count.set(count.get() + 1);
                }
            }
            Ok(())
        };
        let connections = if request.body.len() > 5_000_000 { 1 } else { CONNECTIONS };
        join_all((0..connections).map(client)).await.into_iter().collect::<Result<(), _>>()?;

        let count = f64::from(count.get());
        Ok(Cost {
            micros: (process.cpu() - cpu_before).as_secs_f64() * 1e6 / count,
            bytes: (upstream.bytes() - bytes_before) as f64 / count + (request.body.len() + first.body.len()) as f64,
        })
    }
}

/// A request for a generation, and where it goes.
pub struct Job {
    pub form: Form,
    /// Says how to read the reply.
    pub ask: Ask,
    pub request: Request,
}

impl Job {
    pub fn new(form: Form, ask: Ask) -> Self {
        Self { form, request: ask.request(), ask }
    }

    pub fn by(self, key: &str) -> Self {
        Self { request: self.request.bearer(key), ..self }
    }
}

/// The reply's bytes, made once and sent in one write.
pub fn prepared(form: Form, answer: &Answer, stream: bool) -> Reply {
    if stream {
        Reply::stream([Step::Send(form.frames(answer).concat().into())])
    } else {
        Reply::whole(200, form.whole(answer))
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
