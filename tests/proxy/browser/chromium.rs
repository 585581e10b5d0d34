//! A headless Chromium, driven by the DevTools protocol over a pipe.

use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::prelude::*;

pub const DESKTOP: u32 = 1280;
pub const PHONE: u32 = 390;

pub struct Page {
    _chromium: Child,
    commands: ChildStdin,
    messages: BufReader<ChildStdout>,
    last_id: u64,
    session: Option<Value>,
    width: u32,
    _profile: TempDir,
}

impl Page {
    pub async fn open(url: &str) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        // Chromium reads descriptor 3 and writes 4.
        let mut chromium = Command::new("sh")
            .args(["-c", r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"])
            .args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"])
            .args(["--disable-component-update", "--disable-sync", "--no-proxy-server", "--remote-debugging-pipe"])
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let (commands, messages) = (chromium.stdin.take().unwrap(), BufReader::new(chromium.stdout.take().unwrap()));
        let mut page =
            Self { _chromium: chromium, commands, messages, last_id: 0, session: None, width: 0, _profile: profile };
        let target = page.call("Target.createTarget", json!({"url": "about:blank"})).await;
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        page.session = Some(page.call("Target.attachToTarget", attach).await["sessionId"].take());
        page.resize(DESKTOP).await;
        page.go_to(url).await;
        page
    }

    pub async fn go_to(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url})).await;
    }

    pub async fn resize(&mut self, width: u32) {
        self.width = width;
        let device = json!({
            "width": width, "height": 844, "screenWidth": width, "screenHeight": 844,
            "deviceScaleFactor": 1, "mobile": width == PHONE,
        });
        self.call("Emulation.setDeviceMetricsOverride", device).await;
    }

    pub async fn evaluate(&mut self, script: &str) -> Value {
        let options = json!({"expression": script, "returnByValue": true, "awaitPromise": true, "userGesture": true});
        let mut result = self.call("Runtime.evaluate", options).await;
        assert!(result["exceptionDetails"].is_null(), "{result}");
        result["result"]["value"].take()
    }

    /// What a reader sees of the first match, on one line. Empty if it is hidden.
    pub async fn text(&mut self, selector: &str) -> String {
        let script = format!("(it => it?.checkVisibility() ? it.innerText : '')(document.querySelector({selector:?}))");
        Vec::from_iter(self.evaluate(&script).await.as_str().unwrap().split_whitespace()).join(" ")
    }

    /// Waits until the first match shows all of `parts`, and returns its text.
    pub async fn shows(&mut self, selector: &str, parts: &[&str]) -> String {
        let start = std::time::Instant::now();
        loop {
            let text = self.text(selector).await;
            if parts.iter().all(|part| text.contains(part)) {
                return text;
            }
            assert!(start.elapsed() < PATIENCE, "expected {parts:?} in {selector} at {} px: {text:?}", self.width);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// With the mouse, so that it fails on whatever is covered or off the screen.
    pub async fn click(&mut self, selector: &str) {
        let script = format!(
            "(it => {{ it.scrollIntoView({{block: 'center'}}); const box = it.getClientRects()[0];
                return [box.x + box.width / 2, box.y + box.height / 2] }})(document.querySelector({selector:?}))"
        );
        let at = self.evaluate(&script).await;
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": at[0], "y": at[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event).await;
        }
    }

    /// Replaces a field's text.
    pub async fn type_in(&mut self, selector: &str, text: &str) {
        self.evaluate(&format!("(it => {{ it.focus(); it.select() }})(document.querySelector({selector:?}))")).await;
        self.call("Input.insertText", json!({"text": text})).await;
    }

    /// Saves the whole page as `NAME-WIDTH.png` in the directory that `TOLMACH_TEST_SCREENSHOTS` names, if it is set.
    pub async fn screenshot(&mut self, name: &str) {
        let Ok(directory) = std::env::var("TOLMACH_TEST_SCREENSHOTS") else { return };
        let height = self.evaluate("document.documentElement.scrollHeight").await;
        let clip = json!({"x": 0, "y": 0, "width": self.width, "height": height, "scale": 1});
        let image = self.call("Page.captureScreenshot", json!({"clip": clip, "captureBeyondViewport": true})).await;
        let image = BASE64_STANDARD.decode(image["data"].as_str().unwrap()).unwrap();
        std::fs::write(format!("{directory}/{name}-{}.png", self.width), image).unwrap();
    }

    pub async fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": parameters});
        self.session.iter().for_each(|session| command["sessionId"] = session.clone());
        self.commands.write_all(format!("{command}\0").as_bytes()).await.expect("Chromium should be running");
        loop {
            let mut bytes = Vec::new();
            tokio::time::timeout(PATIENCE, self.messages.read_until(0, &mut bytes)).await.expect(method).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended; is it installed?");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
        }
    }
}
