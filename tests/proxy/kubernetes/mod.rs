//! The chart and the sidecar, before a real API server.

mod cluster;
mod tokens;

use self::cluster::Cluster;
use crate::prelude::*;

const CHART: &str = "deploy/helm/tolmach --set image.repository=tolmach";
const APPLY: &str = "kubectl apply --validate=strict --warnings-as-errors";

/// The chart's values, and the kinds of object that each set must give.
const VARIANTS: [(&str, &str); 3] = [
    ("", "ConfigMap Deployment NetworkPolicy PodDisruptionBudget Service ServiceAccount StatefulSet"),
    (
        "--set autoscaling.enabled=true,serviceMonitor.enabled=true,tls.secretName=pods-tls,bindAddress=[::] \
         --set ingress.enabled=true,ingress.host=llm.example.com,ingress.secretName=llm-tls \
         --set serviceMonitor.metricsKey=true,serviceAccount.mountToken=true \
         --set podLabels.team=ml,env[0].name=AWS_REGION,env[0].value=eu-west-1",
        "HorizontalPodAutoscaler Ingress ServiceMonitor",
    ),
    ("--set valkey.enabled=false,networkPolicy.monitoring=null,preStopSeconds=0", "NetworkPolicy"),
];

#[tokio::test]
#[ignore = "needs kube-apiserver, etcd, kubectl and helm: make test-kubernetes"]
async fn the_chart_and_the_sidecar_are_admitted_as_restricted() {
    let cluster = Cluster::start().await;
    let lax = json!({"containers": [{"name": "lax", "image": "lax"}]});
    assert_contains(&admit(&cluster, &lax).await.unwrap_err(), "violates PodSecurity");

    cluster.run(&format!("{APPLY} --kustomize deploy/sidecar")).await;
    check_pod(&cluster, "app", "initContainers").await;

    for (values, kinds) in VARIANTS {
        cluster.run(&format!("helm lint --strict {CHART} {values}")).await;
        cluster.run(&format!("helm install tolmach {CHART} {values}")).await;
        let manifest = cluster.run("helm get manifest tolmach").await;
        kinds.split(' ').for_each(|kind| assert_contains(&manifest, &format!("\nkind: {kind}\n")));
        cluster
            .try_run(&format!("{APPLY} --server-side --force-conflicts --dry-run=server --filename -"), &manifest)
            .await
            .unwrap();
        check_pod(&cluster, "tolmach", "containers").await;
        if manifest.contains("StatefulSet") {
            let valkey = cluster.get("statefulset/tolmach-valkey").await;
            let mut pod = valkey["spec"]["template"]["spec"].clone();
            pod["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
            admit(&cluster, &pod).await.unwrap();
        }
        cluster.run("helm uninstall tolmach").await;
    }
}

/// Pod security is enforced on pods only, and there is no controller here to make them.
async fn admit(cluster: &Cluster, spec: &Value) -> Result<String, String> {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec});
    cluster.try_run("kubectl create --dry-run=server --filename -", &pod.to_string()).await
}

/// Has the deployment's pod admitted, and `tolmach check` its config among the files and variables that it would get.
async fn check_pod(cluster: &Cluster, deployment: &str, containers: &str) {
    let deployment = cluster.get(&format!("deployment/{deployment}")).await;
    let pod = &deployment["spec"]["template"]["spec"];
    admit(cluster, pod).await.unwrap();

    let container = &pod[containers][0];
    let mut launch = launch();
    let root = launch.path("etc/");
    let in_home = |text: &Value| text.as_str().unwrap().replace("/etc/", &root);
    for mount in items(&container["volumeMounts"]) {
        let volume = items(&pod["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap();
        let files = match volume["configMap"]["name"].as_str() {
            Some(name) => cluster.get(&format!("configmap/{name}")).await["data"].clone(),
            None if volume["emptyDir"].is_object() => continue,
            None => secret(volume["secret"]["secretName"].as_str().unwrap()),
        };
        for (name, content) in files.as_object().unwrap() {
            launch = launch.file(&format!("{}/{name}", in_home(&mount["mountPath"])), in_home(content));
        }
    }
    for variable in items(&container["env"]).filter(|variable| variable["value"].is_string()) {
        launch = launch.env(variable["name"].as_str().unwrap(), in_home(&variable["value"]));
    }
    if let Some(path) = items(&container["args"]).skip_while(|word| *word != "--config").nth(1) {
        launch = launch.env("TOLMACH_CONFIG", in_home(path));
    }
    let output = launch.run(&["check"], "").await;
    assert!(output.status.success(), "{output:?}");
    // With no file, there would be five providers.
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(report.contains("aws (bedrock, us-east-1)") && !report.contains("mantle"), "{report}");
}

/// The Secrets that the docs tell the operator to make.
fn secret(name: &str) -> Value {
    let (certificate, key) = tls::issue("localhost");
    match name {
        "tolmach" => json!({
            "team-key": "a-key-of-the-team", "valkey-password": "password", "store-url": "redis://127.0.0.1:6379",
        }),
        "pods-tls" => json!({"tls.crt": certificate.pem(), "tls.key": key.serialize_pem()}),
        _ => panic!("no Secret is named {name}"),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
