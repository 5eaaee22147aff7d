#![allow(missing_docs, clippy::unwrap_used)]
use terret_core::seam::*;
use terret_sandbox as _;
use tokio::io::AsyncReadExt;
#[tokio::test]
async fn runs() {
    let h =
        terret_core::testing::Harness::builder().row("Terret::Exec::SandboxNone", serde_json::json!({})).boot().await;
    let e = h.session.enclosure().await.unwrap();
    let mut p = e
        .spawn(Spec { argv: vec!["echo".into(), "hi".into()], cwd: h.project().into(), env: vec![], io: Io::Pipes })
        .await
        .unwrap();
    let mut s = String::new();
    p.stdout.read_to_string(&mut s).await.unwrap();
    assert_eq!((s.as_str(), p.control.wait().await.unwrap()), ("hi\n", Exit::Code(0)));
    h.shutdown().await;
}
