//! The files that we ship stay in step with the binary.

use std::fs::read_to_string;

use crate::prelude::*;

#[tokio::test]
async fn the_schema_file_is_current() {
    let printed = String::from_utf8(launch().run(&["schema"], "").await.stdout).unwrap();
    assert!(printed == read_to_string("conf/tolmach.schema.json").unwrap(), "run `make schema`");
}

#[tokio::test]
async fn the_deployments_configs_are_valid() {
    for path in ["deploy/sidecar/tolmach.toml", "deploy/compose/config/tolmach.toml"] {
        let config = read_to_string(path).unwrap().replace("/var/lib/tolmach", "state");
        let launch = launch().env("TEAM_KEY", "a-key-of-the-team").file("shipped.toml", config);
        let output = launch.run(&["check", "--config", "shipped.toml"], "").await;
        assert!(output.status.success(), "{path}: {output:?}");
    }
}

#[test]
fn the_manifests_name_this_version() {
    for (path, key) in
        [("deploy/helm/tolmach/Chart.yaml", "appVersion"), ("deploy/sidecar/kustomization.yaml", "newTag")]
    {
        let line = format!("{key}: {}\n", env!("CARGO_PKG_VERSION"));
        assert_contains(&read_to_string(path).unwrap(), &line);
    }
}
