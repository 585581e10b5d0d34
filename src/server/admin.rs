//! The admin port: the status page, `/healthz`, `/readyz` and `/metrics`. It stays up while the proxy drains.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use http::{HeaderValue, Response, StatusCode, header::WWW_AUTHENTICATE};
use pingora::apps::{ServerApp, http_app::ServeHttp};
use pingora::protocols::http::ServerSession;

use super::connections::Connections;
use super::listener::{self, Listener};
use super::reply::{TEXT, reply};
use super::status::StatusPage;
use crate::access::admin::admit_scraper;
use crate::gateway::Gateway;

pub async fn serve(listener: Listener, clients: SocketAddr, gateway: Arc<Gateway>, draining: Arc<AtomicBool>) {
    let status = StatusPage::new(gateway.clone(), clients, draining.clone());
    let admin = Arc::new(Admin { status, gateway, draining });
    let (_keep_open, never_stops) = tokio::sync::watch::channel(false);
    let mut connections = Connections::of_admin();
    loop {
        let (connection, admin, never_stops) = (listener.accept().await, admin.clone(), never_stops.clone());
        connections.make_room().await;
        connections.spawn(&tokio::runtime::Handle::current(), |activity| async move {
            if let Ok(stream) = listener::open(connection, None, None, activity).await {
                admin.process_new(stream, &never_stops).await;
            }
        });
    }
}

struct Admin {
    gateway: Arc<Gateway>,
    draining: Arc<AtomicBool>,
    status: StatusPage,
}

#[async_trait]
impl ServeHttp for Admin {
    async fn response(&self, session: &mut ServerSession) -> Response<Vec<u8>> {
        match session.req_header().uri.path().trim_end_matches('/') {
            "/healthz" => reply(StatusCode::OK, TEXT, "ok\n"),
            // Readiness never depends on a provider: its outage must not take the app's pod with it.
            "/readyz" if self.draining.load(Relaxed) => reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "shutting down\n"),
            "/readyz" => reply(StatusCode::OK, TEXT, "ready\n"),
            "/metrics" if !admit_scraper(&self.gateway.snapshot.load().config, session.req_header()) => {
                let mut refusal =
                    reply(StatusCode::UNAUTHORIZED, TEXT, "/metrics needs metrics_key, as a bearer token\n");
                refusal.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                refusal
            }
            "/metrics" => match self.gateway.render_metrics() {
                Ok(metrics) => reply(StatusCode::OK, prometheus::TEXT_FORMAT, metrics),
                Err(error) => reply(StatusCode::INTERNAL_SERVER_ERROR, TEXT, error.to_string()),
            },
            path => self.status.respond(path, session.req_header()).await.unwrap_or_else(|| {
                reply(StatusCode::NOT_FOUND, TEXT, "this is the admin port: /, /healthz, /readyz, /metrics\n")
            }),
        }
    }
}
