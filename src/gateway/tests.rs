use std::time::Duration;

use super::Snapshot;
use crate::config::{Source, schema};

const AWS: &str = "[providers.aws]\nkind = 'bedrock'\nregion = 'us-east-1'\n";

/// Loads `text` from a directory that also holds `files`, with no variables but the given ones.
pub fn load_with(
    source: Source,
    text: impl AsRef<[u8]>,
    variables: &[(&str, &str)],
    files: &[(&str, &str)],
) -> Result<Snapshot, String> {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("t.toml");
    std::fs::write(&file, text).unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(directory.path().join(name), text).unwrap());
    let loaded = Snapshot::load_in(&Source { file: Some(file), ..source }, variables.iter().copied().collect());
    loaded.map_err(|error| error.to_string().replace(&format!("{}/", directory.path().display()), ""))
}

pub fn load(text: &str, variables: &[(&str, &str)]) -> Result<Snapshot, String> {
    load_with(Source::default(), format!("{text}\n# The end."), variables, &[])
}

#[track_caller]
fn refusal(text: &str) -> String {
    load(text, &[]).err().expect("the config should be refused")
}

fn providers(snapshot: &Snapshot) -> Vec<String> {
    let describe = |p: &crate::providers::Provider| format!("{} {}", p.name(), p.address().unwrap_or_default());
    snapshot.router.providers().map(describe).collect()
}

#[test]
fn with_no_file_the_usual_providers_come_from_the_environment() {
    let variables = [("AWS_REGION", "eu-west-1"), ("OPENAI_BASE_URL", "http://127.0.0.1:8080"), ("GEMINI_API_KEY", "")];
    let snapshot = Snapshot::load_in(&Source::default(), variables.into_iter().collect()).unwrap();
    assert_eq!((snapshot.config.listen.port(), snapshot.config.admin.map(|admin| admin.port())), (8080, Some(9090)));
    assert_eq!(
        providers(&snapshot),
        [
            "aws https://bedrock-runtime.eu-west-1.amazonaws.com",
            "mantle https://bedrock-mantle.eu-west-1.api.aws",
            "google https://generativelanguage.googleapis.com",
            "openai https://api.openai.com/v1",
            "anthropic https://api.anthropic.com",
        ]
    );
    assert!(!snapshot.router.providers().nth(2).unwrap().has_credential());
}

#[test]
fn aws_endpoint_variables_apply_unless_switched_off() {
    let endpoints = [("AWS_ENDPOINT_URL", "http://all.test"), ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "http://one.test/")];
    assert_eq!(providers(&load(AWS, &endpoints).unwrap()), ["aws http://one.test"]);
    assert_eq!(providers(&load(AWS, &endpoints[..1]).unwrap()), ["aws http://all.test"]);
    let ignored = load(AWS, &[endpoints[1], ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "TRUE")]).unwrap();
    assert_eq!(providers(&ignored), ["aws https://bedrock-runtime.us-east-1.amazonaws.com"]);
}

#[test]
fn the_example_loads() {
    let snapshot = load(include_str!("../../conf/tolmach.toml"), &[]).unwrap();
    assert_eq!(snapshot.router.resolve("my-sonnet", tolmach_filters::Protocol::Chat).unwrap().len(), 2);
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let text = "\u{feff}listen = ' LocalHost:81 '\r\nadmin = 'OFF'\r\nlossy = 'Reject'\r\n\
                [timeouts]\r\nidle = '2 Min'\r\nconnect = 1.5\r\n[limits]\r\nrequest_body = '2 mib'\r\n\
                [providers.z]\r\nkind = 'Bedrock '\r\nregion = ' US-East-1'\r\n\
                [providers.a]\r\nkind = 'ANTHROPIC'\r\nbase_url = 'HTTPS://Host.test/v1/ '\r\n";
    let snapshot = load(text, &[]).unwrap();
    assert_eq!((snapshot.config.listen.to_string().as_str(), snapshot.config.admin), ("127.0.0.1:81", None));
    assert!(snapshot.config.policy.reject_lossy);
    assert_eq!(
        (snapshot.config.timeouts.idle, snapshot.config.timeouts.connect),
        (Duration::from_secs(120), Duration::from_millis(1500))
    );
    assert_eq!(snapshot.config.limits.request_body, 2 << 20);
    assert_eq!(providers(&snapshot), ["z https://bedrock-runtime.us-east-1.amazonaws.com", "a https://host.test"]);
}

