//! Points each kind of program at the proxy, by its environment and arguments alone, so that no file changes.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use serde_json::{Map, Value, json};

use crate::access::path_key;

/// Codex and opencode are told this name in place of the key, since other users can read a command line.
const KEY_VARIABLE: &str = "TOLMACH_API_KEY";

/// What a program needs to know of the proxy and the model.
pub struct Access {
    pub url: String,
    pub key: String,
    pub model: String,
    pub context_window: u32,
    pub max_output: Option<u32>,
}

impl Access {
    /// An agent gets its own settings only, so that the commands it runs still see the user's other SDK variables.
    pub fn command(&self, program: &OsStr, arguments: &[OsString]) -> Result<Command, String> {
        let mut command = Command::new(program);
        command.env("TOLMACH_URL", &self.url).env(KEY_VARIABLE, &self.key).env("TOLMACH_MODEL", &self.model);
        bypass_web_proxies(&mut command);
        match Path::new(program).file_stem().and_then(OsStr::to_str) {
            Some("claude") => self.claude_code(&mut command),
            Some("codex") => self.codex(&mut command),
            Some("gemini") => self.gemini_cli(&mut command),
            Some("opencode") => self.opencode(&mut command)?,
            _ => self.sdks(&mut command),
        }
        command.args(arguments);
        Ok(command)
    }

    fn claude_code(&self, command: &mut Command) {
        // Claude Code asks for approval of each new API key and saves the answer; it takes a token as it is.
        command.env("ANTHROPIC_BASE_URL", &self.url).env("ANTHROPIC_AUTH_TOKEN", &self.key);
        command.env_remove("ANTHROPIC_API_KEY");
        // Otherwise an address or provider in the user's settings.json beats the environment.
        command.env("CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST", "1");
        for provider in ["BEDROCK", "MANTLE", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "GATEWAY"]
        {
            command.env_remove(format!("CLAUDE_CODE_USE_{provider}"));
        }
        command.env("ANTHROPIC_MODEL", &self.model).env_remove("ANTHROPIC_SMALL_FAST_MODEL");
        // For side calls. The other aliases reach the model as names without a route: given
        // `ANTHROPIC_DEFAULT_OPUS_MODEL`, Claude Code rewrites `model` in the user's settings.json.
        command.env("ANTHROPIC_DEFAULT_HAIKU_MODEL", &self.model);
        set_default(command, "CLAUDE_CODE_MAX_CONTEXT_TOKENS", &self.context_window.to_string());
        // Some releases turn tool search off for any address but Anthropic's. It works on every model here.
        set_default(command, "ENABLE_TOOL_SEARCH", "true");
    }

    fn codex(&self, command: &mut Command) {
        let settings = [
            ("model", toml::Value::from(self.model.as_str())),
            ("model_context_window", self.context_window.into()),
            ("model_provider", "tolmach_run".into()),
            ("model_providers.tolmach_run.name", "Tolmach".into()),
            ("model_providers.tolmach_run.base_url", self.openai_url().into()),
            ("model_providers.tolmach_run.env_key", KEY_VARIABLE.into()),
        ];
        for (name, value) in settings {
            command.arg("-c").arg(format!("{name}={value}"));
        }
    }

    fn gemini_cli(&self, command: &mut Command) {
        self.google_sdk(command);
        // A Google login chosen in the user's settings would send the requests to Google.
        command.env("GEMINI_CLI_AUTH_OVERRIDE", "gemini-api-key").env("GEMINI_MODEL", &self.model);
    }

