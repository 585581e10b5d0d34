use tolmach_filters::{Api, ErrorKind, Protocol};

use super::Router;
use crate::config::Source;
use crate::gateway::tests::{load, load_with};

const SONNET: &str = "anthropic.claude-sonnet-4-5-20250929-v1:0";
const US: (&str, &str) = ("AWS_REGION", "us-east-1");
const ROUTES: &str = "
    [providers.aws]
    kind = 'bedrock'
    region = 'us-east-1'
    [providers.local]
    kind = 'openai'
    base_url = 'http://127.0.0.1:1/v1'
    [[routes]]
    match = '*wen*'
    to = ['local/*', 'aws/spare']
    [[routes]]
    match = 'qwen*'
    to = 'local/second-glob'
    [[routes]]
    match = ['Qwen Max', 'aws/taken']
    to = 'local/exact'
";

fn router(text: &str, variables: &[(&str, &str)]) -> Router {
    load(text, variables).unwrap().router
}

#[track_caller]
fn labels(router: &Router, name: &str) -> String {
    let route = router.resolve(name, Protocol::Chat).unwrap();
    route.iter().map(|destination| destination.label.as_str()).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn refusal(router: &Router, name: &str) -> (ErrorKind, String) {
    let error = router.resolve(name, Protocol::Chat).err().expect("the name should be refused");
    (error.kind(), error.message().to_owned())
}

#[test]
fn exact_routes_come_first_then_providers_then_globs_in_order() {
    let router = router(ROUTES, &[]);
    assert_eq!(labels(&router, " qwen MAX "), "local/exact");
    assert_eq!(labels(&router, "aws/taken"), "local/exact");
    assert_eq!(labels(&router, "LOCAL/Qwen/Qwen3-8B"), "local/Qwen/Qwen3-8B");
    assert_eq!(labels(&router, "Qwen3"), "local/Qwen3 aws/spare");
    assert_eq!(labels(&router, "other"), "aws/other");
    assert_eq!(labels(&router, "Echo"), "echo/echo");

    let route = router.resolve("qwen3", Protocol::Chat).unwrap();
    assert_eq!((route[0].configured, route[1].configured), (false, true));
}

#[test]
fn the_model_option_answers_for_every_name_without_a_route() {
    let with_model = |name: &str| {
        load_with(Source { model: Some(name.to_owned()), ..Source::default() }, ROUTES, &[], &[]).map(|c| c.router)
    };
    let router = with_model("qwen3").unwrap();
    assert_eq!(labels(&router, "gemini-2.5-flash"), "local/qwen3 aws/spare");
    assert_eq!(labels(&router, "aws/other"), "aws/other");
    assert_eq!(labels(&with_model("echo").unwrap(), "claude-haiku-4-5"), "echo/echo");
    assert!(with_model("gemini-2.5-pro").err().unwrap().starts_with("--model: "));
}

#[test]
fn rejecting_unknown_models_leaves_the_routes() {
    let router = router(&format!("unknown_models = 'reject'\n{ROUTES}"), &[]);
    assert_eq!(labels(&router, "qwen3"), "local/qwen3 aws/spare");
    for name in ["aws/other", "claude-sonnet-4-5"] {
        assert_eq!(refusal(&router, name).0, ErrorKind::NotFound);
    }
}

#[test]
fn every_listed_name_can_be_asked_for() {
    let names: Vec<_> = router(ROUTES, &[]).routed().into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["Qwen Max", "aws/taken", "local/second-glob", "echo"]);
}

#[test]
fn built_in_rules_follow_the_name_and_the_keys_that_are_set() {
    let (openai, anthropic) = (("OPENAI_API_KEY", "k"), ("ANTHROPIC_API_KEY", "k"));
    let sonnet_on_bedrock = format!("aws/us.{SONNET}");
    let cases: [(&[_], _, _); 13] = [
        (&[US], "Gemini-2.5-Pro", "google/gemini-2.5-pro"),
        (&[US], "models/gemini-2.5-pro", "google/gemini-2.5-pro"),
        (&[US, openai], "openai.gpt-5.5", "mantle/openai.gpt-5.5"),
        (&[US], "openai.gpt-oss-120b-1:0", "aws/openai.gpt-oss-120b-1:0"),
        (&[US], "global.openai.gpt-5.5", "aws/global.openai.gpt-5.5"),
        (&[US, openai], "gpt-5.5", "openai/gpt-5.5"),
        (&[US], "gpt-5.5", "mantle/openai.gpt-5.5"),
        (&[US], "gpt-4o", "openai/gpt-4o"),
        (&[anthropic], "claude-sonnet-4-5", "anthropic/claude-sonnet-4-5"),
        (&[US, anthropic], "claude-sonnet-4-5", &sonnet_on_bedrock),
        (&[US], SONNET, &sonnet_on_bedrock),
        (&[US], "mantle/claude-haiku-4-5-20251001", "mantle/anthropic.claude-haiku-4-5"),
        (&[US], "arn:aws:bedrock:us-east-1:1:prompt/ABC", "aws/arn:aws:bedrock:us-east-1:1:prompt/ABC"),
    ];
    for (variables, name, expected) in cases {
        assert_eq!(labels(&router("", variables), name), expected, "{name} with {variables:?}");
    }
    assert!(refusal(&router("", &[]), "claude-sonnet-4-5").1.contains("AWS_REGION"));
}

