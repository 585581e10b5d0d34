//! A real `kube-apiserver` and `etcd` on loopback, with no nodes: it validates and admits, and runs nothing.

use std::fs::{self, File};
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::prelude::*;

pub struct Cluster {
    /// The `iss` of its tokens, and its address.
    pub url: String,
    /// With the key that signs its tokens.
    pub signer: Signer,
    _servers: [Child; 2],
    home: TempDir,
}

impl Cluster {
    /// Its default namespace enforces the `restricted` pod security level.
    pub async fn start() -> Self {
        let home = tempfile::tempdir().unwrap();
        let (api, etcd, peer) = (free_address(), free_address(), free_address());
        let (certificate, key) = tls::issue("localhost");
        let (url, signer) = (format!("https://localhost:{}", api.port()), Signer::from_pkcs8("", &key.serialize_der()));
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "users": [{"name": "test", "user": {"token": "test"}}],
            "clusters": [{"name": "test", "cluster": {
                "server": format!("https://{api}"), "tls-server-name": "localhost", "certificate-authority": "ca.pem",
            }}],
        });
        for (name, content) in [
            ("ca.pem", tls::authority_pem()),
            ("cert.pem", certificate.pem()),
            ("key.pem", key.serialize_pem()),
            ("tokens.csv", "test,test,1,system:masters".into()),
            ("kubeconfig", kubeconfig.to_string()),
        ] {
            fs::write(home.path().join(name), content).unwrap();
        }
        let servers = [
            format!(
                "etcd --data-dir etcd --unsafe-no-fsync --listen-peer-urls http://{peer} \
                 --listen-client-urls http://{etcd} --advertise-client-urls http://{etcd}"
            ),
            format!(
                "kube-apiserver --etcd-servers http://{etcd} --bind-address 127.0.0.1 --secure-port {} \
                 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
                 --service-cluster-ip-range 10.96.0.0/24 --token-auth-file tokens.csv --authorization-mode RBAC \
                 --tls-cert-file cert.pem --tls-private-key-file key.pem --service-account-issuer {url} \
                 --service-account-jwks-uri {url}/openid/v1/jwks \
                 --service-account-key-file cert.pem --service-account-signing-key-file key.pem",
                api.port()
            ),
        ];
        let spawn = |line: String| {
            let mut server = command(&home, &line);
            server.current_dir(&home).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect(&line)
        };
        let cluster = Self { url, signer, _servers: servers.map(spawn), home };

        let restrict = "kubectl label --overwrite namespace default \
            pod-security.kubernetes.io/enforce=restricted pod-security.kubernetes.io/warn=restricted";
        for line in ["kubectl get --raw /readyz", restrict] {
            until(line, async || cluster.try_run(line, "").await.is_ok()).await;
        }
        // The account that a controller would make.
        cluster.run("kubectl create serviceaccount default").await;
        for kind in ["PodMonitor", "ServiceMonitor"] {
            cluster.try_run("kubectl create --filename -", &definition(kind).to_string()).await.unwrap();
        }
        cluster.run("kubectl wait crd --all --for condition=Established").await;
        cluster
    }

    pub async fn run(&self, line: &str) -> String {
        self.try_run(line, "").await.unwrap_or_else(|error| panic!("{line}: {error}"))
    }

    /// What the command printed: its output, or its complaint.
    pub async fn try_run(&self, line: &str, input: &str) -> Result<String, String> {
        let stdin = self.home.path().join("stdin");
        fs::write(&stdin, input).unwrap();
        let output = command(&self.home, line).stdin(File::open(stdin).unwrap()).output().await.expect(line);
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    pub async fn get(&self, object: &str) -> Value {
        serde_json::from_str(&self.run(&format!("kubectl get {object} --output json")).await).unwrap()
    }
}

/// With none of the user's own clusters in reach.
fn command(home: &TempDir, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command
        .args(words)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("HOME", home.path())
        .env("KUBECONFIG", home.path().join("kubeconfig"))
        .kill_on_drop(true);
    command
}

/// Stands in for a resource of the Prometheus operator, and takes any fields.
fn definition(kind: &str) -> Value {
    let (group, plural) = ("monitoring.coreos.com", format!("{}s", kind.to_lowercase()));
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}
