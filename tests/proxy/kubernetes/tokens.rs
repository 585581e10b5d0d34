//! Service accounts sign in with the tokens of a real API server.

use super::cluster::Cluster;
use crate::prelude::*;
use crate::team::tokens::{ask_with, assert_forgeries_are_refused, me};

#[tokio::test]
#[ignore = "needs kube-apiserver, etcd and kubectl: make test-kubernetes"]
async fn a_service_accounts_token_is_accepted_and_bad_ones_are_refused() {
    let cluster = Cluster::start().await;
    for made in ["namespace search", "serviceaccount web --namespace search"] {
        cluster.run(&format!("kubectl create {made}")).await;
    }
    let token = async |what: &str| cluster.run(&format!("kubectl create token {what}")).await.trim().to_owned();
    let good = token("web --namespace search --audience tolmach").await;
    let jwks = cluster.run("kubectl get --raw /openid/v1/jwks").await;
    // The API server makes none that lasts less than ten minutes.
    let [header, mut claims] = Signer::read(&good);
    claims["exp"] = (Signer::now() - 1).into();
    let expired = cluster.signer.sign_under(&header, &claims);

    let with_token = "ca_file = 'ca.crt'\njwks_token = { file = 'token' }";
    let by_address = format!("{with_token}\njwks_url = '{}/openid/v1/jwks'", cluster.url);
    for keys in [with_token, &by_address, "jwks_file = 'jwks.json'"] {
        let config = format!(
            "[teams.search]\n[issuers.cluster]\nurl = '{}'\naudience = 'tolmach'\n\
             team_claim = 'kubernetes.io.namespace'\n{keys}",
            cluster.url
        );
        let (upstream, launch) = (StandIn::plain(), launch().config(config).file("jwks.json", &jwks));
        let launch = launch.file("ca.crt", tls::authority_pem()).file("token", token("default").await);
        let proxy = launch.upstream(&upstream).start().await;
        ask_with(&proxy, &good).await.assert_whole();
        let standing = me(&proxy, &good).await.json();
        assert_eq!(standing["name"], "system:serviceaccount:search:web");
        assert_eq!(standing["team"], "search");

        assert_contains(ask_with(&proxy, &expired).await.assert_error(401), "expired");
        assert_contains(ask_with(&proxy, &token("web --namespace search").await).await.assert_error(401), "audience");
        assert_contains(
            ask_with(&proxy, &token("default --audience tolmach").await).await.assert_error(403),
            "no team",
        );
        assert_forgeries_are_refused(&proxy, &good, jwks.as_bytes()).await;
        assert_eq!(upstream.requests(), 1);
    }
}
