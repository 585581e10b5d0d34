//! Accepts connections, checks each request's credentials and picks its reply.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;

use super::play::{Body, Cut, Player};
use super::{Reply, Seen, Shared, Transport, aws_secret_of, sigv4, tls};

pub(super) async fn serve(listener: TcpListener, transport: Transport, shared: Arc<Shared>) {
    let acceptor = tls::acceptor(transport);
    loop {
        let (socket, _) = listener.accept().await.expect("the stand-in should accept; is `ulimit -n` too low?");
        tokio::spawn(serve_connection(socket, acceptor.clone(), shared.clone()));
    }
}

async fn serve_connection(mut socket: TcpStream, acceptor: Option<TlsAcceptor>, shared: Arc<Shared>) {
    let number = shared.connections.fetch_add(1, Ordering::Relaxed);
    let _ = socket.set_nodelay(true);
    let (cut, mut cuts) = mpsc::unbounded_channel();
    let service = service_fn(move |request| answer(request, number, shared.clone(), cut.clone()));
    // Errors are no news here: tests make the proxy hang up and refuse certificates.
    let serving = async {
        let Some(acceptor) = acceptor else {
            return http1::Builder::new().serve_connection(TokioIo::new(&mut socket), service).await.ok();
        };
        let tls = acceptor.accept(&mut socket).await.ok()?;
        if tls.get_ref().1.alpn_protocol() == Some(b"h2") {
            http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(tls), service).await.ok()
        } else {
            http1::Builder::new().serve_connection(TokioIo::new(tls), service).await.ok()
        }
    };
    let cut = tokio::select! {
        _ = serving => None,
        cut = cuts.recv() => cut,
    };
    if let Some(Cut::Reset) = cut {
        let _ = socket.set_zero_linger();
    }
}

async fn answer(
    request: Request<Incoming>,
    connection: usize,
    shared: Arc<Shared>,
    cut: mpsc::UnboundedSender<Cut>,
) -> hyper::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    shared.bytes.fetch_add(body.len(), Ordering::Relaxed);
    let signature = sigv4::verify(&head, &body, aws_secret_of);
    let seen = Seen::new(head, body, signature.clone().unwrap_or_default(), connection);

    let reply = match signature {
        Err(reason) => Reply::error(403, &reason).header("x-amzn-errortype", "InvalidSignatureException"),
        Ok(None) if seen.form.is_bedrock() && seen.header("authorization").is_none() => {
            Reply::error(403, "Missing Authentication Token")
                .header("x-amzn-errortype", "MissingAuthenticationTokenException")
        }
        Ok(_) => {
            let (scripted, standing) =
                (shared.script.lock().unwrap().pop_front(), shared.standing.lock().unwrap().clone());
            scripted.unwrap_or_else(|| standing(&seen))
        }
    };
    let plan = reply.plan(&seen);
    match shared.seen.lock().unwrap().as_mut() {
        Some(kept) => kept.push(seen),
        None => drop(seen),
    }
    shared.requests.fetch_add(1, Ordering::Relaxed);
    Ok(Player::new(shared, cut).play(plan).await)
}
