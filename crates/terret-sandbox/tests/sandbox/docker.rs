use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use terret_core::seam::SandboxError;
use terret_core::testing::Harness;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::rig::{Kind, Rig};

crate::in_each!([docker]: [
    a_container_is_limited_and_goes_with_its_session,
    a_dead_container_is_restarted_and_reported,
]);

fn container_of(rig: &Rig) -> String {
    rig.on_host(&format!("docker ps -aq --filter label=terret.sandbox={}", rig.session.id())).trim().into()
}

async fn a_container_is_limited_and_goes_with_its_session(kind: Kind) {
    let rig = Rig(kind.builder(json!({"memory_mb": 256, "cpus": 1, "pids": 99})).boot().await);
    assert_eq!(rig.ok("grep CapBnd /proc/self/status").await, "CapBnd:\t0000000000000000\n");
    let format =
        "{{.HostConfig.Memory}} {{.HostConfig.NanoCpus}} {{.HostConfig.PidsLimit}} {{.HostConfig.NetworkMode}}";
    assert_eq!(
        rig.on_host(&format!("docker inspect -f '{format}' {}", container_of(&rig))),
        "268435456 1000000000 99 none\n"
    );
    rig.shutdown().await;
    assert_eq!(container_of(&rig), "");
}

async fn a_dead_container_is_restarted_and_reported(kind: Kind) {
    let rig = kind.boot().await;
    let job = rig.spawn("sleep 300").await;
    rig.on_host(&format!("docker kill {}", container_of(&rig)));
    assert!(matches!(job.control.wait().await, Err(SandboxError::Lost(_))));
    let ran = rig.run("echo again").await;
    assert!(ran.text == "again\n" && ran.note.contains("restarted"), "{ran:?}");
    assert_eq!(rig.notices().await, [ran.note]);
    rig.shutdown().await;
}

async fn against(engine: &str) -> (Rig, String) {
    let builder =
        Harness::builder().var("DOCKER_HOST", engine).row(Kind::Docker.plugin(), json!({"image": "some/image"}));
    let rig = Rig(builder.boot().await);
    let error = rig.session.enclosure().await.err().unwrap().to_string();
    (rig, error)
}

#[tokio::test]
async fn without_an_engine_the_patch_to_the_native_sandbox_is_shown() {
    let folder = tempfile::tempdir().unwrap();
    let (_, error) = against(&format!("unix://{}/no.sock", folder.path().display())).await;
    assert!(
        error.ends_with("rows:\n  - id: sandbox\n    plugin: Terret::Sandbox::Native\n    config: {}\n"),
        "{error}"
    );
}

/// A rootless engine with no image and no cgroups, which gets as far as refusing to make a container.
async fn scripted_engine(requests: Arc<Mutex<Vec<(String, Value)>>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("tcp://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await.unwrap() > 0 {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            client.read_exact(&mut body).await.unwrap();
            let target = head.split(' ').nth(1).unwrap_or_default().to_owned();
            let progress = json!({"current": 2_000_000, "total": 9_000_000});
            let layer = json!({"status": "Downloading", "id": "a", "progressDetail": progress});
            let (status, answer) = match &*target {
                it if it.contains("/version") => (200, json!({"ApiVersion": "1.41"})),
                it if it.contains("/info") => {
                    (200, json!({"SecurityOptions": ["name=rootless"], "CpuCfsQuota": false}))
                }
                it if it.contains("/containers/json") => (200, json!([{"Id": "old", "Created": 1}])),
                it if it.contains("/images/create") => (200, layer),
                it if it.contains("/containers/old") => (200, json!({})),
                _ => (404, json!({"message": "the script ends here"})),
            };
            requests.lock().push((target, serde_json::from_slice(&body).unwrap_or_default()));
            let reply = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{answer}\n");
            client.write_all(reply.as_bytes()).await.unwrap();
        }
    });
    address
}

#[tokio::test]
async fn a_first_use_sweeps_pulls_with_progress_and_suits_a_rootless_engine() {
    let requests = Arc::<Mutex<Vec<_>>>::default();
    let (rig, error) = against(&scripted_engine(requests.clone()).await).await;
    assert!(error.contains("the script ends here"), "{error}");
    assert_eq!(
        rig.notices().await,
        ["Pulling the sandbox's image, some/image. Commands wait until it is here.", "Pulling some/image: 2 of 9 MB."]
    );
    let body =
        |part: &str| requests.lock().iter().find(|(target, _)| target.contains(part)).map(|(_, body)| body.clone());
    assert!(body("tag=latest").is_some() && body("/containers/old").is_some());
    let container = body("/containers/create").unwrap();
    assert_eq!((&container["User"], &container["HostConfig"]["NanoCpus"]), (&json!("0:0"), &Value::Null));
}
