//! Each link of the AWS credential chain, against loopback stand-ins for STS, SSO and the container endpoint.

use std::sync::atomic::{AtomicU32, Ordering};

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use crate::prelude::*;

const ROLE: &str = "arn:aws:iam::123456789012:role/bedrock";
const HOUR: i64 = 3600;

struct Aws {
    bedrock: StandIn,
    /// Every service that hands out credentials.
    issuer: StandIn,
}

impl Aws {
    /// The issuer hands out KEY1, KEY2 and so on, each good for `seconds`.
    fn new(seconds: i64) -> Self {
        let (issuer, count) = (StandIn::plain(), AtomicU32::new(0));
        issuer.respond_with(move |seen| {
            issue(seen, &format!("KEY{}", count.fetch_add(1, Ordering::Relaxed) + 1), seconds)
        });
        Self { bedrock: StandIn::plain(), issuer }
    }

    /// With no keys in the environment. `settings` go on the provider.
    fn launch(&self, settings: &str) -> Launch {
        let url = self.bedrock.url();
        let launch = launch()
            .without_env("AWS_ACCESS_KEY_ID")
            .without_env("AWS_SECRET_ACCESS_KEY")
            .env("AWS_REGION", "eu-west-1")
            .env("PATH", "/usr/bin:/bin")
            .config(format!("[providers.aws]\nkind = 'bedrock'\nbase_url = '{url}'\n{settings}"));
        ["STS", "SSO", "SSO_OIDC", "SIGNIN"]
            .iter()
            .fold(launch, |launch, service| launch.env(&format!("AWS_ENDPOINT_URL_{service}"), self.issuer.url()))
    }

    fn in_container(&self) -> Launch {
        self.launch("").env("AWS_CONTAINER_CREDENTIALS_FULL_URI", self.issuer.url() + "/container")
    }

    /// Asks, and tells who signed the last attempt.
    async fn signer(&self, proxy: &Proxy) -> Signed {
        proxy.ask(&ask()).await.assert_whole();
        self.bedrock.take().pop().unwrap().signed.unwrap()
    }

    fn refuse_next(&self, error_type: &str, message: &str) {
        self.bedrock.next(Reply::error(403, message).header("x-amzn-errortype", error_type));
    }

    fn expire_next(&self) {
        let message = "The security token included in the request is expired";
        self.refuse_next("ExpiredTokenException", message);
    }
}

fn ask() -> Ask {
    Chat.ask("aws/eu.amazon.nova-pro-v1:0")
}

fn in_seconds(seconds: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + seconds).unwrap()
}

pub fn issue(seen: &Seen, id: &str, seconds: i64) -> Reply {
    let (secret, token, expiry) = (aws_secret_of(id), format!("token-{id}"), in_seconds(seconds));
    if seen.path.starts_with("/federation") {
        let role = json!({"accessKeyId": id, "secretAccessKey": secret, "sessionToken": token,
                          "expiration": expiry.as_millisecond()});
        return Reply::json(200, json!({"roleCredentials": role}));
    }
    let Some(action) = seen.text().split('&').find_map(|pair| pair.strip_prefix("Action=")) else {
        let body = json!({"AccessKeyId": id, "SecretAccessKey": secret, "Token": token,
                          "Expiration": expiry.to_string()});
        return Reply::json(200, body);
    };
    let xml = format!(
        "<{action}Response><{action}Result><Credentials><AccessKeyId>{id}</AccessKeyId>\
         <SecretAccessKey>{secret}</SecretAccessKey><SessionToken>{token}</SessionToken>\
         <Expiration>{expiry}</Expiration></Credentials></{action}Result></{action}Response>"
    );
    Reply::whole(200, xml)
}

fn profile(name: &str, id: &str) -> String {
    format!("[{name}]\naws_access_key_id = {id}\naws_secret_access_key = {}\n", aws_secret_of(id))
}

#[tokio::test]
async fn a_named_profile_gives_its_keys_and_region_and_beats_keys_in_the_environment() {
    let aws = Aws::new(HOUR);
    let launch = (aws.launch("profile = 'work'").without_env("AWS_REGION"))
        .env("AWS_ACCESS_KEY_ID", "AMBIENT")
        .env("AWS_SECRET_ACCESS_KEY", aws_secret_of("AMBIENT"))
        .file(".aws/config", "[profile work]\nregion = eu-north-1\n")
        .file(".aws/credentials", profile("default", "OTHER") + &profile("work", "WORK"));
    let signed = aws.signer(&launch.start().await).await;
    assert_eq!((&*signed.key_id, &*signed.region), ("WORK", "eu-north-1"));
}

