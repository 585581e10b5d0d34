//! TLS on the client port.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use crate::prelude::*;

const TLS: &str = "[tls]\ncert_file = 'cert.pem'\nkey_file = 'key.pem'";

struct Identity {
    der: CertificateDer<'static>,
    cert: String,
    key: String,
}

fn identity() -> Identity {
    let (certificate, key) = tls::issue("localhost");
    Identity { cert: certificate.pem(), der: certificate.into(), key: key.serialize_pem() }
}

fn launch_with(cert: &str, key: &str) -> Launch {
    launch().config(TLS).file("cert.pem", cert).file("key.pem", key)
}

/// A verified connection that has agreed on `alpn`, and the certificate that it was shown.
async fn connect(proxy: SocketAddr, alpn: &str) -> (Connection, CertificateDer<'static>) {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(tls::authority_pem().as_bytes()).unwrap()).unwrap();
    #[allow(deprecated, reason = "ring is what the proxy links already")]
    let mut config = ClientConfig::builder_with_provider(crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![alpn.into()];
    let socket = TcpStream::connect(proxy).await.unwrap();
    let connector = TlsConnector::from(Arc::new(config));
    let mut secure = connector.connect("localhost".try_into().unwrap(), socket).await.unwrap();
    assert_eq!(secure.get_ref().1.alpn_protocol(), Some(alpn.as_bytes()));
    let shown = secure.get_ref().1.peer_certificates().unwrap()[0].clone();

    // The test client speaks in the clear, so it goes through a tunnel.
    let tunnel = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let entrance = tunnel.local_addr().unwrap();
    tokio::spawn(async move { tokio::io::copy_bidirectional(&mut tunnel.accept().await?.0, &mut secure).await });
    let connection = match alpn {
        "h2" => Connection::open_http2(entrance).await,
        _ => Connection::open(entrance).await,
    };
    (connection.unwrap(), shown)
}

#[tokio::test]
async fn serves_both_http_versions_on_reused_connections() {
    let (upstream, Identity { cert, key, .. }) = (StandIn::plain(), identity());
    let proxy = launch_with(&cert, &key).upstream(&upstream).start().await;
    proxy.logged("listening on https://").await;
    for alpn in ["http/1.1", "h2"] {
        let (mut connection, _) = connect(proxy.address, alpn).await;
        for ask in every_ask("to-invoke") {
            ask.read(&connection.send(&ask).await.unwrap()).assert_whole();
        }
        let text = "many records ".repeat(50_000);
        upstream.next(Reply::answer(Answer::saying([&text])));
        let reply = connection.send(Chat.ask("to-invoke").saying(&text)).await.unwrap();
        assert!(reply.text().contains(&text));
        assert!(upstream.take().last().unwrap().text().contains(text.trim()));
    }
}

#[tokio::test]
async fn a_renewed_certificate_is_taken_up_without_cutting_a_stream() {
    let (upstream, gate, old, new) = (StandIn::plain(), Gate::default(), identity(), identity());
    let proxy = launch_with(&old.cert, &old.key).upstream(&upstream).start().await;
    let (connection, shown) = connect(proxy.address, "http/1.1").await;
    assert_eq!(shown, old.der);
    upstream.next(Reply::default().held(Moment::MidStream, &gate));
    let ask = Messages.ask("to-invoke").streamed();
    let stream = connection.into_receiving(ask.request()).await.until(Answer::OPENING).await;

    proxy.write("cert.pem", &new.cert);
    proxy.logged("not the key of the first certificate").await;
    assert_eq!(connect(proxy.address, "h2").await.1, old.der);

    proxy.write("key.pem", &new.key);
    until("the new certificate", async || connect(proxy.address, "h2").await.1 == new.der).await;
    gate.open();
    ask.read(&stream.finish().await).assert_whole();
}

#[tokio::test]
async fn a_plain_request_is_told_to_use_https() {
    let Identity { cert, key, .. } = identity();
    // As Notepad saves them.
    let saved = |pem: &str| format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let proxy = launch_with(&saved(&cert), &saved(&key)).start().await;
    let reply = proxy.send(Chat.ask("echo")).await;
    assert_eq!(reply.status, 400);
    assert_contains(reply.json()["error"]["message"].as_str().unwrap(), "use https://");
}

#[tokio::test]
async fn a_wrong_file_is_named_and_never_quoted() {
    let Identity { cert, key, .. } = identity();
    for (cert_file, key_file, complaint) in [
        (&key, &key, "tls.cert_file: expected PEM certificates"),
        (&cert, &cert, "tls.key_file: expected an unencrypted PEM key"),
        (&cert, &identity().key, "tls.key_file: this is not the key"),
    ] {
        let output = launch_with(cert_file, key_file).run(&["check", "-c", "tolmach.toml"], "").await;
        let message = String::from_utf8(output.stderr).unwrap();
        assert_contains(&message, complaint);
        assert!(!output.status.success() && !message.contains(key_file.lines().nth(1).unwrap()));
    }
}