#[test]
fn a_wrong_config_names_its_line_its_key_and_the_fix() {
    let cases = [
        ("\nlsiten = 80", "line 2: lsiten: unknown key; did you mean `listen`?"),
        ("[Providers.a]", "line 1: Providers: unknown key; did you mean `providers`?"),
        ("listen = ':80'", "line 1: listen: `:80` is not an address and port; write 127.0.0.1:8080"),
        ("listen = '0.0.0.0:80'", "line 1: listen: other machines can reach 0.0.0.0:80, so clients must present a key"),
        ("admin = 8080", "line 1: admin: 127.0.0.1:8080 is also the `listen` address"),
        ("lossy = “reject”", "replace the curly quotes with straight ones"),
        ("[timeouts]\nidle = 'soon'", "line 2: timeouts.idle: `soon` is not a duration"),
        ("[timeouts]\nidle = 1e300", "line 2: timeouts.idle: "),
        ("[timeouts]\nconnect = 0", "line 2: timeouts.connect: this limit cannot be switched off"),
        ("[timeouts]\nclient_read = '0s'", "line 2: timeouts.client_read: this limit cannot be switched off"),
        ("[timeouts]\nclient_write = 0.0", "line 2: timeouts.client_write: this limit cannot be switched off"),
        ("[media]\ntimeout = 0", "line 2: media.timeout: this limit cannot be switched off"),
        ("[limits]\nrequest_body = 0", "line 2: limits.request_body: `0` is not a size above zero"),
        ("[providers.a]\nkind = 'bedrok'", "line 2: providers.a.kind: unknown value `bedrok`; did you mean `bedrock`?"),
        ("\n[providers.a]\nregion = 'x'", "line 2: providers.a: the key `kind` is missing"),
        (
            "[providers.a]\nkind = 'bedrock'\nregion = 'us-east1'",
            "line 3: providers.a.region: `us-east1` is not an AWS",
        ),
        ("\n[providers.a]\nkind = 'bedrock'", "line 2: providers.a.region: no AWS region is set"),
        ("[providers.a]\nkind = 'gemini'", "line 1: providers.a.api_key: no key: set GEMINI_API_KEY"),
        ("[providers.a]\nkind = 'vertex'", "line 1: providers.a.project: no project"),
        ("[providers.a]\nkind = 'vertex'\nregion = 'us'", "line 3: providers.a.region: applies to bedrock and mantle"),
        ("[providers.a]\nkind = 'mantle'\nregion = 'x.test/'", "line 3: providers.a.region: `x.test/` is not a region"),
        ("[providers.a]\nkind = 'openai'\nbase_url = 'localhost:1'", "line 3: providers.a.base_url: not a URL"),
        ("[providers.a]\nkind = 'openai'\napi_key.env = 'K'", "line 3: providers.a.api_key: the variable K is not set"),
        ("[providers.echo]\nkind = 'openai'", "line 1: providers.echo: that name is taken"),
        ("[routes]\nmatch = 'a'", "line 1: routes: write each entry under [[routes]]"),
    ];
    let after_aws = [
        ("listen = 80", "line 4: providers.aws.listen: unknown key in this table; move it above the first [table]"),
        ("headers = { Host = 'x' }", "line 4: providers.aws.headers.Host: the proxy sets this header itself"),
        ("ca_file = 't.toml'", "line 4: providers.aws.ca_file: expected PEM certificates"),
        (
            "[[routes]]\nmatch = 'a'\nto = [\n'aws/a',\n'awss/b']",
            "line 8: routes[0].to[1]: there is no provider `awss`",
        ),
        ("[[routes]]\nmatch = 'a'\nto = 'b'", "line 6: routes[0].to[0]: write `provider/b`"),
        ("[[routes]]\nmatch = 'a'\nto = []", "line 6: routes[0].to: needs at least one target"),
        ("[[routes]]\nmatch = ['a', 'A']\nto = 'echo'", "line 5: routes[0].match: an earlier route already matches"),
    ];
    let cases = cases.map(|(text, expected)| (text.to_owned(), expected));
    for (text, expected) in cases.into_iter().chain(after_aws.map(|(text, expected)| ([AWS, text].concat(), expected)))
    {
        let message = refusal(&text);
        assert!(message.starts_with("t.toml, line ") && message.contains(expected), "{text}\n{message}");
    }
}