#[tokio::test]
async fn rotated_keys_in_a_file_are_read_once_the_old_ones_are_refused() {
    let aws = Aws::new(HOUR);
    let proxy = aws.launch("").file(".aws/credentials", profile("default", "OLD")).start().await;
    assert_eq!(aws.signer(&proxy).await.key_id, "OLD");

    proxy.write(".aws/credentials", profile("default", "NEW"));
    let message = "The security token included in the request is invalid";
    aws.refuse_next("UnrecognizedClientException", message);
    assert_contains(proxy.ask(&ask()).await.assert_error(502), "the default AWS profile");
    assert_eq!(aws.signer(&proxy).await.key_id, "NEW");
}

#[tokio::test]
async fn a_credential_process_is_run_and_its_complaints_are_not_repeated() {
    let aws = Aws::new(HOUR);
    let output = json!({"Version": 1, "AccessKeyId": "RUN", "SecretAccessKey": aws_secret_of("RUN")});
    let launch = (aws.launch("").file(".aws/config", "[default]\ncredential_process = sh keys.sh\n"))
        .file("keys.sh", format!("echo '{output}'"));
    let proxy = launch.start().await;
    assert_eq!(aws.signer(&proxy).await.key_id, "RUN");

    let proxy = proxy.kill().file("keys.sh", "echo marker-secret >&2; exit 3").start().await;
    let outcome = proxy.ask(&ask()).await;
    assert_contains(outcome.assert_error(502), "exited with code");
    assert!(!(proxy.log() + outcome.assert_error(502)).contains("marker-secret"));
}

#[tokio::test]
async fn a_web_identity_token_is_read_again_for_each_exchange() {
    let aws = Aws::new(HOUR);
    let launch = aws.launch("").env("AWS_WEB_IDENTITY_TOKEN_FILE", "jwt").env("AWS_ROLE_ARN", ROLE);
    let proxy = launch.file("jwt", "first-jwt").start().await;
    assert_eq!(aws.signer(&proxy).await.session_token.unwrap(), "token-KEY1");
    assert_contains(aws.issuer.take_one().text(), "WebIdentityToken=first-jwt");

    proxy.write("jwt", "second-jwt");
    aws.expire_next();
    assert_eq!(aws.signer(&proxy).await.key_id, "KEY2");
    assert_contains(aws.issuer.take_one().text(), "WebIdentityToken=second-jwt");
}

#[tokio::test]
async fn a_providers_role_is_assumed_in_its_region_with_the_base_credentials() {
    let aws = Aws::new(HOUR);
    let launch = aws.launch(&format!("role_arn = '{ROLE}'\nexternal_id = 'shared-word'"));
    let proxy = launch.file(".aws/credentials", profile("default", "BASE")).start().await;
    assert_eq!(aws.signer(&proxy).await.key_id, "KEY1");

    let request = aws.issuer.take_one();
    assert_contains(request.text(), "role%2Fbedrock");
    assert_contains(request.text(), "ExternalId=shared-word");
    let signed = request.signed.unwrap();
    assert_eq!((&*signed.key_id, &*signed.region, &*signed.service), ("BASE", "eu-west-1", "sts"));
}

#[tokio::test]
async fn a_role_that_cannot_be_assumed_is_named_and_the_base_credentials_are_not_used() {
    let aws = Aws::new(HOUR);
    let denied = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>no</Message></Error></ErrorResponse>";
    aws.issuer.always(Reply::whole(403, denied));
    let launch = aws.launch(&format!("role_arn = '{ROLE}'"));
    let proxy = launch.file(".aws/credentials", profile("default", "BASE")).start().await;
    let outcome = proxy.ask(&ask()).await;
    assert_contains(outcome.assert_error(502), ROLE);
    assert_contains(outcome.assert_error(502), "trust policy");
    assert_eq!(aws.bedrock.requests(), 0);
}

#[tokio::test]
async fn nothing_is_fetched_at_start_up_and_a_burst_shares_one_fetch() {
    let aws = Aws::new(HOUR);
    let launch = aws.in_container().env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "pod-token");
    let proxy = launch.file("pod-token", "pod-identity").start().await;
    assert_eq!(aws.issuer.requests(), 0);

    let ask = ask();
    join_all((0..30).map(|_| proxy.ask(&ask))).await.iter().for_each(Outcome::assert_whole);
    assert_eq!(aws.issuer.take_one().header("authorization"), Some("pod-identity"));
}

