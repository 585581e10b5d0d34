//! Tokens from a real OIDC server, by its authorization code flow. `make test-oidc` runs these.

use std::net::SocketAddr;
use std::process::Stdio;

use tokio::process::{Child, Command};

use super::*;

const REDIRECT: &str = "redirect_uri=http://localhost/done";

struct Server {
    address: SocketAddr,
    process: Child,
}

impl Server {
    /// It makes a new RSA key each time it starts.
    async fn start(address: SocketAddr, token_seconds: u32) -> Self {
        let ann = json!({"sub": "1001", "email": "ann@example.com", "groups": ["everyone", "discovery"]});
        let process = Command::new("oidc-provider-mock")
            .args(["--port", &address.port().to_string(), "--token-max-age", &token_seconds.to_string()])
            .args(["--user-claims", &ann.to_string()])
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn();
        let server = Self { address, process: process.unwrap() };
        until("the OIDC server to listen", async || Connection::open(address).await.is_ok()).await;
        server
    }

    async fn send(&self, request: Request) -> Received {
        Connection::open(self.address).await.unwrap().send(request).await.unwrap()
    }

    /// The ID token that `client` gets when `subject` signs in.
    async fn token(&self, subject: &str, client: &str) -> String {
        let form = |path: &str, body: String| {
            let mut request = Request::post(path, body);
            request.headers.insert("content-type", "application/x-www-form-urlencoded".parse().unwrap());
            request
        };
        let path = format!("/oauth2/authorize?client_id={client}&{REDIRECT}&response_type=code&scope=openid+email");
        let redirect = self.send(form(&path, format!("sub={subject}"))).await;
        let code = redirect.header("location").unwrap().split_once("?").unwrap().1;
        let grant = format!("grant_type=authorization_code&{code}&{REDIRECT}&client_id={client}&client_secret=any");
        self.send(form("/oauth2/token", grant)).await.json()["id_token"].as_str().unwrap().to_owned()
    }
}

#[tokio::test]
#[ignore = "needs oidc-provider-mock: make test-oidc"]
async fn its_tokens_are_accepted_and_bad_ones_are_refused() {
    let mut server = Server::start(free_address(), 3600).await;
    let (upstream, proxy) = start(&format!(
        "[teams.discovery]\n[issuers.company]\nurl = 'http://{}'\naudience = 'tolmach'\n\
         name_claim = 'email'\nteam_claim = 'groups'",
        server.address
    ))
    .await;
    let token = server.token("1001", "tolmach").await;
    assert_eq!(Signer::read(&token)[0]["alg"], "RS256");
    ask_with(&proxy, &token).await.assert_whole();
    let standing = me(&proxy, &token).await.json();
    assert_eq!((&standing["name"], &standing["team"]), (&json!("ann@example.com"), &json!("discovery")));

    assert_contains(ask_with(&proxy, &server.token("1001", "another-app").await).await.assert_error(401), "audience");
    assert_contains(ask_with(&proxy, &server.token("stranger", "tolmach").await).await.assert_error(403), "no team");
    assert_forgeries_are_refused(&proxy, &token, &server.send(Request::get("/jwks")).await.body).await;
    assert_eq!(upstream.requests(), 1);

    let unused = server.token("1001", "tolmach").await;
    server.process.kill().await.unwrap();
    ask_with(&proxy, &unused).await.assert_whole();

    // Only the new key can show that this one is the server's, and has expired.
    let server = Server::start(server.address, 1).await;
    let brief = server.token("1001", "tolmach").await;
    until("the token to expire", async || me(&proxy, &brief).await.text().contains("expired")).await;
    assert_contains(ask_with(&proxy, &brief).await.assert_error(401), "expired");
    assert_contains(ask_with(&proxy, &token).await.assert_error(401), "signature");
}