#[test]
fn a_guardrail_is_refused_where_it_would_not_apply() {
    let text = "[providers.m]\nkind = 'mantle'\nregion = 'us-east-1'\nguardrail = { id = 'g', version = '1' }";
    assert!(refusal(text).contains("line 4: providers.m.guardrail: applies to bedrock only"));
}

#[test]
fn a_misplaced_secret_is_not_repeated() {
    let lines = [
        "api_key = 'sk-marker'",
        "api_key = sk-marker",
        "api_key = { env = 'sk-marker' }",
        "base_url = 'https://user:sk-marker@host.test'",
    ];
    for line in lines {
        let message = refusal(&format!("[providers.a]\nkind = 'openai'\n{line}"));
        assert!(message.contains("line 3") && !message.contains("marker"), "{message}");
    }
}

#[test]
fn a_vendors_key_goes_to_no_other_host_unasked() {
    let text = "[providers.groq]\nkind = 'openai'\nbase_url = 'https://groq.test/v1'";
    let snapshot = load(text, &[("OPENAI_API_KEY", "k")]).unwrap();
    assert_eq!(snapshot.router.providers().next().unwrap().credential_source(), "no key");
}

#[test]
fn a_secret_file_is_found_beside_the_config_trimmed_and_watched() {
    let load = |content| load_with(Source::default(), "client_key = { file = 'key' }", &[], &[("key", content)]);
    let snapshot = load("\u{feff} k3y\r\n").unwrap();
    assert!(snapshot.keys.find(b"k3y").is_some());
    assert_eq!(Vec::from_iter(snapshot.files.paths().map(|path| path.file_name().unwrap())), ["key", "t.toml"]);
    assert!(load("\n").err().unwrap().contains("is empty"));
    assert!(load("a\nb").err().unwrap().contains("must hold one line"));
}

#[test]
fn an_option_beats_a_variable_which_beats_the_file() {
    let variables = [("TOLMACH_LISTEN", "0.0.0.0:2"), ("TOLMACH_API_KEY", "0123456789abcdef")];
    assert_eq!(load("listen = 1", &variables).unwrap().config.listen.port(), 2);
    let source = Source { listen: Some(([127, 0, 0, 1], 3).into()), ..Source::default() };
    assert_eq!(load_with(source, "listen = 1", &variables, &[]).unwrap().config.listen.port(), 3);
}

#[test]
fn a_wrong_variable_or_encoding_is_named() {
    for variable in [("TOLMACH_ADMIN", "x"), ("HTTPS_PROXY", "socks5://u:marker@h:1"), ("SSL_CERT_FILE", "/absent")] {
        let message = load("", &[variable]).err().unwrap();
        assert!(message.starts_with(variable.0) && !message.contains("marker"), "{message}");
    }
    let utf16 = load_with(Source::default(), b"\xff\xfel\0", &[], &[]).err().unwrap();
    assert_eq!(utf16, "t.toml is not UTF-8 text; save it as UTF-8");
}

#[test]
fn an_empty_file_is_not_taken_for_the_defaults() {
    let message = load_with(Source::default(), " \r\n", &[], &[]).err().unwrap();
    assert!(message.starts_with("t.toml is empty"), "{message}");
}