    fn opencode(&self, command: &mut Command) -> Result<(), String> {
        const VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
        /// opencode's own cap on a reply.
        const USUAL_OUTPUT: u32 = 32_000;

        let users = env::var(VARIABLE).ok().filter(|text| !text.trim().is_empty());
        let mut config: Map<String, Value> = serde_json::from_str(users.as_deref().unwrap_or("{}"))
            .map_err(|error| format!("{VARIABLE} is not a JSON object: {error}"))?;
        let provider = json!({
            "name": "Tolmach",
            "npm": "@ai-sdk/openai-compatible",
            "options": { "baseURL": self.openai_url(), "apiKey": format!("{{env:{KEY_VARIABLE}}}") },
            "models": { &self.model: {
                "limit": {
                    "context": self.context_window,
                    // opencode keeps this much of the window free for the reply.
                    "output": self.max_output.unwrap_or(USUAL_OUTPUT).min(self.context_window / 4),
                },
                "modalities": { "input": ["text", "image", "pdf"], "output": ["text"] },
            } },
        });
        let providers = config.entry("provider").or_insert(json!({})).as_object_mut();
        providers.ok_or(format!("`provider` in {VARIABLE} is not an object"))?.insert("tolmach-run".into(), provider);
        for role in ["model", "small_model"] {
            config.insert(role.into(), format!("tolmach-run/{}", self.model).into());
        }
        command.env(VARIABLE, Value::Object(config).to_string());
        Ok(())
    }

    fn sdks(&self, command: &mut Command) {
        command.env("OPENAI_BASE_URL", self.openai_url()).env("OPENAI_API_KEY", &self.key);
        command.env("ANTHROPIC_BASE_URL", &self.url).env("ANTHROPIC_API_KEY", &self.key);
        // Each of these would beat one of the above.
        for variable in ["OPENAI_API_BASE", "ANTHROPIC_API_URL", "ANTHROPIC_AUTH_TOKEN"] {
            command.env_remove(variable);
        }
        self.google_sdk(command);
        self.aws_sdk(command);
        self.azure_sdks(command);
        // The OpenAI Agents SDK uploads traces, prompts included, to OpenAI whatever its base URL is.
        set_default(command, "OPENAI_AGENTS_DISABLE_TRACING", "1");
    }

    /// Only for a user who has set up Azure, since some programs switch to it when they see these variables.
    fn azure_sdks(&self, command: &mut Command) {
        let is_set = |name| env::var_os(name).is_some();
        if is_set("AZURE_OPENAI_ENDPOINT") {
            command.env("AZURE_OPENAI_ENDPOINT", &self.url).env("AZURE_OPENAI_API_KEY", &self.key);
            command.env_remove("AZURE_OPENAI_AD_TOKEN");
        }
        if is_set("ANTHROPIC_FOUNDRY_BASE_URL") || is_set("ANTHROPIC_FOUNDRY_RESOURCE") {
            command.env("ANTHROPIC_FOUNDRY_BASE_URL", &self.url).env("ANTHROPIC_FOUNDRY_API_KEY", &self.key);
            command.env_remove("ANTHROPIC_FOUNDRY_RESOURCE");
        }
    }

    fn google_sdk(&self, command: &mut Command) {
        command.env("GOOGLE_GEMINI_BASE_URL", &self.url).env("GEMINI_API_KEY", &self.key);
        for variable in ["GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE"] {
            command.env_remove(variable);
        }
    }

    /// The key is in the URL, so that the program's AWS credentials stay as they are for the other services that it calls.
    fn aws_sdk(&self, command: &mut Command) {
        let url = format!("{}{}{}", self.url, path_key::PREFIX, self.key);
        command.env("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", &url).env("ANTHROPIC_BEDROCK_BASE_URL", &url);
        // With a bearer token, boto3 refuses an address that has no TLS.
        command.env_remove("AWS_BEARER_TOKEN_BEDROCK");
        // With this, the SDK would pass over our address.
        command.env_remove("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS");
    }

    fn openai_url(&self) -> String {
        format!("{}/v1", self.url)
    }
}

/// Many HTTP clients send even loopback requests to `HTTP_PROXY`.
fn bypass_web_proxies(command: &mut Command) {
    for (name, other_spelling) in [("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")] {
        let hosts = env::var(name).or_else(|_| env::var(other_spelling)).unwrap_or_default();
        // A `*` means every host only while it stands alone.
        if hosts.trim() != "*" {
            command.env(name, format!("{hosts},127.0.0.1").trim_start_matches(','));
        }
    }
}

fn set_default(command: &mut Command, name: &str, value: &str) {
    if env::var_os(name).is_none() {
        command.env(name, value);
    }
}