#[test]
fn no_built_in_rule_leaves_the_providers_of_the_file() {
    let router = router(ROUTES, &[("GEMINI_API_KEY", "k"), ("OPENAI_API_KEY", "k")]);
    for name in ["gemini-2.5-pro", "gpt-4o", "openai.gpt-5.5"] {
        assert_eq!(refusal(&router, name).0, ErrorKind::NotFound, "{name}");
    }
}

#[test]
fn an_inference_profile_stays_in_the_regions_geography() {
    let table = "[[models]]\nmatch = '*acme.m'\nprofiles = ['us', 'us-gov', 'eu', 'apac', 'jp']";
    let in_region = |region| router(table, &[("AWS_REGION", region)]);
    for (region, geography) in [
        ("us-west-2", "us"),
        ("us-gov-west-1", "us-gov"),
        ("eu-north-1", "eu"),
        ("ap-northeast-1", "jp"),
        ("ap-southeast-2", "apac"),
    ] {
        assert_eq!(labels(&in_region(region), "acme.m"), format!("aws/{geography}.acme.m"));
    }
    let (kind, message) = refusal(&in_region("sa-east-1"), "acme.m");
    assert!(kind == ErrorKind::InvalidRequest && message.contains("`global.acme.m`"), "{message}");
    assert_eq!(labels(&in_region("sa-east-1"), "global.acme.m"), "aws/global.acme.m");
}

#[test]
fn mantle_takes_a_region_of_the_same_geography_or_none() {
    let table = "[[models]]\nmatch = 'acme.m'\nmantle_path = '/openai/v1'\nmantle_regions = ['us-east-2', 'us-west-2']";
    let in_region = |region| router(table, &[("AWS_REGION", region)]);
    let url = |region| in_region(region).resolve("acme.m", Protocol::Chat).unwrap()[0].url("");
    assert_eq!(url("us-west-2"), "https://bedrock-mantle.us-west-2.api.aws");
    assert_eq!(url("us-east-1"), "https://bedrock-mantle.us-east-2.api.aws");
    let (kind, message) = refusal(&in_region("eu-west-1"), "acme.m");
    assert!(kind == ErrorKind::InvalidRequest && message.contains("us-east-2, us-west-2"), "{message}");
}

#[test]
fn a_rule_can_name_the_model_behind_an_arn() {
    let router = router("[[models]]\nmatch = 'arn:*/claude'\nlike = 'claude-sonnet-4-5'", &[US]);
    let arn = "arn:aws:bedrock:us-east-1:1:application-inference-profile/claude";
    let target = &router.resolve(arn, Protocol::Chat).unwrap()[0].target;
    assert_eq!((target.id(), target.api()), (arn, Api::Invoke));
}

#[test]
fn a_name_cannot_alter_the_path() {
    let router = router("", &[US]);
    let long = "m".repeat(5000);
    for name in ["", "google/", "google/../x", "aws/..", "gemini-x?key=1", "gemini-x#", "a%2Fb", "a\r\nb", "é", &long]
    {
        assert_eq!(refusal(&router, name).0, ErrorKind::InvalidRequest, "{name:?}");
    }
}

#[test]
fn openai_follows_the_client_unless_it_is_told_an_api() {
    let api = |settings: &str, client| {
        let router = router(&format!("[providers.p]\nkind = 'openai'\n{settings}"), &[("OPENAI_API_KEY", "k")]);
        router.resolve("p/gpt-5", client).unwrap()[0].target.api()
    };
    assert_eq!(api("", Protocol::Chat), Api::Chat);
    assert_eq!(api("", Protocol::Messages), Api::Responses);
    assert_eq!(api("api = 'responses'", Protocol::Chat), Api::Responses);
    assert_eq!(api("base_url = 'https://r.openai.azure.com/openai/v1'", Protocol::Responses), Api::Responses);
    assert_eq!(api("base_url = 'https://openai.azure.com.test/v1'", Protocol::Responses), Api::Chat);
}