#[test]
fn writing_out_the_schemas_defaults_changes_nothing() {
    let schema = schema();
    let lines = |table: &serde_json::Value| -> String {
        let settings = table["properties"].as_object().unwrap().iter();
        let with_default = settings.filter(|(_, setting)| !setting["default"].is_null());
        with_default.map(|(key, setting)| format!("{key} = {}\n", setting["default"])).collect()
    };
    let (mut written, mut left_out) = (lines(&schema), String::new());
    for name in ["Timeouts", "Limits", "Retry", "Shutdown", "Media", "Capture"] {
        let heading = format!("[{}]\n", name.to_lowercase());
        written += &(heading.clone() + &lines(&schema["$defs"][name]));
        left_out += &heading;
    }
    for key in ["listen", "admin", "lossy", "auto_cache", "backoff", "first_byte", "in_flight", "when"] {
        assert!(written.contains(&format!("{key} = ")), "{key} has no default in\n{written}");
    }
    let settings = |text: &str| {
        let config = load(text, &[]).unwrap().config;
        let capture = config.capture.map(|capture| (capture.when, capture.max_size));
        let top_level = (config.listen, config.admin, config.policy, config.routes_only, config.access_log);
        let tables = (config.timeouts, config.limits, config.retry, config.shutdown, config.media, capture);
        format!("{top_level:?} {tables:?}")
    };
    assert_eq!(settings(&written), settings(&left_out));
}