#[tokio::test]
async fn expiring_credentials_are_replaced_with_no_request_failing() {
    let aws = Aws::new(2);
    let proxy = aws.in_container().start().await;
    assert_eq!(aws.signer(&proxy).await.key_id, "KEY1");
    until("new credentials", async || aws.signer(&proxy).await.key_id != "KEY1").await;
}

#[tokio::test]
async fn an_expired_sso_login_says_what_to_run_and_a_new_one_needs_no_restart() {
    let aws = Aws::new(HOUR);
    let config = "[profile dev]\nsso_session = corp\nsso_account_id = 123456789012\nsso_role_name = Dev\n\
                  [sso-session corp]\nsso_region = eu-west-1\nsso_start_url = https://corp.test/start\n";
    let cache = format!(".aws/sso/cache/{}.json", hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, b"corp")));
    let login = |seconds| json!({"accessToken": "sso-login", "expiresAt": in_seconds(seconds).to_string()});
    let launch = aws.launch("profile = 'dev'").file(".aws/config", config);
    let proxy = launch.file(&cache, login(-HOUR).to_string()).start().await;
    assert_contains(proxy.ask(&ask()).await.assert_error(502), "`aws sso login --profile dev`");

    proxy.write(&cache, login(HOUR).to_string());
    until("the new login to be used", async || proxy.ask(&ask()).await.status == 200).await;
    assert_eq!(aws.issuer.take_one().header("x-amz-sso_bearer_token"), Some("sso-login"));
    assert_eq!(aws.signer(&proxy).await.key_id, "KEY1");
}

#[tokio::test]
async fn a_missing_console_login_says_what_to_run() {
    let aws = Aws::new(HOUR);
    let config = "[default]\nlogin_session = arn:aws:iam::123456789012:user/dev\n";
    let proxy = aws.launch("").file(".aws/config", config).start().await;
    assert_contains(proxy.ask(&ask()).await.assert_error(502), ". Run `aws login`");
}

#[tokio::test]
async fn with_no_credentials_the_error_lists_what_was_tried() {
    let aws = Aws::new(HOUR);
    let outcome = aws.launch("").start().await.ask(&ask()).await;
    for part in ["AWS_ACCESS_KEY_ID", "profile", "web identity", "container", "aws login"] {
        assert_contains(outcome.assert_error(502), part);
    }
}

#[tokio::test]
async fn a_bedrock_api_key_beats_the_chain() {
    let aws = Aws::new(HOUR);
    let proxy = aws.in_container().env("AWS_BEARER_TOKEN_BEDROCK", "bedrock-key").start().await;
    proxy.ask(&ask()).await.assert_whole();
    assert_eq!(aws.bedrock.take_one().header("authorization"), Some("Bearer bedrock-key"));
    assert_eq!(aws.issuer.requests(), 0);
}

#[tokio::test]
async fn a_reload_keeps_the_credentials_of_a_provider_that_has_not_changed() {
    let aws = Aws::new(HOUR);
    let mut proxy = aws.in_container().start().await;
    assert_eq!(aws.signer(&proxy).await.key_id, "KEY1");
    proxy.signal("HUP");
    proxy.logged("reloaded").await;
    assert_eq!((&*aws.signer(&proxy).await.key_id, aws.issuer.requests()), ("KEY1", 1));

    let url = aws.bedrock.url();
    proxy.reconfigure(format!("[providers.aws]\nkind = 'bedrock'\nbase_url = '{url}'\nrole_arn = '{ROLE}'"));
    until("the role to be assumed", async || aws.signer(&proxy).await.key_id != "KEY1").await;
}

#[tokio::test]
async fn a_web_identity_token_that_sts_quotes_is_not_repeated() {
    for (token, quoted) in [("opaque-marker", "opaque-marker"), ("eyJhIjoxfQ.marker.signature", "eyJhIjoxfQ.marker...")]
    {
        let aws = Aws::new(HOUR);
        let error = format!("<Error><Code>InvalidIdentityToken</Code><Message>Bad token '{quoted}'</Message></Error>");
        aws.issuer.always(Reply::whole(400, format!("<ErrorResponse>{error}</ErrorResponse>")));
        let launch = aws.launch("").env("AWS_WEB_IDENTITY_TOKEN_FILE", "jwt").env("AWS_ROLE_ARN", ROLE);
        let proxy = launch.file("jwt", token).start().await;
        let said = proxy.ask(&ask()).await.assert_error(502).to_owned() + &proxy.logged("Bad token").await;
        assert!(said.contains("[redacted]") && !said.contains("marker"), "{said}");
    }
}