#[test]
fn vertex_has_a_host_for_each_kind_of_location() {
    for (location, host) in [("global", "aiplatform"), ("eu", "aiplatform.eu.rep"), ("us-east5", "us-east5-aiplatform")]
    {
        let router = router(&format!("[providers.v]\nkind = 'vertex'\nproject = 'p'\nlocation = '{location}'"), &[]);
        let url = router.resolve("gemini-2.5-pro", Protocol::Chat).unwrap()[0].url("/x");
        assert_eq!(url, format!("https://{host}.googleapis.com/v1/projects/p/locations/{location}/x"));
    }
}

#[test]
fn a_misspelt_provider_is_not_sent_to_bedrock() {
    let (kind, message) = refusal(&router(ROUTES, &[]), "lcoal/phi");
    assert!(kind == ErrorKind::NotFound && message.contains("did you mean `local`?"), "{message}");
}

#[test]
fn with_no_config_a_key_or_a_local_servers_name_gives_a_provider() {
    let router =
        router("", &[US, ("DEEPSEEK_API_KEY", "key"), ("GEMINI_API_KEY", "key"), ("GOOGLE_CLOUD_PROJECT", "p")]);
    for (name, label) in [
        ("deepseek/deepseek-v4-pro", "deepseek/deepseek-v4-pro"),
        ("Ollama/qwen3:8b", "ollama/qwen3:8b"),
        ("ollama_chat/qwen3:8b", "ollama/qwen3:8b"),
        ("gemma-4-31b-it", "google/gemma-4-31b-it"),
        ("bedrock/converse/us.amazon.nova-pro-v1:0", "aws/us.amazon.nova-pro-v1:0"),
        ("vertex_ai/claude-haiku-4-5-20251001", "vertex/claude-haiku-4-5@20251001"),
    ] {
        assert_eq!(labels(&router, name), label);
    }
}

#[test]
fn a_hosted_servers_models_have_prices() {
    let config = load("", &[("DEEPSEEK_API_KEY", "key")]).unwrap();
    let route = config.router.resolve("deepseek/deepseek-v4-pro", Protocol::Messages).unwrap();
    assert!(route[0].tariff().is_some());
}

#[test]
fn a_prefix_names_only_a_configured_provider_and_ranks_below_routes() {
    let router = router(ROUTES, &[("DEEPSEEK_API_KEY", "key")]);
    assert_eq!(labels(&router, "bedrock/us.amazon.nova-pro-v1:0"), "aws/us.amazon.nova-pro-v1:0");
    assert!(labels(&router, "bedrock/qwen.qwen3-32b-v1:0").starts_with("local/"));
    assert!(router.resolve("deepseek/deepseek-v4-pro", Protocol::Chat).is_err());
}

#[test]
fn a_mistaken_prefix_is_pointed_to_one_that_works() {
    let router = router("", &[("GOOGLE_CLOUD_PROJECT", "project")]);
    let (_, message) = refusal(&router, "vertex/gemini-3-flash-preview");
    assert!(message.ends_with("did you mean `vertex_ai`?"), "{message}");
    assert!(router.resolve("vertex_ai/gemini-3-flash-preview", Protocol::Chat).is_ok());
}

#[test]
fn the_built_in_model_also_answers_to_its_label() {
    let router = router("[[routes]]\nmatch = 'test'\nto = 'echo/echo'", &[]);
    assert_eq!(["test", "echo", "Echo/echo"].map(|name| labels(&router, name)), ["echo/echo"; 3]);
}

#[test]
fn azures_variable_gives_a_provider_only_if_it_names_a_resource() {
    let with_endpoint = |endpoint| router("", &[("AZURE_OPENAI_ENDPOINT", endpoint)]);
    let route = with_endpoint("https://r.openai.azure.us/").resolve("azure/gpt-4o", Protocol::Chat).unwrap();
    assert_eq!(route[0].url(""), "https://r.openai.azure.us/openai/v1");
    assert!(route[0].provider.credential_source().ends_with("for https://cognitiveservices.azure.us"));
    for endpoint in ["http://127.0.0.1:8080", "https://r.openai.azure.com.test"] {
        let (kind, message) = refusal(&with_endpoint(endpoint), "azure/gpt-4o");
        assert!(kind == ErrorKind::NotFound && message.contains("AZURE_OPENAI_ENDPOINT"), "{message}");
    }
}