#[test]
fn a_value_of_the_wrong_type_is_explained_in_plain_words() {
    for (text, expected) in [
        ("threads = 0", "threads: expected a whole number from 1 to 65535"),
        ("threads = '4'", "threads: expected a whole number from 1 to 65535, without quotes"),
        ("search.max_uses = 300", "search.max_uses: expected a whole number from 1 to 255"),
        ("retry.retries = 1.5", "retry.retries: expected a whole number from 0 to 4294967295"),
        ("teams.a.tokens_per_minute = -1", "tokens_per_minute: expected a whole number of 1 or more"),
        ("teams.a.budget.usd = '$5'", "budget.usd: expected a number, without quotes"),
        ("teams.a.budget = 5", "teams.a.budget: expected a table"),
        ("auto_cache = 'no'", "auto_cache: expected true or false, without quotes"),
        ("lossy = true", "lossy: expected text in quotes"),
        ("keys_file = 1", "keys_file: expected a path in quotes"),
        ("allowed_hosts = 'a'", "allowed_hosts: expected a list in square brackets"),
        ("timeouts.idle = false", "timeouts.idle: expected a number, or text in quotes"),
        ("tls = []", "tls: expected a table"),
        ("teams = 'a'", "teams: expected a table"),
        ("prices = 2027-01-01", "prices: expected a table"),
        ("keys.alice = 'sk-a-secret'", "keys.alice: expected a table"),
        ("[[store]]\npath = 'a'", "expected a table, whose header has single brackets, and not a list"),
        ("[[providers.a]]\nkind = 'openai'", "expected a table, whose header has single brackets, and not a list"),
        ("[[keys.a]]\nkey.env = 'K'", "expected a table, whose header has single brackets, and not a list"),
        ("[[prices.'a/gpt-4.1']]\ninput = 1", "expected a table, whose header has single brackets, and not a list"),
        ("store.path = 'rediss://u:a-secret@valkey'", "write a Valkey or Redis address as `url`"),
        ("providers.a.api_base = 'x'", "unknown key; did you mean `base_url`?"),
        ("providers.a.kind = 'Ollama'", r#"write kind = "openai" and server = "ollama""#),
        ("[[models]]\nbudget_range = [1]", "budget_range: expected a list of two values"),
        ("[[models]]\nbudget_range = [1, 2, 3]", "budget_range: expected a list of two values"),
        ("[[models]]\nzzz = 1", "models[0].zzz: unknown key; `tolmach schema` lists the valid ones"),
        (
            "prices.'a/b'.above.200k = { input = 1, output = 1 }",
            "`200k` is not a number of tokens; write it like above.200000",
        ),
    ] {
        let message = refusal(text);
        assert!(message.ends_with(expected) && !message.contains("a-secret"), "{text}\n{message}");
    }
}

#[test]
fn a_glob_on_a_provider_that_does_not_exist_gets_a_warning() {
    let keys = "[keys.a]\nkey = { env = 'K' }\nmodels = ['AWS/*', 'a?s/x', 'echo/*', 'asw/*']";
    let snapshot = load(&format!("{AWS}{keys}\n[prices.'awss/x']\ninput = 1\noutput = 1"), &[("K", "k")]).unwrap();
    let places = Vec::from_iter(snapshot.config.warnings.iter().filter_map(|warning| warning.split(" matches").next()));
    assert_eq!(places, ["prices: `awss/x`", "keys.a.models: `asw/*`"]);
}

#[test]
fn a_route_or_a_host_that_cannot_do_what_it_seems_to_gets_a_warning() {
    let route = |(names, to)| format!("[[routes]]\nmatch = {names}\nto = '{to}'\n");
    let routes = [("['b?', 'a*', 'ab*', '*opus*']", "aws/x"), ("['claude-opus-*', 'opus', 'b*', '*']", "aws/x, aws/y")]
        .map(route);
    let hosts = "allowed_hosts = ['proxy:8080', 'http://proxy']";
    let warnings = load(&format!("{hosts}\n{AWS}{}", routes.concat()), &[]).unwrap().config.warnings;
    let causes = Vec::from_iter(warnings.iter().filter_map(|warning| warning.split(';').next()));
    let expected = [
        "routes[1]: `claude-opus-*` is never used, as `*opus*` comes first",
        "routes[1].to: `aws/x, aws/y` is one name",
        "allowed_hosts[1]: it matches nothing",
    ];
    assert_eq!(causes, expected);
}

#[test]
fn a_model_with_no_provider_set_up_names_each_variable_that_would_serve_it() {
    let snapshot = load("[[routes]]\nmatch = '*opus*'\nto = 'aws/*'", &[]).unwrap();
    let variables = ["AWS_REGION", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_CLOUD_PROJECT"];
    for (model, expected) in [
        ("gpt-5.5", &["AWS_REGION", "OPENAI_API_KEY"][..]),
        ("Claude-Sonnet-5-5", &["AWS_REGION", "ANTHROPIC_API_KEY"]),
        ("claude-opus-4-5", &["AWS_REGION"]),
        ("aws/claude-sonnet-5-5", &["AWS_REGION"]),
        ("us.anthropic.claude-sonnet-5-5", &["AWS_REGION"]),
        ("vertex/gemini-3-flash-preview", &["GOOGLE_CLOUD_PROJECT"]),
    ] {
        let error = snapshot.router.resolve(model, tolmach_filters::Protocol::Chat).err().unwrap();
        let named = Vec::from_iter(variables.into_iter().filter(|variable| error.message().contains(variable)));
        assert_eq!(named, expected, "{error}");
    }
}

#[test]
fn a_model_rule_that_names_a_provider_in_vain_gets_a_warning() {
    let rules = "[[models]]\nmatch = ['aws/x', 'Qwen/x']\non.provider = ['AWS', 'a*', 'awss']";
    let warnings = load(&format!("{AWS}{rules}"), &[]).unwrap().config.warnings;
    assert!(matches!(&warnings[..], [first, second] if first.contains("`awss`") && second.contains("match = \"x\"")));
}

#[test]
fn a_prefix_that_leads_nowhere_says_what_is_missing() {
    let message = |text, name| {
        let router = load(text, &[("OLLAMA_API_BASE", "127.0.0.1:11434")]).unwrap().router;
        router.resolve(name, tolmach_filters::Protocol::Chat).err().unwrap().to_string()
    };
    for (text, name, cause) in [
        ("", "ollama/q", "OLLAMA_API_BASE: not a URL"),
        ("", "vertex_ai/gemini-2.5-flash", "GOOGLE_CLOUD_PROJECT"),
        ("", "llama.cpp/q", "base_url"),
        ("", "deepsek/deepseek-chat", "did you mean `deepseek`?"),
        (AWS, "ollama/q", "server = \"ollama\""),
    ] {
        assert!(message(text, name).contains(cause), "{}", message(text, name));
    }
}
