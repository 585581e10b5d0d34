//! Requests captured from real clients.

use std::fs;

use serde_json::{Value, json};
use tolmach_testkit::{Answer, Form, Protocol};

use crate::meter::Job;
use crate::workloads::{Row, Workload, prose};

/// Headers that belong to the captured connection.
const SKIPPED: [&str; 5] = ["host", "content-length", "content-encoding", "transfer-encoding", "connection"];

pub fn workload(folder: &str) -> Workload {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{folder}: {error}"));
    let mut files = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.sort();
    assert!(!files.is_empty(), "{folder} has no JSON files");

    let rows = files.iter().map(|file| -> Row {
        let capture: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        (file.file_stem().unwrap().display().to_string(), Box::new(move |form| job(&capture, form)))
    });
    // Some clients ask for structured output.
    let answer = Answer::saying([json!({"note": prose(800)}).to_string()]);
    Workload { title: "Captured requests", rows: rows.collect(), has_like_rows: false, answer }
}

fn job(capture: &Value, form: Form) -> Job {
    let (path, mut body) = (capture["path"].as_str().expect("a capture has a path"), capture["body"].clone());
    let protocol =
        Protocol::ALL.into_iter().find(|protocol| path.contains(protocol.name())).unwrap_or(Protocol::Gemini);
    if protocol != Protocol::Gemini {
        body["model"] = form.route().into();
    }
    let ask = protocol.ask(form.route()).streaming(body["stream"] == true || path.contains(":stream"));
    let mut request = ask.request().body(body.to_string());
    for (name, value) in capture["headers"].as_object().into_iter().flatten() {
        if !SKIPPED.contains(&name.to_lowercase().as_str()) {
            request = request.header(name, value.as_str().unwrap());
        }
    }
    Job { form, ask, request }
}
