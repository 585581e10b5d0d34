//! How providers are reached: through `HTTPS_PROXY`, and with a private certificate authority.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::prelude::*;

/// An outbound proxy that joins every tunnel to one loopback address, whatever it was asked for.
pub struct Tunnels {
    pub address: SocketAddr,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Tunnels {
    pub async fn to(far_end: SocketAddr, status: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let tunnels = Self { address: listener.local_addr().unwrap(), heads: Arc::default() };
        let heads = tunnels.heads.clone();
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let mut head = String::new();
                while !head.ends_with("\r\n\r\n") {
                    head.push(near.read_u8().await.unwrap().into());
                }
                heads.lock().unwrap().push(head);
                near.write_all(format!("HTTP/1.1 {status} Tunnel\r\n\r\n").as_bytes()).await.unwrap();
                let mut far = TcpStream::connect(far_end).await.unwrap();
                tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
            }
        });
        tunnels
    }

    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

#[tokio::test]
async fn https_proxy_carries_verified_pooled_connections() {
    for transport in [Transport::Tls, Transport::Http2] {
        let upstream = StandIn::start(transport);
        let tunnels = Tunnels::to(upstream.address, 200).await;
        let launch = launch().env("https_proxy", format!("http://me:p%40ss@{}", tunnels.address));
        let proxy = launch.upstream(&upstream).start().await;
        let mut connection = proxy.connect().await;
        for _ in 0..4 {
            let ask = Chat.ask("to-invoke").streamed();
            ask.read(&connection.send(ask.request()).await.unwrap()).assert_whole();
        }

        let heads = tunnels.heads();
        assert_eq!(heads.len(), upstream.connections());
        assert!(heads.len() < 4, "no tunnel was used twice");
        assert_contains(&heads[0], &format!("CONNECT localhost:{} ", upstream.address.port()));
        assert_contains(&heads[0], "Proxy-Authorization: Basic bWU6cEBzcw==");
    }
}

#[tokio::test]
async fn no_proxy_exempts_a_host() {
    let upstream = StandIn::start(Transport::Tls);
    let tunnels = Tunnels::to(upstream.address, 200).await;
    let launch = launch().env("HTTPS_PROXY", tunnels.address.to_string()).env("NO_PROXY", "other.test, localhost");
    launch.upstream(&upstream).start().await.ask(&Chat.ask("to-chat")).await.assert_whole();
    assert_eq!(tunnels.heads().len(), 0);
}

#[tokio::test]
async fn a_refusing_proxy_is_named_and_not_gone_around() {
    let upstream = StandIn::start(Transport::Tls);
    let tunnels = Tunnels::to(upstream.address, 407).await;
    let launch = launch().env("HTTPS_PROXY", format!("http://me:marker-secret@{}", tunnels.address));
    let proxy = launch.config(NO_RETRIES).upstream(&upstream).start().await;
    let outcome = proxy.ask(&Chat.ask("to-chat")).await;
    assert_contains(outcome.assert_error(502), "through HTTPS_PROXY: tunnel error: proxy authorization required");
    assert!(!(proxy.log() + outcome.assert_error(502)).contains("marker-secret"));
    assert_eq!(upstream.requests(), 0);
}

#[tokio::test]
async fn a_private_authority_is_trusted_for_its_provider_alone() {
    let upstream = StandIn::start(Transport::Http2);
    let provider = |name| format!("[providers.{name}]\nkind = 'openai'\nbase_url = '{}/v1'", upstream.url());
    let launch = (launch().config(NO_RETRIES).config(provider("plain")).config(provider("private")))
        .config("ca_file = 'authority.pem'")
        .file("system.pem", tls::issue("unrelated.test").0.pem())
        .env("SSL_CERT_FILE", "system.pem");
    let proxy = launch.start().await;
    let mut connection = proxy.connect().await;
    let mut ask = async |ask: Ask| ask.read(&connection.send(ask.request()).await.unwrap());
    ask(Chat.ask("private/m")).await.assert_whole();
    assert_contains(ask(Chat.ask("plain/m")).await.assert_error(502), "set `ca_file`");
}

#[tokio::test]
async fn https_to_a_plain_server_is_named_as_the_cause() {
    let upstream = StandIn::plain();
    let url = upstream.url().replace("http://", "https://");
    let provider = format!("[providers.local]\nkind = 'openai'\nbase_url = '{url}/v1'");
    let proxy = launch().config(NO_RETRIES).config(provider).start().await;
    assert_contains(proxy.ask(&Chat.ask("local/m")).await.assert_error(502), "start its URL with http://");
}
